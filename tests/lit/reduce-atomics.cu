// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=64 grid=4 values="x=1024","y=1024","seed of y=1024"},simplify,reverse-diff{wrt=x of=y},to-be-recorded,reduce-atomics' | filecheck %s
// Less than a warp has no full mask to shuffle with, and a million threads crowd a small buffer.
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=16 grid=65536 values="x=16","y=4194304","seed of y=4194304"},simplify,reverse-diff{wrt=x of=y},to-be-recorded,reduce-atomics' | filecheck %s --check-prefix CROWD

#define I (blockIdx.x * blockDim.x + threadIdx.x)

// CHECK-LABEL: module @one_address_for_the_grid
// CHECK: one atomic a block
// CHECK: simt.blocks
// CHECK: simt.end
// CHECK: simt.shuffle
// CHECK: gpu.barrier
// CHECK: ad.accumulate {{.*}}, %d_x
// CROWD-LABEL: module @one_address_for_the_grid
// CROWD-NOT: f64
// CROWD:     func.return
__global__ void one_address_for_the_grid(const float* x, float* y) { y[I] = *x; }

// CHECK-LABEL: module @one_address_for_the_block
// CHECK:     summed over the warp
// CHECK-NOT: {{simt\.(blocks|active_mask)}}
// CHECK:     simt.shuffle "xor"
// CHECK:     ad.accumulate
// CROWD-LABEL: module @one_address_for_the_block
// CROWD-NOT: simt.shuffle
// CROWD:     gpu.return
__global__ void one_address_for_the_block(const float* x, float* y) { y[I] = x[blockIdx.x]; }

// CHECK-LABEL: module @some_lanes_may_be_absent
// CHECK: simt.active_mask
// CHECK: simt.shuffle "xor"
// CHECK: ad.accumulate
// CHECK: } else {
// CHECK: ad.accumulate
// CROWD-LABEL: module @some_lanes_may_be_absent
__global__ void some_lanes_may_be_absent(const float* x, float* y, int n) {
  if (I < n) y[I] = x[blockIdx.x];
}

// CHECK-LABEL: module @lanes_may_disagree
// CHECK: mem.address
// CHECK: simt.ballot
// CHECK: simt.shuffle "xor"
// CHECK: ad.accumulate
// CHECK: } else {
// CHECK: ad.accumulate
__global__ void lanes_may_disagree(const float* x, float* y, int columns) { y[I] = x[I / columns]; }

// CHECK-LABEL: module @the_same_addresses_in_each_block
// CHECK-SAME: summed in registers over many blocks
// CHECK:      simt.blocks
// CHECK:      simt.end
// CHECK:      ad.accumulate {{.*}} : f32
// CROWD-LABEL: module @the_same_addresses_in_each_block
// CROWD-NOT: over many blocks
// CROWD:     gpu.return
__global__ void the_same_addresses_in_each_block(const float* x, float* y) { y[I] = x[threadIdx.x]; }

// CHECK-LABEL: module @an_address_for_each_lane
// CHECK-NOT: {{simt\.|f64}}
// CHECK:     ad.accumulate {{.*}} : f32
// CHECK-NOT: simt.
// CHECK:     gpu.return
// CROWD-LABEL: module @an_address_for_each_lane
// CROWD: ad.accumulate {{.*}} : f64
// CROWD: arith.truncf
// CROWD-COUNT-2: gpu.launch_func
__global__ void an_address_for_each_lane(const float* x, float* y) { y[I] = x[I % 3]; }

// CHECK-LABEL: module @doubles_are_wide_enough
// CROWD-LABEL: module @doubles_are_wide_enough
// CROWD-NOT: arith.truncf
// CROWD:     func.return
__global__ void doubles_are_wide_enough(const double* x, double* y) { y[I] = x[threadIdx.x % 4]; }

// CHECK-LABEL: module @the_kernel_also_takes
// CHECK-NOT: simt.blocks
// CHECK:     ad.take
// CROWD-LABEL: module @the_kernel_also_takes
// CROWD-NOT: f64
// CROWD:     func.return
__global__ void the_kernel_also_takes(float* x, float* y) {
  x[1 + I] = sinf(*x);
  __syncthreads();
  y[I] = x[1 + (I ^ 1)];
}

// The load is volatile, or it would have left the loop already.
// CHECK-LABEL: module @the_loop_keeps_its_address
// CHECK: gradient of x is summed in a register
// CHECK: %[[SUM:.*]] = mem.alloca "local" "sum"
// CHECK: ad.accumulate {{.*}}, %[[SUM]] :
// CHECK: ad.reverse
// CHECK: mem.load %[[SUM]] :
// CHECK: ad.accumulate
// CROWD-LABEL: module @the_loop_keeps_its_address
__global__ void the_loop_keeps_its_address(volatile float* x, float* y, int n) {
  for (int k = 0; k < n; k++) y[I * n + k] = x[I];
}

// CHECK-LABEL: module @the_loop_moves_on
// CHECK-NOT: mem.alloca
// CHECK:     ad.accumulate
__global__ void the_loop_moves_on(const float* x, float* y, int n) {
  for (int k = 0; k < n; k++) y[I * n + k] = x[I + k];
}

// CHECK-LABEL: module @the_loop_reads_the_sum
// CHECK-NOT: summed in a register
// CHECK:     ad.accumulate
__global__ void the_loop_reads_the_sum(float* x, float* y, int n) {
  for (int k = 0; k < n; k++) x[I] = sinf(x[I]);
  y[I] = x[I];
}

// CHECK-LABEL: module @another_thread_may_read_after_a_barrier
// CHECK-NOT: summed in a register
// CHECK:     ad.accumulate
__global__ void another_thread_may_read_after_a_barrier(const float* x, float* y, int n) {
  __shared__ float s[64];
  s[threadIdx.x] = x[I];
  for (int k = 0; k < n; k++) {
    __syncthreads();
    y[I * n + k] = s[threadIdx.x ^ 1];
  }
}
