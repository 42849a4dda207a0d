// Periodic borders, planes with indices of their own, and loops that add to the same elements.
// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=64 grid=1 values="n=64"},simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,atomic-to-plain' | filecheck %s

#define ROW int t = threadIdx.x; if (t >= n) return;

// CHECK-LABEL: module @periodic_planes
// CHECK-NOT: ad.accumulate
// CHECK:     host.alloc "gradient of x"
__global__ void periodic_planes(const float* x, float* y, int n) {
  ROW
  y[t] = x[t == 0 ? n - 1 : t - 1] * x[n + t] * x[2 * n + (t + 1 < n ? t + 1 : 0)];
}

// CHECK-LABEL: module @alternating_planes
// CHECK-NOT: ad.accumulate
// CHECK:     host.alloc "gradient of x"
__global__ void alternating_planes(const float* x, float* y, int n) {
  ROW
  int left = t == 0 ? n - 1 : t - 1;
  y[t] = x[t] * x[n + left] * x[2 * n + t] * x[3 * n + left];
}

// CHECK-LABEL: module @alternating_planes_that_share_an_element
// CHECK: ad.accumulate
__global__ void alternating_planes_that_share_an_element(const float* x, float* y, int n) {
  ROW
  int left = t == 0 ? n - 1 : t - 1;
  y[t] = x[t] * x[n + left] * x[2 * n - 1 + t] * x[3 * n + left];
}

// CHECK-LABEL: module @wraps_to_the_wrong_place
// CHECK: ad.accumulate
__global__ void wraps_to_the_wrong_place(const float* x, float* y, int n) {
  ROW
  y[t] = x[t == 0 ? n - 2 : t - 1];
}

// CHECK-LABEL: module @two_rotations_of_one_plane
// CHECK: ad.accumulate
__global__ void two_rotations_of_one_plane(const float* x, float* y, int n) {
  ROW
  y[t] = x[t == 0 ? n - 1 : t - 1] * x[t];
}

// CHECK-LABEL: module @two_loops_over_a_row
// CHECK-SAME: along with another loop's
// CHECK:      mem.store
// CHECK-NOT:  mem.store
// CHECK:      gpu.return
__global__ void two_loops_over_a_row(const float* x, float* y, int n) {
  float sum = 0;
  for (int k = 0; k < n; k++) sum += x[threadIdx.x * n + k];
  for (int k = 0; k < n; k++) y[threadIdx.x * n + k] = x[threadIdx.x * n + k] * sum;
}

// CHECK-LABEL: module @loops_of_different_lengths
// CHECK-NOT: along with
// CHECK:     gpu.return
__global__ void loops_of_different_lengths(const float* x, float* y, int n) {
  float sum = 0;
  for (int k = 0; k < n - 1; k++) sum += x[threadIdx.x * n + k];
  for (int k = 0; k < n; k++) y[threadIdx.x * n + k] = x[threadIdx.x * n + k] * sum;
}

// CHECK-LABEL: module @shared_memory_changes_hands_at_a_barrier
// CHECK-NOT: {{mem.clear|ad.accumulate|ad.take}}
// CHECK:     gpu.return
__global__ void shared_memory_changes_hands_at_a_barrier(const float* x, float* y, int n) {
  __shared__ float s[64];
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = s[63 - threadIdx.x];
}

// CHECK-LABEL: module @two_readers_between_the_same_barriers
// CHECK:     mem.clear
// CHECK:     ad.accumulate
// CHECK:     gpu.return
__global__ void two_readers_between_the_same_barriers(const float* x, float* y, int n) {
  __shared__ float s[64];
  s[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = s[63 - threadIdx.x] + s[threadIdx.x];
}
