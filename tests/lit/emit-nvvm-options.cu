// RUN: adlir import %s --entry k | adlir-opt -p 'specialize,simplify,reverse-diff{wrt=p of=y},lower-tape' > %t.mlir
// RUN: adlir-opt %t.mlir -p 'emit-nvvm{capability=90 registers=96}' | filecheck %s --check-prefix NEW
// RUN: adlir-opt %t.mlir -p 'emit-nvvm{capability=80}' | filecheck %s --check-prefix OLD

// NEW:     nvvm.maxnreg
// NEW:     red.relaxed.gpu.global.add.v2.f32
// NEW-NOT: atomicrmw fadd

// OLD-NOT: {{maxnreg|red\.relaxed}}
// OLD-COUNT-2: atomicrmw fadd
__global__ void k(const float2* p, const int* at, float* y) {
  float2 v = p[at[threadIdx.x]];
  y[threadIdx.x] = v.x * v.y;
}
