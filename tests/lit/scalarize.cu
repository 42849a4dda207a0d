// RUN: %import-all %s | adlir-opt --split-input-file -p scalarize | filecheck %s

// CHECK-LABEL: module @a_local_array_becomes_values
// CHECK-NOT: {{mem.alloca|scf.for}}
// CHECK:     math.sin
// CHECK-NOT: {{math.sin|scf.for}}
// CHECK:     gpu.return
__global__ void a_local_array_becomes_values(const float* x, float* y) {
  float a[20];
  for (int k = 0; k < 20; k++) a[k] = sinf(x[k]);
  *y = a[13];
}

// CHECK-LABEL: module @its_elements_are_carried_around_a_loop
// CHECK-NOT: mem.alloca
// CHECK:     scf.for {{.*}}iter_args{{.*}}f32, f32
__global__ void its_elements_are_carried_around_a_loop(const float* x, float* y, int n) {
  float a[2] = {0, 1};
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 2; k++) a[k] += x[2 * i + k];
  *y = a[0] * a[1];
}

// CHECK-LABEL: module @a_variable_index_keeps_it
// CHECK: mem.alloca "local"
__global__ void a_variable_index_keeps_it(float x, float* y, int i) {
  float a[2] = {x, 1};
  *y = a[i];
}

// CHECK-LABEL: module @shared_memory_stays
// CHECK: mem.alloca "shared"
__global__ void shared_memory_stays(float x, float* y) {
  __shared__ float s[1];
  if (threadIdx.x == 0) s[0] = x;
  __syncthreads();
  *y = s[0];
}

// CHECK-LABEL: module @only_a_short_loop_is_unrolled
// CHECK-NOT: scf.for
// CHECK-COUNT-3: math.sin
// CHECK:     scf.for
// CHECK:     math.cos
__global__ void only_a_short_loop_is_unrolled(float x, float* y) {
  for (int k = 0; k < 3; k++) x = sinf(x);
  for (int k = 0; k < 1000; k++) x = cosf(x);
  *y = x;
}
