// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize,scalarize,reverse-diff{wrt=x of=y},to-be-recorded' -o %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'rematerialize{registers=40}' | filecheck %s
// RUN: adlir-opt %t.mlir --split-input-file -p rematerialize | filecheck %s --check-prefix ROOMY

// ROOMY-NOT: {{computed again|arith\.xori}}

#define PAIRS _Pragma("unroll") for (int j = 0; j < 8; ++j) _Pragma("unroll") for (int k = 0; k < j; ++k)

// CHECK-LABEL: module @cheap_sums
// CHECK-SAME:  values are computed again
// CHECK:       %[[SAME:.*]] = arith.xori
// CHECK-NEXT:  mem.offset %x, %[[SAME]]
// CHECK-NEXT:  mem.load
// CHECK:       host.formula "0"
__global__ void cheap_sums(const double* x, double* y) {
  const double* p = x + 8 * threadIdx.x;
  double product = 1;
  PAIRS product *= p[j] + p[k];
  y[threadIdx.x] = product;
}

// Each of the 28 exponentials is taken once.
// CHECK-LABEL:    module @dear_calls
// CHECK-COUNT-28: math.exp
// CHECK-NOT:      math.exp
__global__ void dear_calls(const double* x, double* y) {
  const double* p = x + 8 * threadIdx.x;
  double product = 1;
  PAIRS product *= exp(p[j] * p[k]);
  y[threadIdx.x] = product;
}

// CHECK-LABEL:   module @memory_that_changes
// CHECK-COUNT-9: mem.load {{.*}} : f32
// CHECK-NOT:     mem.load {{.*}} : f32
__global__ void memory_that_changes(const double* x, float* w, double* y) {
  float* p = w + 8 * threadIdx.x;
  double u = x[threadIdx.x], product = 1, old[8];
#pragma unroll
  for (int j = 0; j < 8; ++j) old[j] = p[j], p[j] = 0;
  product = p[int(u) & 7];
  PAIRS product *= old[j] + u * old[k];
  y[threadIdx.x] = product;
}
