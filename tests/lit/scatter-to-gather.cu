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
// CHECK-SAME: cannot be computed again
// CHECK:      ad.accumulate
__global__ void threads_work_together(const float* x, float* y, int w, int h) {
  CELL
  y[i] = __shfl_xor_sync(~0u, c ? x[i] * x[i - 1] : 0, 1);
}

// A neighbour's work cannot be repeated once it has overwritten its input.
// CHECK-LABEL: module @reads_what_it_writes
// CHECK-SAME: cannot be computed again
// CHECK:      ad.accumulate
__global__ void reads_what_it_writes(const float* x, float* y, float* s, int w, int h) {
  CELL
  s[i] = 2;
  if (c) y[i] = x[i] * x[i - 1] * s[r * w + (c ^ (h >> 8))];
}

// CHECK-LABEL: module @rows_share_the_addresses
// CHECK-SAME: the rows are too short
// CHECK:      ad.accumulate
__global__ void rows_share_the_addresses(const float* x, float* y, int w, int h) {
  CELL
  if (c) y[i] = x[c] * x[c - 1];
}

// CHECK-LABEL: module @a_window_with_clamped_and_periodic_borders
// CHECK-SAME: across clamped and periodic borders, and the buffer needs no fill
// CHECK-NOT:  ad.accumulate
// CHECK:      host.alloc "gradient of x"
__global__ void a_window_with_clamped_and_periodic_borders(const float* x, float* y, int w, int h) {
  CELL
  float sum = 0;
  for (int a = -2; a <= 2; a++)
    for (int b = -2; b <= 2; b++) sum += x[(r + a + h) % h * w + min(max(c + b, 0), w - 1)];
  y[i] = sum;
}

// CHECK-LABEL: module @borders_that_disagree
// CHECK-SAME: not clamped, periodic or mirrored
// CHECK:      ad.accumulate
__global__ void borders_that_disagree(const float* x, float* y, int w, int h) {
  CELL
  y[i] = x[r * w + min(c + 1, w - 1)] * x[r * w + (c + 2) % w];
}

// The adjoint of the sum takes the whole window to compute, so each thread stores it.
// CHECK-LABEL: module @a_function_of_a_window
// CHECK-SAME: a second kernel repeats
// CHECK-NOT:  ad.accumulate
// CHECK:      host.alloc "stage"
__global__ void a_function_of_a_window(const float* x, float* y, int w, int h) {
  CELL
  float sum = 0;
  for (int b = 0; b < h; b++)
    if (c + b < w) sum += x[i + b];
  y[i] = sum * sum;
}

// CHECK-LABEL: module @a_recurrence_over_the_window
// CHECK-SAME: earlier iterations
// CHECK:      ad.accumulate
__global__ void a_recurrence_over_the_window(const float* x, float* y, int w, int h) {
  CELL
  float sum = 0;
  for (int b = 0; b < h; b++) sum = 0.5f * sum + (c + b < w ? x[i + b] : 0);
  y[i] = sum;
}

// CHECK-LABEL: module @shifts_in_shared_memory
// CHECK-SAME: the shifts take turns
// CHECK-NOT:  {{ad.accumulate|ad.take}}
// CHECK:      gpu.return
__global__ void shifts_in_shared_memory(const float* x, float* y, int w, int h) {
  __shared__ float s[4][32];
  int t = threadIdx.x, u = threadIdx.y, i = (blockIdx.y * 4 + u) * w + blockIdx.x * 32 + t;
  s[u][t] = x[i];
  __syncthreads();
  if (t > 0 && u > 0) y[i] = s[u][t - 1] + s[u - 1][t];
}
