__global__ void decay(const float* x, float* y, float rate, int n) {
  __shared__ float tile[64];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v = x[i];
  for (int k = 0; k < n; k++) v = sinf(v) * rate;
  tile[threadIdx.x] = v;
  __syncthreads();
  y[i] = tile[63 - threadIdx.x] + __shfl_xor_sync(~0u, v, 1);
}
