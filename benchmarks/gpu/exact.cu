// exact.c as a CUDA programmer would write it. It is built without contraction, so gives the same bits.

extern "C" __global__ void mandelbrot(int *counts, int width, int height, int limit, int frame)
{
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height)
        return;
    float span = 2 + frame;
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

static __device__ double3 lorenz(double3 s)
{
    return {10.0 * (s.y - s.x), s.x * (28.0 - s.z) - s.y, s.x * s.y - 2.5 * s.z};
}

static __device__ double3 moved(double3 s, double by, double3 rate)
{
    return {s.x + by * rate.x, s.y + by * rate.y, s.z + by * rate.z};
}

extern "C" __global__ void rk4(double3 *states, int count, int steps)
{
    const double dt = 0.001;
    int member = blockIdx.x * blockDim.x + threadIdx.x;
    if (member >= count)
        return;
    double3 s = states[member];
    for (int step = 0; step < steps; step++) {
        double3 k1 = lorenz(s);
        double3 k2 = lorenz(moved(s, 0.5 * dt, k1));
        double3 k3 = lorenz(moved(s, 0.5 * dt, k2));
        double3 k4 = lorenz(moved(s, dt, k3));
        s = moved(s, dt / 6.0, moved(moved(moved(k1, 2.0, k2), 2.0, k3), 1.0, k4));
    }
    states[member] = s;
}

extern "C" __global__ void stencil(const float *__restrict__ now, float *__restrict__ next, int width, int height)
{
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1)
        return;
    int at = y * width + x;
    next[at] = 0.2f * (now[at] + now[at - 1] + now[at + 1] + now[at - width] + now[at + width]);
}

static __device__ void update(float &mean, float &m2, float x, float seen)
{
    float delta = x - mean;
    mean += delta / seen;
    m2 += delta * (x - mean);
}

// `pixels` is a multiple of 4.
extern "C" __global__ void welford(float4 *__restrict__ means, float4 *__restrict__ m2s,
                                   const float4 *__restrict__ frame, int pixels, int seen)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= pixels / 4)
        return;
    float gain = 1.0f + 0.01f * seen;
    float4 mean = means[i], m2 = m2s[i], x = frame[i];
    update(mean.x, m2.x, gain * x.x, seen);
    update(mean.y, m2.y, gain * x.y, seen);
    update(mean.z, m2.z, gain * x.z, seen);
    update(mean.w, m2.w, gain * x.w, seen);
    means[i] = mean;
    m2s[i] = m2;
}
