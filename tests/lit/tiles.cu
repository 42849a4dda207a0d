// What to-be-recorded and reduce-atomics do with a shared tile that a loop fills and reads.
// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=32 grid=1},simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,reduce-atomics' | filecheck %s

#define SWEEP(fill, term)                          \
  __shared__ float tile[32];                       \
  int t = threadIdx.x;                             \
  float mine = x[t], sum = 0;                      \
  for (int base = 0; base < n; base += 32) {       \
    fill;                                          \
    __syncthreads();                               \
    for (int k = 0; k < 32; k++) term;             \
    __syncthreads();                               \
  }                                                \
  y[t] = sum;

// CHECK-LABEL: module @filled_alike_each_time
// CHECK-SAME: tile is filled again
// CHECK-SAME: tile is gathered
// CHECK-NOT:  ad.save
// CHECK:      gpu.return
__global__ void filled_alike_each_time(const float* x, float* y, int n) {
  SWEEP(tile[t] = x[base + t], sum += tile[k] * mine)
}

// The last pass may read what an earlier one left.
// CHECK-LABEL: module @filled_in_part
// CHECK-NOT: filled again
// CHECK:     ad.save
__global__ void filled_in_part(const float* x, float* y, int n) {
  SWEEP(if (base + t < n) tile[t] = x[base + t], sum += tile[k] * mine)
}

// CHECK-LABEL: module @filled_from_itself
// CHECK-NOT: filled again
// CHECK:     ad.save
__global__ void filled_from_itself(const float* x, float* y, int n) {
  SWEEP(tile[t] = base ? tile[t] + x[base + t] : 0, sum += tile[k] * mine)
}

// One iteration's adjoint comes from the next one's, so no other thread can compute it alone.
// CHECK-LABEL: module @a_recurrence_over_the_tile
// CHECK-NOT: is gathered
// CHECK:     gpu.return
__global__ void a_recurrence_over_the_tile(const float* x, float* y, int n) {
  SWEEP(tile[t] = x[base + t], sum = sum * mine + tile[k])
}

// CHECK-LABEL: module @each_thread_has_its_own_element
// CHECK-NOT: is gathered
// CHECK:     gpu.return
__global__ void each_thread_has_its_own_element(const float* x, float* y, int n) {
  SWEEP(tile[t] = x[base + t], sum += tile[(k + t) % 32] * mine)
}

// The next tile is loaded after the first barrier, and the loop needs only one more.
// CHECK-LABEL: module @loaded_ahead
// CHECK:      scf.for {{.*}} iter_args({{.*}}, %[[AHEAD:[0-9]+]] =
// CHECK-NOT:  gpu.barrier
// CHECK:      mem.store %[[AHEAD]]
// CHECK:      gpu.barrier
// CHECK:      mem.load
// CHECK:      gpu.barrier
// CHECK-NOT:  gpu.barrier
// CHECK:      ad.reverse = 1
__global__ void loaded_ahead(const float* x, float* y, int n) {
  SWEEP(tile[t] = x[base + t], sum += tile[k] * mine)
}

// CHECK-LABEL: module @filled_in_either_arm
// CHECK-SAME: tile is filled again
// CHECK-NOT:  ad.save
// CHECK:      gpu.return
__global__ void filled_in_either_arm(const float* x, float* y, int n) {
  SWEEP(if (base + t < n) tile[t] = x[base + t]; else tile[t] = 0, sum += tile[k] * mine)
}

// CHECK-LABEL: module @the_arms_fill_different_elements
// CHECK-NOT: filled again
// CHECK:     ad.save
__global__ void the_arms_fill_different_elements(const float* x, float* y, int n) {
  SWEEP(if (base < n / 2) tile[t] = x[base + t]; else tile[t / 2] = 0, sum += tile[k] * mine)
}

// CHECK-LABEL: module @filled_by_a_loop
// CHECK-SAME: tile is filled again
// CHECK-NOT:  ad.save
// CHECK:      gpu.return
__global__ void filled_by_a_loop(const float* x, float* y, int n) {
  SWEEP(for (int e = t; e < 32; e += blockDim.x) tile[e] = x[base + e], sum += tile[k] * mine)
}

// CHECK-LABEL: module @filled_by_a_loop_that_gets_shorter
// CHECK-NOT: filled again
// CHECK:     ad.save
__global__ void filled_by_a_loop_that_gets_shorter(const float* x, float* y, int n) {
  SWEEP(for (int e = t; e < min(32, n - base); e += 32) tile[e] = x[e], sum += tile[k] * mine)
}

// CHECK-LABEL: module @read_as_far_as_it_is_filled
// CHECK-SAME: tile is filled again
// CHECK-NOT:  ad.save
// CHECK:      gpu.return
__global__ void read_as_far_as_it_is_filled(const float* x, float* y, int n) {
  SWEEP(if (base + t < n) tile[t] = x[base + t], if (base + k < n) sum += tile[k] * mine)
}

// CHECK-LABEL: module @read_one_further
// CHECK-NOT: filled again
// CHECK:     ad.save
__global__ void read_one_further(const float* x, float* y, int n) {
  SWEEP(if (base + t < n) tile[t] = x[base + t], if (base + k <= n) sum += tile[k] * mine)
}
