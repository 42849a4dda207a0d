// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=64 grid=8},simplify,coarsen' | filecheck %s
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=66 grid=8},simplify,coarsen' | filecheck %s --check-prefix ODD

// ODD:     the block's width is no known multiple of 4
// ODD-NOT: simt.blocks
// ODD:     module @index_wraps

#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)

// The alignment is tested at run time, and a ragged end or a misaligned view goes one by one.
// CHECK-LABEL: module @four_floats
// CHECK:     each thread handles 4 elements
// CHECK:     simt.blocks
// CHECK-COUNT-2: mem.address
// CHECK:     mem.load {{.*}} align 16
// CHECK-COUNT-4: math.sin
// CHECK:     mem.store {{.*}} align 16
// CHECK:     } else {
// CHECK:     scf.for
// CHECK-NOT: align 16
// CHECK:     math.sin
// CHECK-NOT: align 16
// CHECK:     gpu.return
__global__ void four_floats(const float* x, float* y, int n) {
  if (I < n) y[I] = sinf(x[I]);
}

// CHECK-LABEL: module @two_doubles
// CHECK: each thread handles 2 elements
// CHECK: mem.load {{.*}} align 16
__global__ void two_doubles(const double* x, double* y) { y[I] = x[I]; }

// CHECK-LABEL: module @shifted_by_a_vector
// CHECK: mem.load {{.*}} align 16
__global__ void shifted_by_a_vector(const float* x, float* y) { y[I] = x[I + 4]; }

// CHECK-LABEL: module @shifted_by_one
// CHECK:     shifted off alignment
// CHECK-NOT: simt.blocks
__global__ void shifted_by_one(const float* x, float* y) { y[I] = x[I + 1]; }

// CHECK-LABEL: module @barrier
// CHECK:     its threads work together
// CHECK-NOT: simt.blocks
__global__ void barrier(float* x, float* y) {
  x[I] = 1;
  __syncthreads();
  y[I] = x[0];
}

// CHECK-LABEL: module @shuffle
// CHECK:     its threads work together
// CHECK-NOT: simt.blocks
__global__ void shuffle(const float* x, float* y) { y[I] = __shfl_xor_sync(~0u, x[I], 1); }

// CHECK-LABEL: module @fence
// CHECK:     its threads work together
// CHECK-NOT: simt.blocks
__global__ void fence(const float* x, float* y) {
  y[I] = x[I];
  __threadfence();
}

// CHECK-LABEL: module @loop
// CHECK:     each thread has enough to do
// CHECK-NOT: simt.blocks
__global__ void loop(float* y, int n) {
  for (int k = 0; k < n; k++) y[I] = sinf(y[I]);
}

// CHECK-LABEL: module @strided
// CHECK:     do not make plain accesses to neighbouring elements
// CHECK-NOT: simt.blocks
__global__ void strided(const float* x, float* y) { y[I] = x[2 * I]; }

// CHECK-LABEL: module @atomic
// CHECK:     do not make plain accesses to neighbouring elements
// CHECK-NOT: simt.blocks
__global__ void atomic(const float* x, float* y) { atomicAdd(y + I, x[I]); }

// CHECK-LABEL: module @gathered
// CHECK:     not linear in the thread's index
// CHECK-NOT: simt.blocks
__global__ void gathered(const float* x, float* y, const int* index) { y[I] = x[index[I]]; }

// CHECK-LABEL: module @local_array
// CHECK:     it keeps arrays or pointers of its own
// CHECK-NOT: simt.blocks
__global__ void local_array(const float* x, float* y, int k) {
  float own[2] = {x[I], 1};
  y[I] = own[k];
}

// CHECK-LABEL: module @volatile_access
// CHECK:     not vectorised
// CHECK-NOT: simt.blocks
__global__ void volatile_access(const float* x, volatile float* y) { y[I] = x[I]; }

// CHECK-LABEL: module @branch_on_data
// CHECK:     a branch that is no bounds test
// CHECK-NOT: simt.blocks
__global__ void branch_on_data(const float* x, float* y) {
  if (x[I] > 0) y[I] = 1;
}

// CHECK-LABEL: module @accesses_in_both_arms
// CHECK:     a branch that is no bounds test
// CHECK-NOT: simt.blocks
__global__ void accesses_in_both_arms(float* x, float* y, int n) {
  if (I < n) x[I] = 1;
  else y[I] = 2;
}

// CHECK-LABEL: module @one_address
// CHECK:     no access moves with threadIdx.x
// CHECK-NOT: simt.blocks
__global__ void one_address(float* y) { atomicAdd(y, 1); }

// CHECK-LABEL: module @index_wraps
// CHECK:     the index arithmetic may wrap around
// CHECK-NOT: simt.blocks
// CHECK:     func.return
__global__ void index_wraps(float* y) { y[blockIdx.x * 0x40000000u + threadIdx.x] = 1; }
