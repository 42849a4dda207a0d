// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize,simplify,activity-analysis{wrt=x,a of=y},reverse-diff,to-be-recorded,atomic-to-plain,fuse-sweeps' | filecheck %s

#define STRIDE for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
#define SEARCH(v) int k = 0; while (edges[k] < v) k++

// CHECK-LABEL: module @an_update_in_place
// CHECK-NOT: ad.tape
// CHECK:     scf.for
// CHECK-NOT: {{scf\.(for|while)|ad\.save}}
// CHECK:     gpu.return
__global__ void an_update_in_place(const float* x, float a, float* y, int n) {
  for (int i = 0; i < n; i++) y[i] += a * *x;
}

// CHECK-LABEL: module @a_search_in_each_iteration
// CHECK-SAME: reverses each iteration at once
// CHECK-NOT:  ad.tape
// CHECK:      scf.for
// CHECK:      scf.while
// CHECK:      ad.accumulate
// CHECK-NOT:  scf.for
// CHECK:      gpu.return
__global__ void a_search_in_each_iteration(const float* x, float a, const float* edges, float* y, int n) {
  STRIDE { SEARCH(i); y[i] = a * x[k]; }
}

// CHECK-LABEL: module @a_recurrence
// CHECK-SAME: carries its Jacobian
// CHECK-NOT:  ad.tape
// CHECK:      scf.for
// CHECK-NOT:  scf.for
// CHECK:      gpu.return
__global__ void a_recurrence(const float* x, float a, float* y, int n) {
  float v = x[threadIdx.x];
  for (int k = 0; k < n; k++) v = a * sinf(v);
  y[threadIdx.x] = v * v;
}

// CHECK-LABEL: module @an_input_in_each_step
// CHECK-SAME: those terms depend on later iterations
// CHECK:      ad.save
__global__ void an_input_in_each_step(const float* x, float a, float* y, int n) {
  float v = a;
  for (int k = 0; k < n; k++) v = sinf(v + x[k]);
  y[threadIdx.x] = v;
}

// CHECK-LABEL: module @the_adjoint_needs_the_whole_sum
// CHECK-SAME: needs what comes after it
// CHECK:      ad.save
__global__ void the_adjoint_needs_the_whole_sum(const float* x, float a, const float* edges, float* y, int n) {
  float sum = a;
  for (int i = 0; i < n; i++) { SEARCH(i); sum += x[k]; }
  y[threadIdx.x] = sinf(sum);
}

// CHECK-LABEL: module @a_barrier
// CHECK-SAME: its threads wait for each other
// CHECK:      ad.save
__global__ void a_barrier(const float* x, float a, float* y, int n) {
  float v = x[threadIdx.x];
  for (int k = 0; k < n; k++) { v = a * sinf(v); __syncthreads(); }
  y[threadIdx.x] = v;
}
