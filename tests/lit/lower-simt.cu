// RUN: %import-all %s > %t.mlir
// RUN: adlir-opt %t.mlir --split-input-file -p lower-simt -t llvm | filecheck %s
// RUN: adlir-opt %t.mlir --split-input-file -p 'lower-simt{check=true}' -t llvm | filecheck %s --check-prefix RACES

// CHECK-LABEL: define ptr @{{.*}}threads_alone
// CHECK-NOT: {{llvm.coro|@adlir_watch}}
// CHECK:     ret ptr null
// RACES-LABEL: define ptr @{{.*}}threads_alone
// RACES-COUNT-2: call {{.*}} @adlir_watch
__global__ void threads_alone(const float* x, float* y) { y[threadIdx.x] = *x; }

// CHECK-LABEL: define ptr @{{.*}}threads_together
// CHECK-SAME: presplitcoroutine
// CHECK:      call i8 @llvm.coro.suspend
__global__ void threads_together(float* y) {
  y[threadIdx.x] = 1;
  __syncthreads();
  y[threadIdx.x + 64] = y[0];
}

// The race detector does not follow the order that a fence gives.
// RACES-LABEL: define ptr @{{.*}}fenced
// RACES-NOT: call {{.*}} @adlir_watch
// RACES:     ret ptr
__global__ void fenced(float* y) {
  y[threadIdx.x] = 1;
  __threadfence();
}
