/* The work that CUDA programmers do with approximate roots and reordered sums. So this is built with
 * -fxcc-math=fast, and fast.cu takes the same liberties. */
#include <math.h>

struct body {
    float x, y, z, mass;
};

void nbody(float *velocities, const struct body *bodies, int count, int repeats)
{
    for (float time = 0; time < repeats; time++)
        for (int i = 0; i < count; i++) {
            float ax = 0, ay = 0, az = 0;
            for (int j = 0; j < count; j++) {
                float dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y, dz = bodies[j].z - bodies[i].z;
                float inverse = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
                float strength = bodies[j].mass * inverse * inverse * inverse;
                ax += strength * dx;
                ay += strength * dy;
                az += strength * dz;
            }
            velocities[3 * i] += ax;
            velocities[3 * i + 1] += ay;
            velocities[3 * i + 2] += az;
        }
}

void rmsnorm(float *in, float *out, const float *weights, int rows, int width, int repeats)
{
    for (int repeat = 0; repeat < repeats; repeat++) {
        for (int row = 0; row < rows; row++) {
            float squares = 0;
            for (int j = 0; j < width; j++)
                squares += in[row * width + j] * in[row * width + j];
            float scale = 1.0f / sqrtf(squares / width + 1e-5f);
            for (int j = 0; j < width; j++)
                out[row * width + j] = in[row * width + j] * scale * weights[j];
        }
        float *old = in;
        in = out;
        out = old;
    }
}
