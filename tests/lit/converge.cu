// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=64},simplify,converge' | filecheck %s

// CHECK-LABEL: module @a_return_before_a_barrier
// CHECK:      scf.if
// CHECK:      mem.store
// CHECK:      {{[}]$}}
// CHECK-NEXT: gpu.barrier
// CHECK:      scf.if
// CHECK:      mem.load
__global__ void a_return_before_a_barrier(float* x, float* y, int n) {
  if (threadIdx.x >= n) return;
  x[threadIdx.x] = 1;
  __syncthreads();
  y[threadIdx.x] = x[0];
}

// CHECK-LABEL: module @a_whole_block_returns
// CHECK:      scf.if
// CHECK:      mem.store
// CHECK-NEXT: gpu.barrier
// CHECK-NOT:  scf.if
// CHECK:      mem.load
__global__ void a_whole_block_returns(float* x, float* y, int n) {
  if (blockIdx.x >= n) return;
  x[threadIdx.x] = 1;
  __syncthreads();
  y[threadIdx.x] = x[0];
}

// CHECK-LABEL: module @threads_leave_a_loop_one_by_one
// CHECK: scf.while
// CHECK: gpu.barrier
// CHECK: simt.barrier_count
// CHECK: scf.condition
__global__ void threads_leave_a_loop_one_by_one(float* x) {
  for (int k = 0; k < threadIdx.x; k++) {
    x[threadIdx.x] += x[k];
    __syncthreads();
  }
}

// CHECK-LABEL: module @threads_leave_a_loop_together
// CHECK-NOT: scf.while
// CHECK:     gpu.barrier
// CHECK-NOT: simt.barrier_count
// CHECK:     gpu.return
__global__ void threads_leave_a_loop_together(float* x, int n) {
  for (int k = 0; k < n; k++) {
    x[threadIdx.x] += x[k];
    __syncthreads();
  }
}

// CHECK-LABEL: module @a_return_before_a_shuffle
// CHECK:     %[[LANES:.*]] = simt.ballot
// CHECK-NOT: simt.trap
// CHECK:     simt.shuffle {{.*}} mask %[[LANES]] :
__global__ void a_return_before_a_shuffle(float* y, int n) {
  if (threadIdx.x < n) y[threadIdx.x] = __shfl_xor_sync(~0u, y[threadIdx.x], 1);
}

// CHECK-LABEL: module @a_whole_warp_returns
// CHECK-NOT: simt.ballot
// CHECK:     simt.shuffle
__global__ void a_whole_warp_returns(float* y, int n) {
  if (threadIdx.x / 32 < n) y[threadIdx.x] = __shfl_xor_sync(~0u, y[threadIdx.x], 1);
}

// CHECK-LABEL: module @both_arms_wait_for_all_lanes
// CHECK: simt.trap "cannot differentiate a warp operation whose lanes are in both arms
__global__ void both_arms_wait_for_all_lanes(float* y, float x) {
  *y = y[threadIdx.x] > 0 ? __shfl_xor_sync(~0u, x, 1) : __shfl_xor_sync(~0u, x, 2);
}

// CHECK-LABEL: module @the_active_mask_is_spelled_out
// CHECK-NOT: simt.active_mask
// CHECK:     %[[LANES:.*]] = simt.ballot
// CHECK-NOT: simt.active_mask
// CHECK:     mem.store %[[LANES]], %y
__global__ void the_active_mask_is_spelled_out(unsigned* y, int n) {
  if (threadIdx.x < n) *y = __activemask();
}

// CHECK-LABEL: module @lockstep_gets_warp_barriers
// CHECK: mem.load {{.*}} volatile
// CHECK: simt.warp_barrier
// CHECK: mem.store {{.*}} volatile
// CHECK: simt.warp_barrier
__global__ void lockstep_gets_warp_barriers(volatile float* y) { y[threadIdx.x] = y[threadIdx.x + 1]; }

// CHECK-LABEL: module @volatile_input_needs_none
// CHECK-NOT: simt.warp_barrier
// CHECK:     gpu.return
__global__ void volatile_input_needs_none(volatile float* x, float* y) { y[threadIdx.x] = x[threadIdx.x]; }
