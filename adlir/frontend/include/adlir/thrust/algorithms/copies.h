// The algorithms that move elements: within a system, between two, and by a map of indices.
#pragma once

#include <adlir/thrust/algorithms/transforms.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace __impl {

template <class It, class Out>
constexpr bool is_bytewise = is_array<It> && is_array<Out, value_t<It>>;

template <class It, class Out> Out copy(serial, It first, It last, Out out) {
  for (; first != last; ++first, ++out) *out = value_t<It>(*first);
  return out;
}
template <class It, class Out> Out copy(parallel p, It first, It last, Out out) {
  long n = last - first;
  if constexpr (is_bytewise<It, Out>) {
    if (n > 0)
      cudaMemcpy(__impl::address_of(out), __impl::address_of(first), n * sizeof(value_t<It>),
                 cudaMemcpyDefault);
    return out + n;
  } else {
    return __impl::produce(p, n, out, __impl::reads(first));
  }
}
template <class P, class It, class Count, class Out> Out copy_n(P p, It first, Count n, Out out) {
  return __impl::copy(p, first, first + n, out);
}

// Between host and device only arrays travel, so either side may need one of its own.
template <class It, class Out> Out copy_across(It first, It last, Out out) {
  if constexpr (is_bytewise<It, Out>) {
    return __impl::copy(device, first, last, out);
  } else {
    long n = ::thrust::distance(first, last);
    buffer<value_t<It>, policy_for<It>> sent(n);
    buffer<value_t<It>, policy_for<Out>> received(n);
    __impl::copy(policy_for<It>(), first, last, sent.get());
    __impl::copy(device, sent.get(), sent.get() + n, received.get());
    return __impl::copy(policy_for<Out>(), received.get(), received.get() + n, out);
  }
}

// The elements of a range as they are now, for a parallel algorithm that overwrites them.
template <class It> struct snapshot : buffer<value_t<It>> {
  snapshot(It first, long n) : snapshot::buffer(n) {
    __impl::copy_n(device, first, n, this->get());
  }
};

template <class P, class Map, class It, class Out>
Out gather(P p, Map first, Map last, It source, Out out) {
  return __impl::produce(p, last - first, out, __impl::reads(permutation_iterator(source, first)));
}
template <class P, class Map, class Stencil, class It, class Out, class Test = identity<>>
Out gather_if(P p, Map first, Map last, Stencil stencil, It source, Out out, Test test = {}) {
  return __impl::produce_if(p, last - first, out,
                            __impl::reads(permutation_iterator(source, first)),
                            __impl::applied(test, stencil));
}

template <class P, class It, class Map, class Out>
void scatter(P p, It first, It last, Map map, Out out) {
  __impl::produce(p, last - first, permutation_iterator(out, map), __impl::reads(first));
}
template <class P, class It, class Map, class Stencil, class Out, class Test = identity<>>
void scatter_if(P p, It first, It last, Map map, Stencil stencil, Out out, Test test = {}) {
  __impl::produce_if(p, last - first, permutation_iterator(out, map), __impl::reads(first),
                     __impl::applied(test, stencil));
}

template <class P, class It, class Other> Other swap_ranges(P p, It first, It last, Other other) {
  __impl::map(p, last - first, [=](long i) {
    value_t<It> mine = first[i];
    __impl::element(first, i) = __impl::value_at(other, i);
    __impl::element(other, i) = mine;
  });
  return other + (last - first);
}

template <class P, class It, class Out> Out reverse_copy(P p, It first, It last, Out out) {
  return __impl::copy_n(p, ::thrust::make_reverse_iterator(last), last - first, out);
}
template <class P, class It> void reverse(P p, It first, It last) {
  __impl::swap_ranges(p, first, first + (last - first) / 2, ::thrust::make_reverse_iterator(last));
}

template <class It, class Out, class Op = minus<value_t<It>>>
Out adjacent_difference(serial, It first, It last, Out out, Op op = {}) {
  for (long i = last - first - 1; i >= 0; --i) {
    if (i) __impl::element(out, i) = op(__impl::value_at(first, i), __impl::value_at(first, i - 1));
    else __impl::element(out, i) = __impl::value_at(first, i);
  }
  return out + (last - first);
}
template <class It, class Out, class Op = minus<value_t<It>>>
Out adjacent_difference(parallel p, It first, It last, Out out, Op op = {}) {
  snapshot<It> owner(first, last - first);
  __impl::map(p, last - first, [=, old = owner.get()](long i) mutable {
    if (i) __impl::element(out, i) = op(old[i], old[i - 1]);
    else __impl::element(out, i) = old[i];
  });
  return out + (last - first);
}

}  // namespace __impl

__ADLIR_WITH_POLICY(copy) __ADLIR_WITH_POLICY(copy_n)

template <class It, class Out> Out copy(It first, It last, Out out) {
  if constexpr (__impl::has<__impl::serial, It, Out> && __impl::has<__impl::parallel, It, Out>) {
    return __impl::dispatch(device, [&](auto p) {
      if constexpr (__is_same(decltype(p), __impl::serial))
        return __impl::copy(p, first, last, out);
      else return __impl::copy_across(first, last, out);
    });
  } else {
    return ::thrust::copy(__impl::policy_for<It, Out>(), first, last, out);
  }
}
template <class It, class Count, class Out> Out copy_n(It first, Count n, Out out) {
  return ::thrust::copy(first, first + n, out);
}
template <class... A> auto uninitialized_copy(A... a) -> decltype(::thrust::copy(a...)) {
  return ::thrust::copy(a...);
}
template <class... A> auto uninitialized_copy_n(A... a) -> decltype(::thrust::copy_n(a...)) {
  return ::thrust::copy_n(a...);
}

__ADLIR_ALGORITHM(gather) __ADLIR_ALGORITHM(gather_if)
__ADLIR_ALGORITHM(scatter) __ADLIR_ALGORITHM(scatter_if)
__ADLIR_ALGORITHM(swap_ranges) __ADLIR_ALGORITHM(reverse) __ADLIR_ALGORITHM(reverse_copy)
__ADLIR_ALGORITHM(adjacent_difference)

}  // namespace thrust

#include <adlir/thrust/close.h>
