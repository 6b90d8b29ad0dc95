#include "scale.h"
void scale(float *out, const float *in, int n) {
    for (int i = 0; i < n; i++)
        out[i] = in[i] * in[i] / 3 + 1;
}
