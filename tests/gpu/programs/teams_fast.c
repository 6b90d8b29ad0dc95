/* Float sums along a row, which may be reordered. The values are small and whole, so every order is exact. */
/* flags: -fxcc-math=fast */
#include <math.h>

#include "check.h"

APART void scaled(float *out, const float *in, const float *weights, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: device */ /* expect: barriers */
        float squares = 0;
        for (int j = 0; j < width; j++)
            squares += in[i * width + j] * in[i * width + j];
        for (int j = 0; j < width; j++)
            out[i * width + j] = in[i * width + j] * squares + weights[j];
    }
}

APART void ranges(double *out, const float *in, int rows, int width)
{
    for (int i = 0; i < rows; i++) { /* expect: device */ /* expect: barriers */
        float most = -5, least = 3;
        double sum = 0.5;
        for (int j = 0; j < width; j++) {
            float value = in[i * width + j] - j;
            if (value > most)
                most = value;
            least = fminf(least, value);
            sum -= value;
        }
        out[i] = sum + most * 65536.0 + least * 4294967296.0;
    }
}

int main(void)
{
    for (int width = 5; width < 3000; width = width * 8 + 1) {
        int rows = 13, cells = rows * width;
        float *in = fenced(sizeof(float) * cells), *out = fenced(sizeof(float) * cells);
        double *each = fenced(sizeof(double) * rows);
        for (int i = 0; i < cells; i++)
            in[i] = (int)(next_random() % 15) - 7;
        scaled(out, in, in, rows, width);
        show("scaled", out, sizeof(float) * cells);
        ranges(each, in, rows, width);
        show("ranges", each, sizeof(double) * rows);
    }
}
