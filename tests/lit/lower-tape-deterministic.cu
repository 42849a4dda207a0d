// RUN: adlir import %s --entry k | adlir-opt -p 'specialize,simplify,reverse-diff{wrt=w of=y},to-be-recorded,reduce-atomics' -o %t.mlir
// RUN: adlir-opt %t.mlir -p 'lower-tape{deterministic=true}' | filecheck %s
// RUN: adlir-opt %t.mlir -p lower-tape | filecheck %s --check-prefix USUAL

// The sum over a block ends each share of the grid, however many blocks have room for a tape.
// CHECK:      {{^ *}}simt.blocks
// CHECK:      ad.accumulate
// CHECK:      simt.end
// USUAL:      simt.end
// USUAL:      "partial sums"
// USUAL:      ad.accumulate
__global__ void k(float w, float* y, int n) {
  float v = 1;
  for (int k = 0; k < n; k++) v = sinf(v * w);
  y[threadIdx.x + blockIdx.x * blockDim.x] = v;
}
