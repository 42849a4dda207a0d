// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize,simplify,hoist-divisions' | filecheck %s

#define T threadIdx.x

// CHECK-LABEL: module @one_reciprocal_serves_both
// CHECK:     arith.divui
// CHECK-NOT: arith.div
// CHECK:     scf.for
// CHECK-NOT: arith.div
// CHECK-NOT: arith.rem
// CHECK:     gpu.return
__global__ void one_reciprocal_serves_both(const float* x, float* y, int n, int width) {
  for (int i = T; i < n; i += 256) y[i] = x[i / width] * x[i % width];
}

// CHECK-LABEL: module @the_divisor_changes
// CHECK: scf.for
// CHECK: arith.divsi
__global__ void the_divisor_changes(const int* d, int* y, int n) {
  for (int i = T; i < n; i += 256) y[i] = i / d[i];
}

// CHECK-LABEL: module @the_back_end_knows_a_constant
// CHECK: scf.for
// CHECK: arith.divsi
__global__ void the_back_end_knows_a_constant(int* y, int n) {
  for (int i = T; i < n; i += 256) y[i] /= 7;
}

// CHECK-LABEL: module @too_wide
// CHECK: scf.for
// CHECK: arith.divsi
__global__ void too_wide(long* y, int n, long d) {
  for (int i = T; i < n; i += 256) y[i] /= d;
}

// CHECK-LABEL: module @no_loop
// CHECK: arith.remsi
__global__ void no_loop(int* y, int d) { y[T] %= d; }
