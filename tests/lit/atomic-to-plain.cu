// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=64 grid=4},simplify,reverse-diff{wrt=x of=y},to-be-recorded,atomic-to-plain' | filecheck %s

#define I (blockIdx.x * blockDim.x + threadIdx.x)

// CHECK-LABEL: module @own_element
// CHECK-NOT: {{ad\.(accumulate|take)}}
// CHECK:     func.func
// CHECK-NOT: {{host\.(zeros|clone)}}
// CHECK:     host.alloc "gradient of x"
// CHECK-NOT: {{host\.(zeros|clone)}}
// CHECK:     gpu.launch_func
__global__ void own_element(const float* x, float* y, int n) {
  int i = I;
  if (i < n) y[i] = x[i];
}

// CHECK-LABEL: module @grid_stride_loop
// CHECK-NOT: {{ad\.(accumulate|take)}}
// CHECK:     gpu.return
__global__ void grid_stride_loop(const float* x, float* y, int n) {
  for (int i = I; i < n; i += gridDim.x * blockDim.x) y[i] = x[i];
}

// CHECK-LABEL: module @gaps_keep_the_fill
// CHECK-NOT: ad.accumulate
// CHECK:     host.zeros "gradient of x"
__global__ void gaps_keep_the_fill(const float* x, float* y, const int* wanted) {
  if (wanted[I]) y[I] = x[I];
}

// CHECK-LABEL: module @a_repeated_access_adds
// CHECK:     gradient of x is a plain add
// CHECK-NOT: ad.accumulate
// CHECK:     host.zeros "gradient of x"
__global__ void a_repeated_access_adds(volatile float* x, float* y, int n) {
  for (int k = 0; k < n; k++) y[I * n + k] = x[I];
}

// CHECK-LABEL: module @blocks_share
// CHECK: x stays atomic: threads that differ in blockIdx.x
// CHECK: ad.accumulate
__global__ void blocks_share(const float* x, float* y) { y[I] = x[threadIdx.x]; }

// CHECK-LABEL: module @threads_share
// CHECK: x stays atomic: threads that differ in threadIdx.x
// CHECK: ad.accumulate
__global__ void threads_share(const float* x, float* y) { y[I] = x[blockIdx.x]; }

// CHECK-LABEL: module @pairs_share
// CHECK: x stays atomic
// CHECK: ad.accumulate
__global__ void pairs_share(const float* x, float* y) { y[I] = x[I / 2]; }

// CHECK-LABEL: module @writers_share
// CHECK: y stays atomic
// CHECK: ad.take
__global__ void writers_share(const float* x, float* y) { y[I % 7] = x[I]; }

// CHECK-LABEL: module @interleaved_neighbours
// CHECK-NOT: ad.accumulate
// CHECK:     gpu.return
__global__ void interleaved_neighbours(const float* x, float* y) { y[I] = x[2 * I] * x[2 * I + 1]; }

// CHECK-LABEL: module @overlapping_neighbours
// CHECK: x stays atomic: the elements of different threads overlap
// CHECK-COUNT-2: ad.accumulate
__global__ void overlapping_neighbours(const float* x, float* y) { y[I] = x[2 * I] * x[2 * I + 2]; }

// CHECK-LABEL: module @rows_shorter_than_a_block
// CHECK: x stays atomic
// CHECK: ad.accumulate
__global__ void rows_shorter_than_a_block(const float* x, float* y) {
  y[I] = x[63 * blockIdx.x + threadIdx.x];
}

// CHECK-LABEL: module @different_forms
// CHECK: x stays atomic: it is accessed through indices of different forms
// CHECK-COUNT-2: ad.accumulate
__global__ void different_forms(const float* x, float* y) { y[I] = x[I] * x[2 * I]; }

// CHECK-LABEL: module @index_from_data
// CHECK: x stays atomic: the address depends on data
// CHECK: ad.accumulate
__global__ void index_from_data(const float* x, float* y, const int* index) { y[I] = x[index[I]]; }

// CHECK-LABEL: module @index_wraps
// CHECK: x stays atomic: the index arithmetic may wrap around
// CHECK: ad.accumulate
__global__ void index_wraps(const float* x, float* y) { y[I] = x[I * 0x2000000u]; }

// CHECK-LABEL: module @pointer_from_memory
// CHECK: x stays atomic: the pointer is chosen at run time
// CHECK: ad.accumulate
__global__ void pointer_from_memory(const float* x, float* y, int k) {
  const float* rows[] = {x, x + 1};
  y[I] = rows[(k + I) & 1][I];
}

// CHECK-LABEL: module @shared_memory_is_per_block
// CHECK-NOT: {{ad\.(accumulate|take)}}
// CHECK:     gpu.return
__global__ void shared_memory_is_per_block(const float* x, float* y) {
  __shared__ float s[64];
  s[threadIdx.x] = x[I];
  __syncthreads();
  y[I] = s[threadIdx.x];
}

// CHECK-LABEL: module @shared_memory_broadcast
// CHECK: gradient of s stays atomic
// CHECK: ad.accumulate
__global__ void shared_memory_broadcast(const float* x, float* y) {
  __shared__ float s[64];
  s[threadIdx.x] = x[I];
  __syncthreads();
  y[I] = s[0];
}
