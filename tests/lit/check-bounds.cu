// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize,simplify,check-bounds' | filecheck %s

#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)

// CHECK-LABEL: module @an_exact_range
// CHECK: host.require {{.*}} "this launch would access 'y' out of bounds"
__global__ void an_exact_range(float* y, int n) {
  if (I < n) y[I] = 1;
}

// CHECK-LABEL: module @under_a_branch_on_data
// CHECK-NOT: 'y' out of bounds
// CHECK:     'on' out of bounds
// CHECK-NOT: 'y' out of bounds
// CHECK:     func.return
__global__ void under_a_branch_on_data(const int* on, float* y) {
  if (on[I]) y[I] = 1;
}

// CHECK-LABEL: module @a_pointer_that_may_be_null
// CHECK-NOT: host.require
// CHECK:     func.return
__global__ void a_pointer_that_may_be_null(float* y) {
  if (y) y[I] = 1;
}

// CHECK-LABEL: module @a_loop_that_may_not_run
// CHECK-NOT: host.require
// CHECK:     func.return
__global__ void a_loop_that_may_not_run(float* y, int n) {
  for (int k = 0; k < n; k++) atomicAdd(y + I, k);
}
