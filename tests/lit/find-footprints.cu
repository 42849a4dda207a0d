// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{values="n=1000"},simplify,find-footprints' | filecheck %s

#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)

// CHECK-LABEL: module @a_shifted_copy
// CHECK:       what is written of y has no gaps, and is not read
// CHECK:       adlir.outputs = ["start of read x", "end of read x", "start of written y", "end of written y"]
// CHECK-SAME:  x = {feeds = ["y"], read = 1 : i64, written = 0 : i64
// CHECK:       host.formula "4 * t{{[0-9]*}} + 8"
__global__ void a_shifted_copy(const float* x, float* y, int n) {
  if (I < n) y[I] = x[I + 1];
}

// CHECK-LABEL: module @every_other_element
// CHECK-NOT:   has no gaps
// CHECK:       adlir.outputs = ["start of written y", "end of written y"]
// CHECK-SAME:  overwritten = 0
__global__ void every_other_element(float* y) { y[2 * I] = 1; }

// CHECK-LABEL: module @an_index_from_data
// CHECK:       there are no bounds on what is read of x
// CHECK:       at = {feeds = [],
__global__ void an_index_from_data(const float* x, const int* at, float* y) { y[I] = x[at[I]]; }

// CHECK-LABEL: module @a_sum_keeps_what_was_there
// CHECK-NOT:   ticket
// CHECK:       gain = {feeds = ["total"]}
// CHECK-SAME:  total = {feeds = ["total"], read = 1 : i64, written = 1 : i64, overwritten = 0
// CHECK-NOT:   ticket
// CHECK:       func.return
__global__ void a_sum_keeps_what_was_there(float gain, float* total) { atomicAdd(total, gain); }

// CHECK-LABEL: module @a_place_in_a_queue
// CHECK:       ticket = [{{.*}}find-footprints.cu", [[# @LINE + 1]] : i64
__global__ void a_place_in_a_queue(int* count, float* y) { y[atomicAdd(count, 1)] = 1; }
