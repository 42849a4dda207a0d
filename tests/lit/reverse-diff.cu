// RUN: %import-all %s | adlir-opt --split-input-file --verify-diagnostics -p 'simplify,activity-analysis{wrt=x of=y},reverse-diff' | filecheck %s

// CHECK-LABEL: module @the_plainest_form
// CHECK:     %[[X:.*]] = mem.load %x
// CHECK:     %[[SEED:.*]] = ad.take %d_y
// CHECK:     %[[SLOPE:.*]] = math.cos %[[X]]
// CHECK:     arith.mulf %[[SEED]], %[[SLOPE]]
// CHECK:     ad.accumulate {{.*}}, %d_x
// CHECK:     func.func @the_plainest_form_grad
// CHECK-DAG: %[[DX:.*]] = host.zeros "gradient of x"
// CHECK-DAG: host.clone "gradient of y", %seed_of_y
// CHECK-DAG: host.clone "y", %y
// CHECK:     func.return %[[DX]] :
__global__ void the_plainest_form(const float* x, float* y) { *y = sinf(*x); }

// CHECK-LABEL: module @what_is_inactive_has_no_shadow
// CHECK-NOT: {{%d_c|math.cos|gradient of c}}
// CHECK:     func.return
__global__ void what_is_inactive_has_no_shadow(const float* x, const float* c, float* y) {
  *y = *x + sinf(*c);
}

// CHECK-LABEL: module @a_loop_is_mirrored
// CHECK: ad.save
// CHECK: ad.forward = [[LOOP:[0-9]+]]
// CHECK: ad.restore
// CHECK: ad.reverse = [[LOOP]]
__global__ void a_loop_is_mirrored(float x, float* y, int n) {
  for (int k = 0; k < n; k++) x = sinf(x);
  *y = x;
}

// CHECK-LABEL: module @a_barrier_is_mirrored
// CHECK: %[[SHADOW:.*]] = mem.alloca "shared" "gradient of s"
// CHECK: mem.clear %[[SHADOW]]
// CHECK: ad.take %d_y
// CHECK: ad.accumulate {{.*}}, %[[SHADOW]]
// CHECK: gpu.barrier
// CHECK: ad.take
__global__ void a_barrier_is_mirrored(float x, float* y) {
  __shared__ float s[64];
  s[threadIdx.x] = x;
  __syncthreads();
  *y = s[0];
}

// CHECK-LABEL: module @an_atomic_sum_leaves_its_adjoint_in_place
// CHECK-NOT: ad.take
// CHECK:     mem.load %d_y
// CHECK-NOT: ad.take
// CHECK:     ad.accumulate
__global__ void an_atomic_sum_leaves_its_adjoint_in_place(float x, float* y) { atomicAdd(y, x); }

// CHECK: reverse-diff.cu:{{[0-9:]+}} cannot differentiate the value that an atomic returns
__global__ void but_its_result_is_refused(float x, float* y, float* z) { *y = atomicAdd(z, x); }

// CHECK-LABEL: module @inactive_bits_are_fine
// CHECK: ad.accumulate
__global__ void inactive_bits_are_fine(float x, float c, float* y) {
  *y = x * __int_as_float(__float_as_int(c) + 1);
}

// CHECK: cannot differentiate a value that passes through an integer's bits
__global__ void active_bits_are_refused(float x, float* y) {
  *y = __int_as_float(__float_as_int(x) + 1);
}

// CHECK: cannot differentiate blocks that hand over 'z' with no barrier
__global__ void talking_blocks_are_refused(float x, float* y, float* z) {
  z[blockIdx.x] = x;
  __threadfence();
  *y = z[0];
}
