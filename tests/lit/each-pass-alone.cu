// No pass needs another to have run, and what each prints parses again.
// RUN: adlir import %s --entry k -o %t.mlir
// RUN: %each-pass %t.mlir | adlir-opt --split-input-file | filecheck %s

// CHECK: sym_name = "k_grad"
// CHECK: host.code "nvvm"
// CHECK: host.code "cpu"
__global__ void k(const float* x, float* y, int n) {
  __shared__ float tile[256];
  if (threadIdx.x >= n) return;
  float own[2] = {x[threadIdx.x], 1};
  for (int k = 0; k < n; k++) own[k & 1] = sinf(own[0]) * own[1] + 1;
  tile[threadIdx.x] = own[0];
  __syncthreads();
  atomicAdd(y, tile[0] * __shfl_xor_sync(~0u, own[1], 1));
}
