#include <stdio.h>

#include "scale.h"

enum { N = 20000 };
static float in[N], out[N];

int main(void) {
    float sum = 0;
    for (int i = 1; i < N; i++)
        in[i] = in[i - 1] / 2 + i % 7;
    scale(out, in, N);
    for (int i = 0; i < N; i++)
        sum = sum / 2 + out[i];
    printf("%a\n", sum);
    return 0;
}
