/* A least-squares fit by Householder's QR factorisation of a row-major matrix.
   The right-hand side rides along as a last column. argv[1] scales the work. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t seed = 12345;

static float uniform(void)
{
    seed = seed * 1664525u + 1013904223u;
    return (seed >> 8) / 16777216.0f;
}

static uint64_t checksum(uint64_t h, const void *data, size_t bytes)
{
    const unsigned char *p = data;
    uint64_t word;
    for (; bytes >= 8; p += 8, bytes -= 8) {
        memcpy(&word, p, 8);
        h = ((h << 23 | h >> 41) ^ word) * 0x9e3779b97f4a7c15u;
    }
    for (; bytes > 0; bytes--)
        h = ((h << 23 | h >> 41) ^ *p++) * 0x9e3779b97f4a7c15u;
    return h;
}

/* Leaves R in the upper triangle of the first n columns. */
static void factorise(double *a, int rows, int cols, int n, double *v)
{
    for (int k = 0; k < n; k++) {
        double norm = 0;
        for (int i = k; i < rows; i++) {
            v[i] = a[i * cols + k];
            norm += v[i] * v[i];
        }
        norm = v[k] > 0 ? -sqrt(norm) : sqrt(norm);
        if (norm == 0) continue;
        v[k] -= norm;
        double beta = -1 / (norm * v[k]);

#pragma omp parallel for
        for (int j = k + 1; j < cols; j++) {
            double dot = 0;
            for (int i = k; i < rows; i++) dot += v[i] * a[i * cols + j];
            dot *= beta;
            for (int i = k; i < rows; i++) a[i * cols + j] -= dot * v[i];
        }
        a[k * cols + k] = norm;
    }
}

static void back_substitute(const double *a, int cols, int n, double *x)
{
    for (int i = n - 1; i >= 0; i--) {
        double sum = a[i * cols + n];
        for (int j = i + 1; j < n; j++) sum -= a[i * cols + j] * x[j];
        x[i] = sum / a[i * cols + i];
    }
}

int main(int argc, char **argv)
{
    double scale = argc > 1 ? atof(argv[1]) : 1.0;
    if (!(scale >= 0.01 && scale <= 64)) return 2;
    int n = (int)(900 * cbrt(scale)), rows = n + n / 3, cols = n + 1;
    double *a = malloc(sizeof(double) * rows * cols);
    double *v = malloc(sizeof(double) * rows), *x = malloc(sizeof(double) * n);
    if (!a || !v || !x) return 1;
    for (int i = 0; i < rows * cols; i++) a[i] = uniform() - 0.5;

    factorise(a, rows, cols, n, v);
    back_substitute(a, cols, n, x);

    printf("%016llx\n", (unsigned long long)checksum(1, x, sizeof(double) * n));
    free(a); free(v); free(x);
    return 0;
}
