// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{values="n=100"},simplify,tabulate' | filecheck %s

#define SUM(count, term)                          \
  float sum = 0, v = y[threadIdx.x];              \
  for (int k = 0; k < count; k++) sum += term;    \
  y[threadIdx.x] = sum;

// CHECK-LABEL: module @the_same_for_all_threads
// CHECK-SAME: comes from a table
// CHECK:      scf.for
// CHECK-NOT:  math.cos
// CHECK:      gpu.return
// CHECK:      math.cos
// CHECK:      mem.store
// CHECK:      gpu.launch_func{{.*}}_table
// CHECK:      gpu.launch_func
__global__ void the_same_for_all_threads(float w, float* y, int n) { SUM(n, v * cosf(w * k)) }

// CHECK-LABEL: module @each_thread_has_its_own
// CHECK-NOT: table
// CHECK:     func.return
__global__ void each_thread_has_its_own(float* y, int n) { SUM(n, cosf(v * k)) }

// CHECK-LABEL: module @cheaper_than_a_load
// CHECK-NOT: table
// CHECK:     func.return
__global__ void cheaper_than_a_load(float w, float* y, int n) { SUM(n, cosf(v + w * k)) }

// CHECK-LABEL: module @the_kernel_writes_what_it_is_made_of
// CHECK-NOT: table
// CHECK:     func.return
__global__ void the_kernel_writes_what_it_is_made_of(float* y, int n) { SUM(n, v * cosf(y[k])) }

// CHECK-LABEL: module @a_load_that_may_be_out_of_bounds
// CHECK-NOT: table
// CHECK:     func.return
__global__ void a_load_that_may_be_out_of_bounds(const float* w, const int* at, float* y, int n) {
  SUM(n, v * cosf(w[at[k]]))
}
