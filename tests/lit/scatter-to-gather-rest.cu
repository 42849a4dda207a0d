// RUN: %import-all %s | adlir-opt --split-input-file -p 'specialize{block=32,4 grid=2,2 values="w=50","h=7","x=1400","y=1400","old=1400","gradient of x=1400"},simplify,activity-analysis{wrt=x,old,c of=y},reverse-diff{into=x},to-be-recorded,atomic-to-plain,scatter-to-gather' | filecheck %s

#define INTERIOR                                         \
  int a = blockIdx.x * blockDim.x + threadIdx.x;         \
  int r = blockIdx.y * blockDim.y + threadIdx.y;         \
  int i = r * w + a;                                     \
  if (a < 1 || r < 1 || a >= w - 1 || r >= h - 1) return; \
  float around = x[i - 1] + x[i + 1] + x[i - w] + x[i + w];

// The grid is wider than a row, and its spare threads add only zeros to the gradient of c.
// CHECK-LABEL: module @a_border_that_gets_nothing
// CHECK-SAME:  x is gathered: a thread repeats
// CHECK-SAME:  gradient of old needs no fill: the gather zeroes it
// CHECK:       host.alloc "gradient of old"
__global__ void a_border_that_gets_nothing(const float* x, const float* old, float* y, float c, int w, int h) {
  INTERIOR
  y[i] = c * around - old[i];
}

// CHECK-LABEL: module @another_pitch
// CHECK-SAME:  x is gathered
// CHECK-NOT:   the gather zeroes it
// CHECK:       host.zeros "gradient of old"
__global__ void another_pitch(const float* x, const float* old, float* y, float c, int w, int h) {
  INTERIOR
  y[i] = c * around - old[r * (w - 2) + a];
}
