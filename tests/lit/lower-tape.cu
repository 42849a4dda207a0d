// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize,simplify,reverse-diff{wrt=x of=y},to-be-recorded,lower-tape' -o %t.mlir
// RUN: filecheck %s --input-file %t.mlir
// RUN: filecheck %s --input-file %t.mlir --check-prefix GONE

// GONE-NOT: {{ad\.(tape|save|restore|trips|recorded)}}
// GONE:     module @no_tape

// CHECK-LABEL: module @small_is_local
// CHECK:     mem.alloca "local" "tape", 80
// CHECK-NOT: {{host\.(alloc "tape"|capacity)}}
// CHECK:     gpu.launch_func
__global__ void small_is_local(float x, float* y) {
  for (int k = 0; k < 20; k++) x = sinf(x);
  *y = x;
}

// CHECK-LABEL: module @large_is_a_buffer
// CHECK-NOT: {{mem.alloca|host.capacity}}
// CHECK:     host.alloc "tape"
__global__ void large_is_a_buffer(float x, float* y) {
  for (int k = 0; k < 5000; k++) x = sinf(x);
  *y = x;
}

// CHECK-LABEL: module @sized_by_the_host
// CHECK:     known before the launch
// CHECK:     simt.blocks
// CHECK-NOT: {{mem.alloca|mem.atomic|host.capacity}}
// CHECK:     host.device "memory"
// CHECK-NOT: host.capacity
// CHECK:     host.alloc "tape"
__global__ void sized_by_the_host(float x, float* y, int n) {
  for (int k = 0; k < n; k++) x = sinf(x);
  *y = x;
}

// CHECK-LABEL: module @triangular_nest
// CHECK-NOT: host.capacity
// CHECK:     host.alloc "tape"
__global__ void triangular_nest(float x, float* y, int n) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < i; k++) x = sinf(x);
  *y = x;
}

// A save past the guess is skipped, and the kernel reports what it needed.
// CHECK-LABEL: module @bound_from_memory_is_guessed
// CHECK:      depends on data
// CHECK:      scf.for
// CHECK:      %[[FITS:.*]] = arith.cmpi slt, {{.*}}, %capacity
// CHECK:      scf.if %[[FITS]]
// CHECK-NEXT: mem.store
// CHECK:      mem.atomic "max"
// CHECK:      host.capacity
__global__ void bound_from_memory_is_guessed(float x, float* y, const int* n) {
  for (int k = 0; k < *n; k++) x = sinf(x);
  *y = x;
}

// CHECK-LABEL: module @convergence_is_guessed
// CHECK: mem.atomic "max"
// CHECK: host.capacity
__global__ void convergence_is_guessed(float x, float* y) {
  while (x > 0.1f) x = sinf(x);
  *y = x;
}

// CHECK-LABEL: module @no_tape
// CHECK-NOT: {{simt.blocks|mem.alloca|host.alloc|host.capacity}}
// CHECK:     gpu.launch_func
__global__ void no_tape(const float* x, float* y, int n) {
  for (int k = 0; k < n; k++) y[k] = sinf(x[k]);
}
