// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{values="n=4000"},simplify,hoist-loads{guarded=true}' | filecheck %s
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{values="n=4000"},simplify,hoist-loads' | filecheck %s --check-prefix=PLAIN

// PLAIN-NOT: iterations at once

#define AT (threadIdx.x + 256 * k)

// CHECK-LABEL:   module @each_keeps_its_condition
// CHECK:         scf.for
// CHECK-COUNT-8: mem.load
// CHECK:         mem.store
__global__ void each_keeps_its_condition(const float* x, float* y, int rows, int n) {
  for (int k = 0; k < rows; ++k)
    if (AT < n) y[AT] = 2 * x[AT];
}

// CHECK-LABEL: module @it_needs_the_turn_before
// CHECK-NOT:   iterations at once
// CHECK:       gpu.return
__global__ void it_needs_the_turn_before(const float* x, float* y, int rows, int n) {
  float sum = 0;
  for (int k = 0; k < rows; ++k)
    if (sum < 1) y[AT] = sum += x[AT];
}

// CHECK-LABEL: module @an_earlier_turn_writes_it
// CHECK-NOT:   iterations at once
// CHECK:       gpu.return
__global__ void an_earlier_turn_writes_it(float* y, int rows, int n) {
  for (int k = 0; k < rows; ++k)
    if (AT < n) y[AT + 256] = 2 * y[AT];
}
