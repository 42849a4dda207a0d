// The same kernel is private or not by its launch, and what a proof used is checked at each call.
// RUN: adlir import %s --entry k | adlir-opt -p simplify -o %t.mlir
// RUN: adlir-opt %t.mlir -p 'specialize{block=64 grid=1},reverse-diff,to-be-recorded,atomic-to-plain' | filecheck %s --check-prefix ONE
// RUN: adlir-opt %t.mlir -p 'specialize{block=64,2 grid=1},reverse-diff,to-be-recorded,atomic-to-plain' | filecheck %s --check-prefix ROWS
// RUN: adlir-opt %t.mlir -p 'specialize{block=64 grid=1 values="stride=0"},reverse-diff,to-be-recorded,atomic-to-plain' | filecheck %s --check-prefix ZERO

// ONE-NOT: {{ad\.(accumulate|take)}}
// ONE:     func.func
// ONE-DAG: host.formula "{{.*}}gridDim_x
// ONE-DAG: host.formula "{{.*}}stride

// ROWS: x stays atomic: threads that differ in threadIdx.y
// ROWS: ad.accumulate

// ZERO: x stays atomic
// ZERO: ad.accumulate
__global__ void k(const float* x, float* y, int stride) {
  int i = threadIdx.x;
  y[i] = x[i * stride];
}
