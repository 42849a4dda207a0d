// Enough of CUDA for the host's compiler to run a random program. A thread is a coroutine.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
static dim3 threadIdx, blockIdx, blockDim, gridDim;
static int rank;
static bool has_ended[1024];
static ucontext_t scheduler, threads[1024];
static char stacks[1024][1 << 15];
static double dynamic_shared[1024], lanes[1024];

// How near the program has come to taking another branch.
extern "C" double margin;
double margin;
template <class T> static bool above(T value, double level) {
    margin = fmin(margin, fabs(value - level));
    return value > T(level);
}

static int min(int a, int b) { return a < b ? a : b; }
static int max(int a, int b) { return a > b ? a : b; }
template <class T, class U> static void atomicAdd(T* place, U term) { *place += term; }

// Every barrier and shuffle is reached by a whole block, so each may wait for all its threads.
static void __syncthreads() { swapcontext(threads + rank, &scheduler); }
template <class T> static T exchange(T value, int lane) {
    lanes[rank] = value;
    __syncthreads();
    value = lanes[rank / 32 * 32 + lane];
    __syncthreads();
    return value;
}
template <class T> static T __shfl_sync(unsigned, T v, int lane) { return exchange(v, lane); }
template <class T> static T __shfl_xor_sync(unsigned, T v, int bits) { return exchange(v, rank % 32 ^ bits); }
template <class T> static T __shfl_down_sync(unsigned, T v, int by) {
    return exchange(v, rank % 32 + (rank % 32 + by < 32 ? by : 0));
}
template <class T> static T __shfl_up_sync(unsigned, T v, int by, int width) {
    return exchange(v, rank % 32 - (rank % width >= by ? by : 0));
}

template <class F> static void launch(dim3 grid, dim3 block, int, F kernel) {
    static F* current;
    current = &kernel, gridDim = grid, blockDim = block;
    int count = block.x * block.y * block.z;
    for (unsigned b = 0; b < grid.x * grid.y; b++) {
        blockIdx = dim3(b % grid.x, b / grid.x, 0);
        for (int t = 0; t < count; t++) {
            getcontext(threads + t);
            threads[t].uc_stack = {stacks[t], 0, sizeof stacks[t]};
            threads[t].uc_link = &scheduler, has_ended[t] = false;
            makecontext(threads + t, [] { (*current)(), has_ended[rank] = true; }, 0);
        }
        for (bool is_busy = true; is_busy;)
            for (is_busy = rank = 0; rank < count; rank++) {
                threadIdx = dim3(rank % block.x, rank / block.x % block.y, rank / block.x / block.y);
                if (!has_ended[rank]) is_busy = true, swapcontext(&scheduler, threads + rank);
            }
    }
}

enum { cudaMemcpyDeviceToDevice };
template <class T> static void cudaMalloc(T** place, size_t bytes) { *place = (T*)malloc(bytes); }
static void cudaFree(void* start) { free(start); }
static void cudaMemset(void* start, int byte, size_t bytes) { memset(start, byte, bytes); }
static void cudaMemcpy(void* to, const void* from, size_t bytes, int) { memcpy(to, from, bytes); }
