// RUN: %import-all %s | adlir-opt --split-input-file -p 'simplify,reverse-diff{wrt=x,c of=y into=x,c primal=true}' | filecheck %s

// CHECK-LABEL: module @the_callers_arrays_are_used
// CHECK:     func.func @the_callers_arrays_are_used_grad({{.*}}%gradient_of_x{{ ?}}: !mem.ptr, %gradient_of_c
// CHECK-NOT: {{host.zeros|host.clone "y"}}
// CHECK:     func.return %gradient_of_x, %gradient_of_c :
__global__ void the_callers_arrays_are_used(const float* x, float c, float* y) { *y = c * *x; }

// A store takes the adjoint of what it overwrites, and would take what the caller had there too.
// CHECK-LABEL: module @but_not_for_an_array_that_is_written
// CHECK:     %[[DX:.*]] = host.zeros "gradient of x"
// CHECK-NOT: host.clone "x"
// CHECK:     func.return %[[DX]], %gradient_of_c :
__global__ void but_not_for_an_array_that_is_written(float* x, float c, float* y) { *y = *x *= c; }
