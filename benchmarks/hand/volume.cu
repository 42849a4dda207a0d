// Two walks along the ray, both front to back, and no tape. With s = seed . colour, the first sums
// weight s over the ray, and the second takes each term off again, which leaves what lies behind:
//   ddensity = step (T s - behind), for the T after the sample.
// Both gradients are zero on entry, and stay so where the ray has ended.
#include "common.cuh"

// A ray a thread, as in the forward kernel.
extern "C" __global__ void volume_by_thread(const int* __restrict__ first,
                                            const float* __restrict__ density,
                                            const float3* __restrict__ colour,
                                            const float* __restrict__ step,
                                            const float3* __restrict__ dpixel,
                                            float* __restrict__ ddensity,
                                            float3* __restrict__ dcolour, int rays) {
    int ray = blockIdx.x * blockDim.x + threadIdx.x;
    if (ray >= rays) return;
    int start = first[ray], end = first[ray + 1];
    float3 seed = dpixel[ray];

    auto walk = [&](auto visit) {
        float T = 1.0f;
        for (int i = start; i < end && T >= 1e-4f; ++i) {
            float alpha = 1.0f - expf(-density[i] * step[i]), weight = alpha * T;
            float3 c = colour[i];
            T *= 1.0f - alpha;
            visit(i, weight, T, seed.x * c.x + seed.y * c.y + seed.z * c.z);
        }
    };

    float behind = 0.0f;
    walk([&](int, float weight, float, float s) { behind += weight * s; });
    walk([&](int i, float weight, float T, float s) {
        behind -= weight * s;
        ddensity[i] = step[i] * (T * s - behind);
        dcolour[i] = make_float3(weight * seed.x, weight * seed.y, weight * seed.z);
    });
}

// Inclusive, over the warp.
template <typename Op>
__device__ __forceinline__ float scan(float v, Op op) {
    for (int offset = 1; offset < 32; offset <<= 1) {
        float earlier = __shfl_up_sync(WARP, v, offset);
        if (threadIdx.x % 32 >= offset) v = op(earlier, v);
    }
    return v;
}

// A ray a warp, 32 samples at a time, so that every access is coalesced.
extern "C" __global__ void volume_by_warp(const int* __restrict__ first,
                                          const float* __restrict__ density,
                                          const float3* __restrict__ colour,
                                          const float* __restrict__ step,
                                          const float3* __restrict__ dpixel,
                                          float* __restrict__ ddensity,
                                          float3* __restrict__ dcolour, int rays) {
    int ray = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (ray >= rays) return;
    int start = first[ray], end = first[ray + 1];
    float3 seed = dpixel[ray];

    auto walk = [&](auto visit) {
        float entry = 1.0f;
        for (int i = start + lane; i - lane < end && entry >= 1e-4f; i += 32) {
            float alpha = i < end ? 1.0f - expf(-density[i] * step[i]) : 0.0f;
            float3 c = i < end ? colour[i] : float3{};
            float T = entry * scan(1.0f - alpha, [](float a, float b) { return a * b; });
            float before = __shfl_up_sync(WARP, T, 1);
            if (lane == 0) before = entry;
            bool is_reached = i < end && before >= 1e-4f;
            float s = seed.x * c.x + seed.y * c.y + seed.z * c.z;
            visit(i, is_reached, is_reached ? alpha * before : 0.0f, T, s);
            entry = __shfl_sync(WARP, T, 31);
        }
    };

    float rest = 0.0f;
    walk([&](int, bool, float weight, float, float s) { rest += weight * s; });
    rest = warp_sum(rest);
    walk([&](int i, bool is_reached, float weight, float T, float s) {
        float behind = rest - scan(weight * s, [](float a, float b) { return a + b; });
        rest = __shfl_sync(WARP, behind, 31);
        if (!is_reached) return;
        ddensity[i] = step[i] * (T * s - behind);
        dcolour[i] = make_float3(weight * seed.x, weight * seed.y, weight * seed.z);
    });
}
