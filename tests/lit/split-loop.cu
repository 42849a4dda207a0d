// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=32 grid=4 values="n=10000"},simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,atomic-to-plain,split-loop' | filecheck %s
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=32 grid=65536 values="n=10000"},simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,atomic-to-plain,split-loop' | filecheck %s --check-prefix MANY

// MANY-NOT: share this loop

#define I (blockIdx.x * 32 + threadIdx.x)
#define SUM(term) float sum = 0, v = x[I]; for (int k = 0; k < n; k++) sum += term

// CHECK-LABEL: module @a_long_sum
// CHECK-SAME: more blocks share this loop out
// CHECK:      "gpu.block_id"{{.*}}dim z
// CHECK:      scf.for
// CHECK:      ad.accumulate
// CHECK:      host.zeros "gradient of x"
__global__ void a_long_sum(const float* x, const float* c, float* y, int n) {
  SUM(sinf(v * c[k]));
  y[I] = sum;
}

// CHECK-LABEL: module @the_adjoint_needs_the_whole_sum
// CHECK-NOT: share this loop
// CHECK:     gpu.return
__global__ void the_adjoint_needs_the_whole_sum(const float* x, const float* c, float* y, int n) {
  SUM(sinf(v * c[k]));
  y[I] = logf(sum);
}

// CHECK-LABEL: module @a_recurrence
// CHECK-NOT: share this loop
// CHECK:     gpu.return
__global__ void a_recurrence(const float* x, const float* c, float* y, int n) {
  SUM(sinf(c[k]) * sum + v);
  y[I] = sum;
}

// CHECK-LABEL: module @the_kernel_has_a_use_for_the_axis
// CHECK-NOT: share this loop
// CHECK:     gpu.return
__global__ void the_kernel_has_a_use_for_the_axis(const float* x, const float* c, float* y, int n) {
  SUM(sinf(v * c[k + blockIdx.z]));
  y[I] = sum;
}
