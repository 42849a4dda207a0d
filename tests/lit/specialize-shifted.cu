// RUN: adlir import %s --entry k | adlir-opt -p 'specialize{same="a=b" shifted="b=8+4"},simplify' | filecheck %s
// RUN: adlir import %s --entry k | not adlir-opt -p 'specialize{shifted="b"}' 2>&1 | filecheck %s --check-prefix=BAD

// Both accesses go through one buffer. The pointer that is not named stays where it is.
// CHECK: %[[BYTES:.*]] = arith.muli %offset_of_b,
// CHECK: mem.offset %a, %[[BYTES]]
// CHECK: mem.store %{{.*}}, %a :
// BAD: 'b' is not of the form POINTER=STEP+BYTES
__global__ void k(float* a, const float* b) { *a = *b; }
