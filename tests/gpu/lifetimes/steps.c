/* A time loop whose data stays on a device. */

static void blend(float *out, const float *in, int n)
{
    for (int i = 1; i < n - 1; i++)
        out[i] = (in[i - 1] + in[i + 1]) * 0.5f + out[i] * 0.25f;
}

/* The values grow, so a large enough one overflows after some steps. */
void run_steps(float *a, float *b, int n, int steps)
{
    for (int step = 0; step < steps; step++) {
        blend(a, b, n);
        blend(b, a, n);
    }
}
