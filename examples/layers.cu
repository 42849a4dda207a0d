// Three layers of a transformer. There is no backward kernel.

template <class Join> __device__ float over_warp(float v, Join join) {
    for (int offset = 16; offset > 0; offset /= 2) v = join(v, __shfl_xor_sync(~0u, v, offset));
    return v;
}
__device__ float warp_sum(float v) { return over_warp(v, [](float a, float b) { return a + b; }); }
__device__ float warp_max(float v) { return over_warp(v, [](float a, float b) { return fmaxf(a, b); }); }

__global__ void gelu(const float* x, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v = x[i];
    out[i] = 0.5f * v * (1.0f + tanhf(0.7978845608f * (v + 0.044715f * v * v * v)));
}

// A warp has one row.
__global__ void layernorm(const float* x, const float* weight, const float* bias, float* out,
                          float eps, int rows, int cols) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += (size_t)row * cols;
    out += (size_t)row * cols;

    float sum = 0, squares = 0;
    for (int c = lane; c < cols; c += 32) sum += x[c];
    float mean = warp_sum(sum) / cols;
    for (int c = lane; c < cols; c += 32) squares += (x[c] - mean) * (x[c] - mean);
    float scale = rsqrtf(warp_sum(squares) / cols + eps);
    for (int c = lane; c < cols; c += 32) out[c] = (x[c] - mean) * scale * weight[c] + bias[c];
}

__global__ void softmax(const float* x, float* out, int rows, int cols) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    x += (size_t)row * cols;
    out += (size_t)row * cols;

    float top = -INFINITY, sum = 0;
    for (int c = lane; c < cols; c += 32) top = fmaxf(top, x[c]);
    top = warp_max(top);
    for (int c = lane; c < cols; c += 32) sum += expf(x[c] - top);
    float scale = 1 / warp_sum(sum);
    for (int c = lane; c < cols; c += 32) out[c] = expf(x[c] - top) * scale;
}
