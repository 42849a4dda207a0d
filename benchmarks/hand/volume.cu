// Two walks along the ray, both front to back, and no tape. With s = seed . colour, the first sums
// weight s over the ray, and the second takes each term off again, which leaves what lies behind:
//   ddensity = step (T s - behind), for the T after the sample.
// Both gradients are zero on entry, and stay so where the ray has ended.
extern "C" __global__ void volume_back(const int* __restrict__ first,
                                       const float* __restrict__ density,
                                       const float3* __restrict__ colour,
                                       const float* __restrict__ step,
                                       const float3* __restrict__ dpixel,
                                       float* __restrict__ ddensity, float3* __restrict__ dcolour,
                                       int rays) {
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
