// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=32,8 grid=4,16 values="n=128"},simplify,activity-analysis{wrt=a of=c},reverse-diff,to-be-recorded,atomic-to-plain,regrid' | filecheck %s

#define PRODUCT(count, step, result)                                                 \
  int j = blockIdx.x * blockDim.x + threadIdx.x, i = blockIdx.y * 8 + threadIdx.y;   \
  if (i >= n || j >= n) return;                                                      \
  float sum = 0;                                                                     \
  for (int k = 0; k < count; k++) step;                                              \
  c[i * n + j] = result;

// CHECK-LABEL: module @a_product
// CHECK-SAME: a kernel of its own
// CHECK-NOT:  ad.accumulate
// CHECK:      gpu.return
// CHECK:      scf.for
// CHECK:      simt.shuffle
// CHECK:      ad.accumulate
// CHECK-NOT:  "stage"
// CHECK:      func.return
__global__ void a_product(const float* a, const float* b, float* c, int n) {
  PRODUCT(n, sum += a[i * n + k] * b[k * n + j], sum)
}

// CHECK-LABEL: module @an_activation_is_staged
// CHECK-SAME: a kernel of its own
// CHECK:      mem.store
// CHECK:      gpu.return
// CHECK:      ad.accumulate
// CHECK:      host.alloc "stage"
__global__ void an_activation_is_staged(const float* a, const float* b, float* c, int n) {
  PRODUCT(n, sum += a[i * n + k] * b[k * n + j], tanhf(sum))
}

// CHECK-LABEL: module @a_recurrence
// CHECK-NOT: a kernel of its own
// CHECK:     gpu.return
__global__ void a_recurrence(const float* a, const float* b, float* c, int n) {
  PRODUCT(n, sum = sum * b[j] + a[i * n + k], sum)
}

// CHECK-LABEL: module @an_address_from_data
// CHECK-NOT: a kernel of its own
// CHECK:     gpu.return
__global__ void an_address_from_data(const float* a, const int* at, float* c, int n) {
  PRODUCT(n, sum += a[at[k]] * j, sum)
}

// CHECK-LABEL: module @a_triangle
// CHECK-NOT: a kernel of its own
// CHECK:     gpu.return
__global__ void a_triangle(const float* a, const float* b, float* c, int n) {
  PRODUCT(j, sum += a[i * n + k] * b[k * n + j], sum)
}
