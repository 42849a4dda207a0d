// Looks up a table. Where a gate is closed, the gradient adds a zero to it.
__global__ void gather(const float* table, const int* keys, const float* gates, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = table[keys[i]] * fmaxf(gates[i], 0.0f);
}
