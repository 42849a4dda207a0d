// Text that release 0.1 wrote from Inputs/decay.cu. Every later release must open it, so these
// inputs are never regenerated: a new format gets new files.

// RUN: adlir grad %S/Inputs/format-1-kernel.mlir --entry decay --wrt x,rate --of y --block 64 --emit ptx | filecheck %s
// RUN: adlir-opt %S/Inputs/format-1-gradient.mlir -p emit-nvvm -t llvm | filecheck %s --check-prefix GRADIENT
// RUN: adlir-opt %S/Inputs/format-1-kernel.mlir --print-debuginfo | filecheck %s --check-prefix PLACE
// RUN: not adlir-opt %s 2>&1 | filecheck %s --check-prefix LATER

// CHECK: .entry {{.*}}decay_grad
// CHECK: shfl.sync.bfly

// GRADIENT: define ptx_kernel void @{{.*}}decay_grad
// GRADIENT: @__nv_{{(sin)?}}cosf

// PLACE: math.sin {{.*}} loc("decay.cu":5:35)

// LATER: written by a later version of adlir
builtin.module attributes {adlir.format = 1000 : i64} {
}
