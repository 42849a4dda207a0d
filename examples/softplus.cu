// out[i] = softplus(gain * x[i])
__global__ void softplus(const float* x, float gain, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float z = gain * x[i];
    out[i] = z > 20.0f ? z : log1pf(expf(z));
}
