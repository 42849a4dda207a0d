// RUN: adlir import %s --entry k -o %t.mlir
// RUN: adlir-opt %t.mlir -p 'specialize{values="x=4000000"},simplify,reverse-diff{wrt=x of=y},to-be-recorded,atomic-to-plain,lower-tape,fix-order' | filecheck %s --check-prefix LARGE
// RUN: adlir-opt %t.mlir -p 'specialize{values="x=400000"},simplify,reverse-diff{wrt=x of=y},to-be-recorded,atomic-to-plain,reduce-atomics,lower-tape' -o %t.merged.mlir
// RUN: filecheck %s --input-file %t.merged.mlir --check-prefix BEFORE
// RUN: adlir-opt %t.merged.mlir -p fix-order | filecheck %s --check-prefix SMALL

// LARGE:      scaled to each element by a rehearsal
// LARGE:      mem.atomic "add" {{.*}} : i64 -> i64
// LARGE:      mem.atomic "max" {{.*}} : i32 -> i32
// LARGE:      @kernels::@k_grad_exponents
// LARGE:      @kernels::@k_grad,
// LARGE-NEXT: @kernels::@k_grad_round

// Whether a warp merges its terms must follow from the branch, not from the scheduler.
// BEFORE:    simt.active_mask
// SMALL:     summed in integers, exactly
// SMALL-NOT: {{simt.active_mask|_exponents}}
// SMALL:     simt.ballot
// SMALL-NOT: {{simt.active_mask|_exponents}}
__global__ void k(const float* x, float* y, int n) {
  int i = threadIdx.x + blockIdx.x * blockDim.x;
  if (i < n) y[i] = x[blockIdx.x];
}
