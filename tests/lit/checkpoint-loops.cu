// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=32},scalarize,reverse-diff{wrt=x of=y},to-be-recorded,checkpoint-loops' -o %t.mlir
// RUN: filecheck %s --input-file %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p lower-tape | filecheck %s --check-prefix LOWERED

// LOWERED:     host.alloc "tape"
// LOWERED-NOT: {{ad\.(tape|scale|save|restore)}}

#define SWING { v -= 0.1 * sin(u); u += v * v; }

// A stack each for the segment's number, u and v; then the tapes of one segment.
// CHECK-LABEL:   module @counted
// CHECK-SAME:    run again from checkpoints of 16 bytes
// CHECK-COUNT-3: ad.tape [] slots 16
// CHECK-COUNT-2: ad.tape [] slots 4
// CHECK-NOT:     ad.tape
// CHECK:         ad.scale
__global__ void counted(const double* x, double* y, int n) {
  double u = x[threadIdx.x], v = 0;
  for (int k = 0; k < n; ++k) SWING
  y[threadIdx.x] = u;
}

// CHECK-LABEL: module @ended_by_data
// CHECK-SAME:  run again from checkpoints
// CHECK-NOT:   ad.recorded
__global__ void ended_by_data(const double* x, double* y) {
  double u = x[threadIdx.x], v = 1;
  while (u < 100) SWING
  y[threadIdx.x] = u;
}

// CHECK-LABEL: module @local_array
// CHECK:       ad.tape [] slots 16 : i64 words 5
__global__ void local_array(const double* x, double* y, int n) {
  double a[5] = {x[threadIdx.x], 1, 2, 3, 4};
  for (int k = 0; k < n; ++k) a[k % 5] += sin(a[k % 3]);
  y[threadIdx.x] = a[n % 5];
}

// CHECK-LABEL: module @too_short
// CHECK-NOT:   ad.scale
__global__ void too_short(const double* x, double* y) {
  double u = x[threadIdx.x], v = 0;
  for (int k = 0; k < 60; ++k) SWING
  y[threadIdx.x] = u;
}

// CHECK-LABEL: module @takes_tickets
// CHECK-SAME:  keeps its whole tape: it uses what an atomic gives
// CHECK-NOT:   ad.scale
__global__ void takes_tickets(const double* x, double* y, int* next, int n) {
  double u = x[threadIdx.x];
  for (int k = 0; k < n; ++k) u = sin(u * atomicAdd(next, 1));
  y[threadIdx.x] = u;
}

// CHECK-LABEL: module @state_in_global_memory
// CHECK-SAME:  keeps its whole tape: it reads y, which the kernel also writes
// CHECK-NOT:   ad.scale
__global__ void state_in_global_memory(const double* x, double* y, int n) {
  double* mine = y + 4 * threadIdx.x;
  for (int k = 0; k < n; ++k) mine[k % 4] = sin(mine[k % 3] * x[threadIdx.x]);
}
