// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=64},emit-nvvm' -t llvm | filecheck %s

// CHECK-LABEL: define ptx_kernel void @{{.*}}threads_alone
// CHECK-SAME: noalias readonly %{{[^,]*}}, ptr addrspace(1) noalias %
// CHECK-SAME: "nvvm.maxntid"="64,1,1"
// CHECK-DAG:  call i32 @llvm.nvvm.read.ptx.sreg.tid.x
// CHECK-DAG:  call float @__nv_sinf
__global__ void threads_alone(const float* x, float* y) { y[threadIdx.x] = sinf(*x); }

// With `noalias`, LLVM would carry the stored value across the barrier.
// CHECK-LABEL: define ptx_kernel void @{{.*}}threads_together
// CHECK-NOT: noalias
// CHECK:     call void @llvm.nvvm.barrier
__global__ void threads_together(float* y) {
  y[threadIdx.x] = 1;
  __syncthreads();
  y[threadIdx.x + 64] = y[0];
}

// CHECK-LABEL: define ptx_kernel void @{{.*}}atomics_have_the_scope_of_their_memory
// CHECK: atomicrmw fadd {{.*}} syncscope("block")
// CHECK: atomicrmw fadd {{.*}} syncscope("device")
__global__ void atomics_have_the_scope_of_their_memory(float* y) {
  __shared__ float s;
  atomicAdd(y, atomicAdd(&s, 1));
}

// CHECK-LABEL: define ptx_kernel void @{{.*}}a_double_takes_two_shuffles
// CHECK-COUNT-2: call i32 @llvm.nvvm.shfl.sync.bfly.i32
// CHECK-NOT: call i32 @llvm.nvvm.shfl
// CHECK:     ret void
__global__ void a_double_takes_two_shuffles(double* y) { *y = __shfl_xor_sync(~0u, *y, 1); }

// CHECK-NOT: internal addrspace(3) global [65536
// CHECK:     @dynamic = external addrspace(3)
// CHECK-NOT: internal addrspace(3) global
// CHECK:     ret void
__global__ void too_much_static_memory_becomes_dynamic(float* y) {
  __shared__ float s[16384];
  s[threadIdx.x] = 1;
  __syncthreads();
  *y = s[1];
}
