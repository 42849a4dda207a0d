// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=32,4 grid=2,2 values="w=64","h=8","x=2048","y=2048"},simplify,activity-analysis{wrt=x of=y},reverse-diff,to-be-recorded,atomic-to-plain,scatter-to-gather' | filecheck %s

#define CELL                                       \
  int c = blockIdx.x * blockDim.x + threadIdx.x;   \
  int r = blockIdx.y * blockDim.y + threadIdx.y;   \
  int i = r * w + c;                               \
  if (c >= w || r >= h) return;

// CHECK-LABEL: module @interior_cells
// CHECK-SAME: x is gathered
// CHECK-NOT:  ad.accumulate
// CHECK:      host.alloc "gradient of x"
__global__ void interior_cells(const float* x, float* y, int w, int h) {
  CELL
  y[i] = c == 0 || r == 0 || c == w - 1 || r == h - 1 ? x[i] : x[i] * x[i + 1] + x[i - w];
}

// CHECK-LABEL: module @some_elements_get_nothing
// CHECK-SAME: x is gathered
// CHECK-NOT:  ad.accumulate
// CHECK:      host.zeros "gradient of x"
__global__ void some_elements_get_nothing(const float* x, float* y, int w, int h) {
  CELL
  if (c > 2 && r > 1) y[i] = x[i] * x[i - 1];
}

// The last cell's neighbour is the next row's first, which has an owner already.
// CHECK-LABEL: module @into_the_next_row
// CHECK-SAME: may run into the next row
// CHECK:      ad.accumulate
__global__ void into_the_next_row(const float* x, float* y, int w, int h) {
  CELL
  if (r < h - 1) y[i] = x[i] * x[i + 1];
}

// CHECK-LABEL: module @threads_work_together
// CHECK-SAME: work together
// CHECK:      ad.accumulate
__global__ void threads_work_together(const float* x, float* y, int w, int h) {
  CELL
  y[i] = __shfl_xor_sync(~0u, c ? x[i] * x[i - 1] : 0, 1);
}

// A neighbour's work cannot be repeated once it has overwritten its input.
// CHECK-LABEL: module @reads_what_it_writes
// CHECK-SAME: read memory that the kernel writes
// CHECK:      ad.accumulate
__global__ void reads_what_it_writes(const float* x, float* y, float* s, int w, int h) {
  CELL
  s[i] = 2;
  if (c) y[i] = x[i] * x[i - 1] * s[r * w + (c ^ (h >> 8))];
}

// CHECK-LABEL: module @rows_share_the_addresses
// CHECK-NOT: is gathered
// CHECK:     ad.accumulate
__global__ void rows_share_the_addresses(const float* x, float* y, int w, int h) {
  CELL
  if (c) y[i] = x[c] * x[c - 1];
}
