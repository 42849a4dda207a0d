// RUN: adlir import %s --entry k | adlir-opt -p 'simplify,forward-diff{wrt=x of=y structural=true}' | filecheck %s --check-prefix FORWARD
// RUN: adlir import %s --entry k | adlir-opt -p 'simplify,reverse-diff{wrt=x of=y structural=true},simplify' | filecheck %s --check-prefix REVERSE

// Both operands of the maximum count, the sine has no slope, and a stopped value is no source.
// FORWARD:     %[[A:.*]] = mem.load %t_x
// FORWARD-NOT: {{math\.cos|arith\.select}}
// FORWARD:     %[[SUM:.*]] = arith.addf %[[A]]
// FORWARD-NOT: {{math\.cos|arith\.select|arith\.addf}}
// FORWARD:     mem.store %[[SUM]], %t_y

// REVERSE:         %[[D:.*]] = ad.take
// REVERSE-NOT:     {{math\.cos|arith\.select}}
// REVERSE-COUNT-2: ad.accumulate %[[D]]
// REVERSE-NOT:     ad.accumulate
#include <adlir.h>
__global__ void k(const float* x, float* y) {
  *y = fmaxf(x[0], sinf(x[1])) * adlir::stop_gradient(x[2]);
}
