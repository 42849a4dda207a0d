// The temporary arrays of algorithms that are called from host code.
#pragma once

#include <adlir/thrust/pointers.h>

#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))

namespace thrust::__impl {

template <class T> T* allocate(parallel, size_t n) {
  void* p;
  cudaMalloc(&p, n * sizeof(T));
  return static_cast<T*>(p);
}
template <class T> T* allocate(serial, size_t n) { return static_cast<T*>(malloc(n * sizeof(T))); }

// Its elements are not constructed. Lambdas capture `get()`, since the owner cannot be copied.
template <class T, class Policy = parallel> class buffer {
  T* start;

 public:
  explicit buffer(long n) : start(__impl::allocate<T>(Policy(), n)) {}
  buffer(const buffer&) = delete;
  ~buffer() {
    if constexpr (__is_same(Policy, parallel)) cudaFree(start);
    else free(start);
  }

  T* get() const { return start; }
  T read(long i) const {
    if constexpr (__is_same(Policy, parallel)) return device_ptr<T>(start)[i];
    else return start[i];
  }
};

constexpr long parts_of(long n, long size) { return (n + size - 1) / size; }

}  // namespace thrust::__impl

#pragma clang attribute pop
