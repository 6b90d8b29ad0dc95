/* flags: -fxcc-workers=cpu */
/* What a rescheduled nest leaves behind besides its arrays: sums, extremes, errno and swapped pointers. */
#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>

enum { N = 61 };
static double grid[2][N * N];

__attribute__((noinline)) static double relax(double *u, int n, int *rises)
{
    double residual = 0;
    int count = 0;
    for (int i = 1; i < n - 1; i++) /* expect: parallel */
        for (int j = 1; j < n - 1; j++) {
            double change = 0.3 * (u[(i - 1) * n + j] + u[i * n + j - 1] + u[i * n + j + 1]) - u[i * n + j];
            u[i * n + j] += change;
            residual += change * change;
            count += change > 0;
        }
    *rises = count;
    return residual;
}

/* Of the two zeros, the first in the nest's order is the greatest. */
__attribute__((noinline)) static double greatest(double *u, int n, double most)
{
    for (int i = 1; i < n; i++) /* expect: parallel */
        for (int j = 1; j < n; j++) {
            double seen = u[i * n + j];
            u[i * n + j] = sqrt(u[(i - 1) * n + j]) + u[i * n + j - 1];
            if (seen > most)
                most = seen;
        }
    return most;
}

__attribute__((noinline)) static double *diffuse(double *now, double *next, int n, int steps)
{
    for (int t = 0; t < steps; t++) { /* expect: parallel */
        for (int i = 1; i < n - 1; i++)
            next[i] = 0.5 * now[i - 1] + 0.25 * now[i + 1];
        double *old = now;
        now = next;
        next = old;
    }
    return now;
}

/* The checks of its exit and of its indices use the same values. */
__attribute__((noinline)) static void asserted(double *u, unsigned n, unsigned w)
{
    for (unsigned i = 1; i < n; i++) /* expect: parallel */
        for (unsigned j = 1; j < n; j++) {
            assert(j < w);
            u[i * w + j] = 0.5 * u[(i - 1) * w + j] + 0.25 * u[i * w + j - 1];
        }
}

static void show(const char *what, double value)
{
    double total = 0;
    for (int i = 0; i < N * N; i++)
        total = total * 0.999 + (isnan(grid[0][i]) ? 7 : grid[0][i]) + 3 * grid[1][i];
    printf("%s %a %a\n", what, value, total);
}

int main(void)
{
    for (int round = 0; round < 6; round++) {
        int rises;
        for (int i = 0; i < N * N; i++)
            grid[0][i] = i % 17, grid[1][i] = i % 5;
        show("residual", relax(grid[0], N - round, &rises));
        asserted(grid[1], N - round, N - round / 2);
        show("rises", rises);
        show("half", diffuse(grid[round / 3], grid[1 - round / 3], N * N, 9 + round / 2) == grid[1]);
        show("touching", diffuse(grid[0], grid[0] + 100, 100, 9) == grid[0]);
        show("overlapping", diffuse(grid[0], grid[0] + 100, 103, 9) == grid[0]);
        for (int i = 0; i < N * N; i++)
            grid[0][i] = -1;
        grid[0][2 * N - 1] = -0.0, grid[0][2 * N + 1] = 0.0;
        errno = 0;
        double most = greatest(grid[0], N, round % 2 ? -5 : 0.0);
        printf("%d\n", errno == EDOM);
        show("greatest", most);
    }
}
