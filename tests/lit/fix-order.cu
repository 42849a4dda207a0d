// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize,simplify,reverse-diff{wrt=x of=y},to-be-recorded,atomic-to-plain,lower-tape,fix-order' | filecheck %s

// CHECK-LABEL: module @plain_is_left_alone
// CHECK-NOT:   {{mem.atomic|gpu.barrier|_round}}
// CHECK:       gpu.launch_func
// CHECK-NOT:   gpu.launch_func
__global__ void plain_is_left_alone(const float* x, float* y) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  y[i] = x[i] * x[i];
}

// The kernel that rounds the sums stores every element, so the gradient needs no fill.
// CHECK-LABEL: module @scatter_is_summed_in_integers
// CHECK-NOT:   {{ad.accumulate|gpu.barrier}}
// CHECK:       mem.atomic "add" {{.*}} : i64 -> i64
// CHECK-NOT:   {{ad.accumulate|gpu.barrier}}
// CHECK:       host.alloc "gradient of x"
// CHECK-NEXT:  host.formula
// CHECK:       @kernels::@scatter_is_summed_in_integers_grad,
// CHECK-NEXT:  @kernels::@scatter_is_summed_in_integers_grad_round
__global__ void scatter_is_summed_in_integers(const float* x, const int* at, float* y) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  y[i] = x[at[i]];
}

// CHECK-LABEL: module @shared_scatter_takes_turns
// CHECK:       mem.alloca "shared" "turns"
// CHECK:       scf.while
// CHECK:       mem.atomic "max"
// CHECK:       gpu.barrier
// CHECK:       mem.compare_swap
// CHECK:       ad.accumulate
// CHECK:       simt.barrier_count
// CHECK-NOT:   mem.compare_swap
// CHECK:       ad.take
__global__ void shared_scatter_takes_turns(const float* x, const int* at, float* y) {
  __shared__ float s[256];
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  s[threadIdx.x] = x[i];
  __syncthreads();
  y[i] = s[at[i]];
}

// CHECK-LABEL: module @additions_wait_together
// CHECK:       scf.while
// CHECK-COUNT-2: mem.compare_swap
// CHECK-COUNT-2: ad.accumulate
// CHECK-NOT:   scf.while
// CHECK:       ad.take
__global__ void additions_wait_together(const float* x, const int2* at, float* y) {
  __shared__ float s[256];
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  s[threadIdx.x] = x[i];
  __syncthreads();
  y[i] = s[at[i].x] * (at[i].y < 0 ? 1 : s[at[i].y]);
}

// No two threads meet in either addition, so a barrier between the two is enough.
// CHECK-LABEL: module @shifted_additions_get_a_barrier
// CHECK-NOT:   "turns"
// CHECK:       ad.accumulate
// CHECK-NOT:   ad.accumulate
// CHECK:       gpu.barrier
// CHECK:       ad.accumulate
// CHECK-NOT:   mem.compare_swap
__global__ void shifted_additions_get_a_barrier(const float* x, float* y) {
  __shared__ float s[256];
  int t = threadIdx.x, i = t + blockIdx.x * blockDim.x;
  s[t] = x[i];
  __syncthreads();
  if (t < 255) y[i] = s[t] * s[t + 1];
}

// The rehearsal keeps only what the addresses need.
// CHECK-LABEL: module @scattered_stores_get_owners
// CHECK:       %[[MINE:.*]] = arith.cmpi eq
// CHECK-NEXT:  scf.if %[[MINE]]
// CHECK-NEXT:  ad.take
// CHECK:       math.cos
// CHECK-NOT:   {{ad.take|math.cos|gpu.barrier}}
// CHECK:       mem.atomic "umax"
// CHECK-NOT:   {{ad.take|math.cos|gpu.barrier}}
// CHECK:       @kernels::@scattered_stores_get_owners_grad_owners
// CHECK-NEXT:  @kernels::@scattered_stores_get_owners_grad,
__global__ void scattered_stores_get_owners(const float* x, const int* at, float* y) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  y[at[i]] = sinf(x[i]);
}

// CHECK-LABEL: module @tickets_run_one_block_at_a_time
// CHECK:       blocks run one by one
// CHECK:       simt.blocks
// CHECK:       mem.load %next volatile
// CHECK:       gpu.barrier
// CHECK:       mem.atomic "add"
// CHECK-NOT:   _owners
__global__ void tickets_run_one_block_at_a_time(const float* x, int* next, float* y) {
  y[atomicAdd(next, 1)] = x[threadIdx.x + blockIdx.x * blockDim.x];
}

// CHECK-LABEL: module @counts_commute
// CHECK-NOT:   {{simt.blocks|"turns"}}
// CHECK:       mem.atomic "add" {{.*}} : i32 -> i32
// CHECK-NOT:   mem.compare_swap
__global__ void counts_commute(const float* x, float* y) {
  __shared__ int count;
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  if (x[i] > 0) atomicAdd(&count, 1);
  __syncthreads();
  y[i] = x[i] * count;
}
