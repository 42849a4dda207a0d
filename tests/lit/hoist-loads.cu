// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{values="n=4000"},simplify,hoist-loads' | filecheck %s

#define T threadIdx.x

// CHECK-LABEL: module @past_a_library_call
// CHECK-COUNT-2: mem.load
// CHECK:         math.exp
__global__ void past_a_library_call(const float* x, const float* d, float* y) {
  float e = expf(x[T]);
  y[T] = e * d[T];
}

// CHECK-LABEL: module @out_of_both_arms
// CHECK-COUNT-2: mem.load
// CHECK:         scf.if
// CHECK-NOT:     mem.load
// CHECK:         gpu.return
__global__ void out_of_both_arms(const float* x, const float* d, float* y, float* z) {
  if (x[T] > 0) y[T] = 2 * d[T + 1];
  else z[T] = expf(d[T + 1]);
}

// CHECK-LABEL: module @only_one_arm_loads
// CHECK-NOT: loaded early
// CHECK:     gpu.return
__global__ void only_one_arm_loads(const float* x, const float* d, float* y) {
  if (x[T] > 0) y[T] = d[T];
}

// CHECK-LABEL: module @the_kernel_writes_the_buffer
// CHECK-NOT: loaded early
// CHECK:     gpu.return
__global__ void the_kernel_writes_the_buffer(const float* x, float* y) {
  y[2 * T] = expf(x[T]);
  y[2 * T + 1] = y[T];
}

// CHECK-LABEL: module @a_trap_guards_the_load
// CHECK-NOT: loaded early
// CHECK:     gpu.return
__global__ void a_trap_guards_the_load(const float* x, const float* d, float* y) {
  if (expf(x[T]) > 2) __trap();
  y[T] = d[T];
}

// CHECK-LABEL: module @the_address_needs_the_division
// CHECK-NOT: loaded early
// CHECK:     gpu.return
__global__ void the_address_needs_the_division(const float* x, const float* d, float* y, float h) {
  y[T] = d[(int)(x[T] / h)];
}

// CHECK-LABEL: module @only_one_arm_is_aligned
// CHECK-NOT: align = 16
// CHECK:     mem.load
// CHECK-NOT: align = 16
// CHECK:     scf.if
__global__ void only_one_arm_is_aligned(const float* x, float* y, float* z, int n) {
  const float* row = x + T * n;
  if (n % 4 == 0) {
    float4 v = *(const float4*)row;
    y[T] = v.x * v.y * v.z * v.w;
  } else {
    z[T] = row[0] * row[1] * row[2] * row[3];
  }
}

// CHECK-LABEL: module @a_stream
// CHECK-SAME: loads of 8 iterations at once
// CHECK:      scf.for
// CHECK-COUNT-16: mem.load
// CHECK:      mem.store
__global__ void a_stream(const float* x, float* y, int n) {
  for (int k = T; k < n; k += 256) y[blockIdx.x * n + k] += x[k];
}

// CHECK-LABEL: module @the_next_iteration_reads_the_store
// CHECK-NOT: at once
// CHECK:     gpu.return
__global__ void the_next_iteration_reads_the_store(const float* x, float* y, int n) {
  for (int k = T; k < n; k += 256) y[blockIdx.x * n + k + 256] = y[blockIdx.x * n + k] * x[k];
}

// CHECK-LABEL: module @a_row_for_each_thread
// CHECK-SAME: 16 bytes at a time
// CHECK:      mem.address
// CHECK:      mem.load {{.*}} align 16
__global__ void a_row_for_each_thread(const float* x, float* y, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += x[T * n + k];
  y[T] = sum;
}

// CHECK-LABEL: module @lanes_work_together
// CHECK-NOT: 16 bytes
// CHECK:     gpu.return
__global__ void lanes_work_together(const float* x, float* y, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += __shfl_xor_sync(~0u, x[T * n + k], 1);
  y[T] = sum;
}

// CHECK-LABEL: module @past_a_store_to_another_buffer
// CHECK-COUNT-2: mem.load
// CHECK-COUNT-2: mem.store
// CHECK:         gpu.return
__global__ void past_a_store_to_another_buffer(float* x, float* y) {
  x[T] += 1;
  y[T] += 2;
}

// CHECK-LABEL: module @not_past_a_store_that_may_meet_it
// CHECK-NOT: loaded early
// CHECK:     gpu.return
__global__ void not_past_a_store_that_may_meet_it(float* x, int n) {
  x[T] += 1;
  x[T + n] += 2;
}
