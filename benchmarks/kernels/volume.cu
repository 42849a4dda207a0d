// Front-to-back compositing, one ray a thread, until the ray is nearly opaque.
// Ray r has the samples from first[r] to first[r + 1]; colour is [samples][3], pixel is [rays][3].
// launch: grid ceil(rays / 128), block 128
// size:   rays = 2^19, with 0 to 128 samples each
// wrt:    density, colour
// of:     pixel
extern "C" __global__ void volume(const int* __restrict__ first, const float* __restrict__ density,
                                  const float* __restrict__ colour, const float* __restrict__ step,
                                  float* __restrict__ pixel, int rays) {
    int ray = blockIdx.x * blockDim.x + threadIdx.x;
    if (ray >= rays) return;
    int start = first[ray], count = first[ray + 1] - start;
    density += start;
    colour += 3 * start;
    step += start;

    float T = 1.0f, r = 0.0f, g = 0.0f, b = 0.0f;
    for (int k = 0; k < count; ++k) {
        float alpha = 1.0f - expf(-*density++ * *step++);
        float weight = alpha * T;
        r += weight * colour[0];
        g += weight * colour[1];
        b += weight * colour[2];
        colour += 3;
        T *= 1.0f - alpha;
        if (T < 1e-4f) break;
    }
    pixel[3 * ray] = r;
    pixel[3 * ray + 1] = g;
    pixel[3 * ray + 2] = b;
}
