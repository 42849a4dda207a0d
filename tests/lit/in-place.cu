// RUN: adlir import %s --entry update | adlir-opt -p 'specialize,reverse-diff{wrt=x,y of=y},in-place{names=y repeated=true}' | filecheck %s --check-prefix=SEED
// RUN: adlir import %s --entry update | adlir-opt -p 'specialize,reverse-diff{wrt=x,y of=z},in-place{names=y repeated=true}' | filecheck %s --check-prefix=ZEROS
// RUN: adlir import %s --entry update | adlir-opt -p 'specialize,forward-diff{wrt=y of=y,z primal=true},in-place{names=y,z}' | filecheck %s --check-prefix=FORWARD
// RUN: adlir import %s --entry queue | not adlir-opt -p 'specialize,reverse-diff,in-place{repeated=true}' 2>&1 | filecheck %s --check-prefix=QUEUE
// RUN: adlir import %s --entry counted | adlir-opt -p 'specialize,reverse-diff,in-place{repeated=true}' | filecheck %s --check-prefix=COUNTED
// RUN: adlir import %s --entry rows | adlir-opt -p 'specialize{grid=1 block=32},reverse-diff{wrt=x,y of=y},in-place{names=y repeated=true},to-be-recorded,atomic-to-plain' | filecheck %s --check-prefix=CLEARED

// SEED:     func.func @update_grad
// SEED-NOT: host.clone "gradient of y"
// SEED:     %[[DX:.*]] = host.zeros "gradient of x"
// SEED-NOT: host.clone "gradient of y"
// SEED:     func.return %[[DX]], %seed_of_y

// ZEROS:     func.func @update_grad
// ZEROS-NOT: host.zeros "gradient of y"
// ZEROS:     func.return %{{.*}}, %gradient_of_y

// FORWARD:     func.func @update_jvp
// FORWARD-NOT: host.clone
// FORWARD:     %[[TZ:.*]] = host.zeros "tangent of z"
// FORWARD-NOT: host.clone
// FORWARD:     func.return %tangent_of_y, %[[TZ]]
__global__ void update(const float* x, float* y, float* z) {
  z[threadIdx.x] = y[threadIdx.x] * y[threadIdx.x];
  y[threadIdx.x] *= x[threadIdx.x];
}

// QUEUE: in-place.cu:[[# @LINE + 2]]:{{.*}}the gradient depends on what this atomic returned
__global__ void queue(const float* x, float* y, int* count) {
  y[atomicAdd(count, 1)] = x[threadIdx.x];
}

// COUNTED-NOT: mem.atomic
// COUNTED:     func.return
__global__ void counted(const float* x, float* y, int* count, int* order) {
  order[atomicAdd(count, 1)] = threadIdx.x;
  y[threadIdx.x] = x[threadIdx.x];
}

// The seeds are cleared last, and their products need no guards.
// CLEARED:         mem.load {{.*}} {ad.seeded}
// CLEARED-NOT:     {{mem\.store|ad\.unless_zero}}
// CLEARED:         mem.load {{.*}} {ad.seeded}
// CLEARED-NOT:     {{mem\.store|ad\.unless_zero}}
// CLEARED-COUNT-2: ad.accumulate
// CLEARED-COUNT-2: mem.store
__global__ void rows(const float* x, float* y) {
  y[threadIdx.x] = x[0] * x[1];
  y[threadIdx.x + 32] = x[2];
}
