// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize,simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,hoist-guards' | filecheck %s

// CHECK-LABEL: module @a_loop_of_sums
// CHECK:     %[[QUICK:.*]] = scf.for
// CHECK-NOT: ad.unless_zero
// CHECK:     arith.cmpf uno, %[[QUICK]], %[[QUICK]]
// CHECK:     scf.for
// CHECK:     ad.unless_zero
__global__ void a_loop_of_sums(const float* x, const float* c, float* y, int n) {
  float v = x[threadIdx.x], sum = 0;
  for (int k = 0; k < n; k++) sum += v * c[k];
  y[threadIdx.x] = sum;
}

// Running this loop twice would add to the gradient twice.
// CHECK-LABEL: module @a_loop_with_an_effect
// CHECK-NOT: arith.cmpf uno
// CHECK:     ad.unless_zero
// CHECK-NOT: arith.cmpf uno
// CHECK:     gpu.return
__global__ void a_loop_with_an_effect(const float* x, float* y, int n) {
  float v = x[threadIdx.x], sum = 0;
  for (int k = 0; k < n; k++) sum += v * x[k];
  y[threadIdx.x] = sum;
}

// CHECK-LABEL: module @a_guard_at_a_pole
// CHECK-NOT: ad.unless_zero
// CHECK:     arith.cmpf uno
// CHECK:     ad.unless_zero {{.*}} singular
__global__ void a_guard_at_a_pole(const float* x, const float* c, float* y, int n) {
  float v = x[threadIdx.x], sum = 0;
  for (int k = 0; k < n; k++) sum += sqrtf(v * c[k]);
  y[threadIdx.x] = sum;
}
