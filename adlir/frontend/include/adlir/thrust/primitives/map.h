// map: calls f(i) for each i below n, in any order.
#pragma once

#include <adlir/thrust/primitives/memory.h>

namespace thrust::__impl {

constexpr int block_size = 256;

template <class F> __global__ void map_kernel(long n, F work) {
  long i = blockIdx.x * long(block_size) + threadIdx.x;
  if (i < n) work(i);
}

template <class F> __ADLIR_BOTH void map(serial, long n, F f) {
  for (long i = 0; i < n; ++i) f(i);
}

template <class F> __ADLIR_HOST void map(parallel, long n, F f) {
  if (n > 0) __impl::map_kernel<<<parts_of(n, block_size), block_size>>>(n, f);
}

// The elements of an iterator, as a function of their index.
template <class It> struct reader {
  It it;
  __host__ __ADLIR_MEMBER value_t<It> operator()(long i) const { return it[i]; }
};
template <class It> struct writer {
  It it;
  template <class T> __host__ __ADLIR_MEMBER void operator()(long i, const T& value) const {
    __impl::element(it, i) = value;
  }
};

// All iterators along arrays share their kernels.
template <class It> __ADLIR_BOTH auto bare(It it) {
  if constexpr (is_array<It>) return __impl::address_of(it);
  else return it;
}
template <class It> __ADLIR_BOTH auto reads(It it) {
  if constexpr (is_array<It>) return reader<const value_t<It>*>{__impl::address_of(it)};
  else return reader<It>{it};
}
template <class It> __ADLIR_BOTH auto writes(It it) {
  return writer<decltype(__impl::bare(it))>{__impl::bare(it)};
}

template <class F, class T> constexpr bool reads_array = __is_same(F, reader<const T*>);
template <class F, class T> constexpr bool writes_array = __is_same(F, writer<T*>);

// frontend/host/fusion.py knows these two. The second is never launched: it is what a reduction
// runs in place of a load of what the first would have stored.
template <class T, class Value> __global__ void produce_kernel(long n, Value value, T* out) {
  long i = blockIdx.x * long(block_size) + threadIdx.x;
  if (i < n) out[i] = value(i);
}
template <class T, class Value> __global__ void element_kernel(long i, Value value, T* out) {
  *out = value(i);
}

template <class Policy, class Store, class Value>
__ADLIR_BOTH void store_each(Policy p, long n, Store store, Value value) {
  __impl::map(p, n, [=](long i) mutable { store(i, value(i)); });
}
// An empty range is launched too, so that fusion finds no branch around the launch.
template <class T, class Value>
__ADLIR_HOST void store_each(parallel, long n, writer<T*> store, Value value) {
  (void)&element_kernel<T, Value>;
  __impl::produce_kernel<<<n > 0 ? parts_of(n, block_size) : 1, block_size>>>(n, value, store.it);
}

// Sets out[i] to value(i), and gives the end of the output.
template <class Policy, class Out, class Value>
__ADLIR_BOTH Out produce(Policy p, long n, Out out, Value value) {
  __impl::store_each(p, n, __impl::writes(out), value);
  return out + n;
}

}  // namespace thrust::__impl
