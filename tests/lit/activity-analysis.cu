// RUN: %import-all %s | adlir-opt --split-input-file -p 'simplify,activity-analysis{wrt=x of=y}' | filecheck %s

// CHECK-LABEL: module @values
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"constant"
// CHECK-DAG: math.exp {{.*}}"unused"
__global__ void values(float x, float c, float* y, float* z) {
  *y = sinf(x) + cosf(c);
  *z = expf(x);
}

// CHECK-LABEL: module @buffers
// CHECK-DAG: mem.load %x {{.*}}"active"
// CHECK-DAG: mem.load %c {{.*}}"constant"
// CHECK-DAG: mem.store {{.*}}, %y {{.*}}"active"
// CHECK-DAG: mem.store {{.*}}, %z {{.*}}"unused"
__global__ void buffers(const float* x, const float* c, float* y, float* z) {
  *y = *x * *c;
  *z = *x;
}

// CHECK-LABEL: module @comparisons_and_integers_carry_nothing
// CHECK-DAG: math.sin {{.*}}"unused"
// CHECK-DAG: math.cos {{.*}}"unused"
// CHECK-DAG: math.exp {{.*}}"active"
__global__ void comparisons_and_integers_carry_nothing(float x, float* y) {
  *y = sinf(x) > 0 ? expf(x) : (int)cosf(x);
}

// CHECK-LABEL: module @varied_from_the_second_iteration
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"constant"
__global__ void varied_from_the_second_iteration(float x, float* y, int n) {
  float late = 0, never = 0, sum = 0;
  for (int k = 0; k < n; k++) {
    sum += sinf(late);
    never = cosf(never);
    late = x;
  }
  *y = sum + never;
}

struct Pair {
  float a, b;
};

// CHECK-LABEL: module @struct_fields
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"constant"
__global__ void struct_fields(float x, Pair* p, float* y, int i, int j) {
  p[i].a = x;
  *y = sinf(p[j].a) + cosf(p[j].b);
}

// CHECK-LABEL: module @constant_elements
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"constant"
__global__ void constant_elements(float x, float c, float* y) {
  __shared__ float s[2];
  s[0] = x;
  s[1] = c;
  __syncthreads();
  *y = sinf(s[0]) + cosf(s[1]);
}

// CHECK-LABEL: module @a_variable_element_may_be_any
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"active"
__global__ void a_variable_element_may_be_any(float x, float* y, int i) {
  __shared__ float s[2];
  s[i] = x;
  __syncthreads();
  *y = sinf(s[0]) + cosf(s[1]);
}

// CHECK-LABEL: module @through_a_chosen_pointer
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.exp {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"constant"
__global__ void through_a_chosen_pointer(float x, float* a, float* b, float* c, float* y, int i) {
  *(i ? a : b) = x;
  *y = sinf(*a) + expf(*b) + cosf(*c);
}

// CHECK-LABEL: module @through_a_stored_pointer
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"constant"
__global__ void through_a_stored_pointer(float x, float* a, float* b, float* c, float* y, int i) {
  float* rows[] = {a, b};
  *rows[i] = x;
  *y = sinf(*b) + cosf(*c);
}

__device__ void assign(float& to, const float& from) { to = from; }

// CHECK-LABEL: module @through_references
// CHECK-DAG: math.sin {{.*}}"active"
// CHECK-DAG: math.cos {{.*}}"constant"
__global__ void through_references(float x, float c, Pair* p, float* y, int i) {
  assign(p[i].a, x);
  assign(p[i].b, c);
  *y = sinf(p->a) + cosf(p->b);
}

// CHECK-LABEL: module @a_constant_that_overwrites_is_active
// CHECK-DAG: mem.store %c, %x {{.*}}"active"
// CHECK-DAG: mem.store %c, %z {{.*}}"constant"
__global__ void a_constant_that_overwrites_is_active(float* x, float c, float* y, float* z, int i) {
  *x = c;
  *z = c;
  *y = x[i] + z[i];
}
