// Sound in a plane whose speed grows with the pressure: u_tt = c^2 (1 + beta u) laplace(u).

#include <utility>

#ifndef REAL
#define REAL float
#endif
using real = REAL;

// `speed` is in cells a step. The border stays at zero.
__global__ void advance(const real* before, const real* now, const real* speed, real* next,
                        real beta, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= n || y >= n) return;
    int i = y * n + x;
    if (x == 0 || y == 0 || x == n - 1 || y == n - 1) {
        next[i] = 0;
        return;
    }
    real u = now[i], c = speed[i];
    real laplace = now[i - 1] + now[i + 1] + now[i - n] + now[i + n] - 4 * u;
    next[i] = 2 * u - before[i] + c * c * (1 + beta * u) * laplace;
}

__global__ void listen(const real* row, real* trace, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (x < n) trace[x] = row[x];
}

// Lets go of the field `start`, and writes its middle row to `traces` after each step.
extern "C" void wave(const real* start, const real* speed, real* traces, real beta, int n,
                     int steps) {
    size_t bytes = sizeof(real) * n * n;
    real *before, *now, *next;
    cudaMalloc(&before, bytes);
    cudaMalloc(&now, bytes);
    cudaMalloc(&next, bytes);
    cudaMemcpy(before, start, bytes, cudaMemcpyDeviceToDevice);
    cudaMemcpy(now, start, bytes, cudaMemcpyDeviceToDevice);
    dim3 block(64, 4), grid((n + 63) / 64, (n + 3) / 4);
    for (int step = 0; step < steps; ++step) {
        advance<<<grid, block>>>(before, now, speed, next, beta, n);
        listen<<<(n + 255) / 256, 256>>>(next + n / 2 * n, traces + (size_t)step * n, n);
        std::swap(before, now);
        std::swap(now, next);
    }
    cudaFree(before);
    cudaFree(now);
    cudaFree(next);
}
