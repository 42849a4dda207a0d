// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=32 grid=8 values="n=100"},simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,atomic-to-plain,unroll' | filecheck %s
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=32 grid=8 values="n=2000"},simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,atomic-to-plain,unroll' | filecheck %s --check-prefix LONG

#define COLUMNS for (int c = threadIdx.x; c < n; c += 32)

// LONG-NOT: unrolled
// LONG:     module @a_row_read_once

// CHECK-LABEL: module @a_row_read_twice
// CHECK-SAME: unrolled 4 times
// CHECK-NOT:  scf.for
// CHECK:      gpu.return
// CHECK:      host.assume
__global__ void a_row_read_twice(const float* x, float* y, int n) {
  float sum = 0;
  COLUMNS sum += sinf(x[blockIdx.x * n + c]);
  COLUMNS y[blockIdx.x * n + c] = x[blockIdx.x * n + c] / sum;
}

// CHECK-LABEL: module @a_row_read_once
// CHECK-NOT: unrolled
// CHECK:     scf.for
__global__ void a_row_read_once(const float* x, float* y, int n) {
  COLUMNS y[blockIdx.x * n + c] = sinf(x[blockIdx.x * n + c]);
}

// CHECK-LABEL: module @data_gives_the_length
// CHECK-NOT: unrolled
// CHECK:     scf.for
__global__ void data_gives_the_length(const float* x, const int* lengths, float* y) {
  int n = lengths[blockIdx.x];
  COLUMNS y[blockIdx.x * 100 + c] = sinf(x[c]);
}
