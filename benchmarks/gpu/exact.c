/* The benchmark's work in plain C, built with xcc's defaults. exact.cu has the same in CUDA.
 * Each function does its work `repeats` times, so that it can be timed with its data on the card. No repeat
 * may be skipped or run beside another. */

void mandelbrot(int *counts, int width, int height, int limit, int repeats)
{
    for (float span = 3.0f; span < 3 + repeats; span++)
        for (int row = 0; row < height; row++)
            for (int column = 0; column < width; column++) {
                float cx = column * span / width - 2.0f, cy = row * span / height - 1.5f;
                float x = 0, y = 0;
                int steps = 0;
                while (steps < limit && x * x + y * y <= 4.0f) {
                    float next = x * x - y * y + cx;
                    y = 2.0f * x * y + cy;
                    x = next;
                    steps++;
                }
                counts[row * width + column] = steps;
            }
}

static const double dt = 0.001;

static void lorenz(const double *s, double *rate)
{
    rate[0] = 10.0 * (s[1] - s[0]);
    rate[1] = s[0] * (28.0 - s[2]) - s[1];
    rate[2] = s[0] * s[1] - 2.5 * s[2];
}

void rk4(double *states, int count, int steps, int repeats)
{
    for (int repeat = 0; repeat < repeats; repeat++)
        for (int member = 0; member < count; member++) {
            double *s = states + 3 * member;
            for (int step = 0; step < steps; step++) {
                double k1[3], k2[3], k3[3], k4[3], at[3];
                lorenz(s, k1);
                for (int i = 0; i < 3; i++)
                    at[i] = s[i] + 0.5 * dt * k1[i];
                lorenz(at, k2);
                for (int i = 0; i < 3; i++)
                    at[i] = s[i] + 0.5 * dt * k2[i];
                lorenz(at, k3);
                for (int i = 0; i < 3; i++)
                    at[i] = s[i] + dt * k3[i];
                lorenz(at, k4);
                for (int i = 0; i < 3; i++)
                    s[i] += dt / 6.0 * (k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i]);
            }
        }
}

void stencil(float *now, float *next, int width, int height, int repeats)
{
    for (int repeat = 0; repeat < repeats; repeat++) {
        for (int y = 1; y < height - 1; y++)
            for (int x = 1; x < width - 1; x++) {
                int at = y * width + x;
                next[at] = 0.2f * (now[at] + now[at - 1] + now[at + 1] + now[at - width] + now[at + width]);
            }
        float *old = now;
        now = next;
        next = old;
    }
}

void welford(float *mean, float *m2, const float *frame, int pixels, int repeats)
{
    for (int seen = 1; seen <= repeats; seen++) {
        float gain = 1.0f + 0.01f * seen;
        for (int i = 0; i < pixels; i++) {
            float x = gain * frame[i];
            float delta = x - mean[i];
            mean[i] += delta / seen;
            m2[i] += delta * (x - mean[i]);
        }
    }
}
