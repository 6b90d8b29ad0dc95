// fast.c as a CUDA programmer would write it. Blocks have 256 threads. Like xcc's kernels, it keeps subnormals.

enum { BLOCK = 256, WARP = 32 };

// `count` is a multiple of the block's size.
extern "C" __global__ void nbody(float *__restrict__ velocities, const float4 *__restrict__ bodies, int count)
{
    __shared__ float4 batch[BLOCK];
    int i = blockIdx.x * BLOCK + threadIdx.x;
    float4 own = bodies[i];
    float ax = 0, ay = 0, az = 0;
    for (int first = 0; first < count; first += BLOCK) {
        batch[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (int j = 0; j < BLOCK; j++) {
            float4 other = batch[j];
            float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float strength = other.w * inverse * inverse * inverse;
            ax += strength * dx;
            ay += strength * dy;
            az += strength * dz;
        }
        __syncthreads();
    }
    velocities[3 * i] += ax;
    velocities[3 * i + 1] += ay;
    velocities[3 * i + 2] += az;
}

// A row a block. `width` is a multiple of 4.
extern "C" __global__ void rmsnorm(const float4 *__restrict__ in, float4 *__restrict__ out,
                                   const float4 *__restrict__ weights, int rows, int width)
{
    __shared__ float by_warp[BLOCK / WARP];
    int length = width / 4;
    in += (size_t)blockIdx.x * length;
    out += (size_t)blockIdx.x * length;
    float squares = 0;
    for (int j = threadIdx.x; j < length; j += BLOCK) {
        float4 x = in[j];
        squares += x.x * x.x + x.y * x.y + x.z * x.z + x.w * x.w;
    }
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        squares += __shfl_xor_sync(~0u, squares, distance);
    if (threadIdx.x % WARP == 0)
        by_warp[threadIdx.x / WARP] = squares;
    __syncthreads();
    squares = 0;
    for (int warp = 0; warp < BLOCK / WARP; warp++)
        squares += by_warp[warp];
    float scale = rsqrtf(squares / width + 1e-5f);
    for (int j = threadIdx.x; j < length; j += BLOCK) {
        float4 x = in[j], w = weights[j];
        out[j] = {x.x * scale * w.x, x.y * scale * w.y, x.z * scale * w.z, x.w * scale * w.w};
    }
}
