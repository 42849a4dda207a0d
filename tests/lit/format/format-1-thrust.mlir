// Text written from Inputs/norm.cu: a host function with a library's kernels, one of them fused, and
// a vector for a result. Every later release must open it, so it is never regenerated.

// RUN: adlir-opt %S/Inputs/format-1-thrust.mlir -p 'share-regions,specialize{block=1},simplify,scalarize,reverse-diff{wrt=x of=return}' | filecheck %s

// CHECK: rt.launch
// CHECK: rt.reverse_launch
// CHECK: element_kernel
