// Addresses that are read from data: in a small table, and in a large one.
// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=64 grid=65536 values="x=1024","at=16777216","y=16777216","seed of y=16777216"},simplify,reverse-diff{wrt=x of=y},to-be-recorded,reduce-atomics' | filecheck %s --check-prefix SMALL
// RUN: adlir-opt %t.mlir --split-input-file -p 'specialize{block=64 grid=65536 values="x=16777216","at=16777216","y=16777216","seed of y=16777216"},simplify,reverse-diff{wrt=x of=y},to-be-recorded,reduce-atomics' | filecheck %s --check-prefix LARGE

#define I (blockIdx.x * blockDim.x + threadIdx.x)

// SMALL-LABEL: module @a_run
// SMALL:       %[[TABLE:.*]] = mem.dynamic_shared
// SMALL:       mem.clear %[[TABLE]]
// SMALL:       simt.blocks
// LARGE-LABEL: module @a_run
// LARGE-SAME:  runs of 4 elements
// LARGE-NOT:   mem.dynamic_shared
// LARGE:       simt.warp_barrier
__global__ void a_run(const float* x, const int* at, float* y) {
  const float* p = x + at[I];
  y[I] = p[0] * p[1] + p[3] * p[2];
}

// SMALL-LABEL: module @a_run_with_a_gap
// LARGE-LABEL: module @a_run_with_a_gap
// LARGE-NOT:   simt.warp_barrier
// LARGE:       gpu.return
__global__ void a_run_with_a_gap(const float* x, const int* at, float* y) {
  const float* p = x + at[I];
  y[I] = p[0] * p[1] + p[4] * p[2];
}

// SMALL-LABEL: module @the_nodes_of_an_element
// LARGE-LABEL: module @the_nodes_of_an_element
// LARGE-SAME:  merged between neighbouring lanes
// LARGE:       simt.shuffle "up"
__global__ void the_nodes_of_an_element(const float* x, const int2* at, float* y) {
  y[I] = x[at[I].x] * x[at[I].y];
}

// SMALL-LABEL: module @nodes_that_are_found_through_data
// LARGE-LABEL: module @nodes_that_are_found_through_data
// LARGE-NOT:   simt.shuffle
// LARGE:       gpu.return
__global__ void nodes_that_are_found_through_data(const float* x, const int* at, float* y) {
  y[I] = x[at[at[I]]] * x[at[at[I] + 1]];
}
