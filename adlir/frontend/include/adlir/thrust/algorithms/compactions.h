// The algorithms that keep some elements, in their order.
#pragma once

#include <adlir/thrust/algorithms/copies.h>
#include <adlir/thrust/algorithms/reductions.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace __impl {

template <class P, class It, class Out, class Test>
Out kept(P p, long n, It first, Out out, Test test) {
  return out + __impl::select(p, n, test, __impl::mover(first, out));
}

// The same in place. Every test comes before the move that would change its outcome.
template <class P, class It, class Test> It kept(P p, long n, It first, Test test) {
  if constexpr (__is_same(P, serial)) {
    return __impl::kept(p, n, first, first, test);
  } else {
    snapshot<It> old(first, n);
    return __impl::kept(p, n, old.get(), first, test);
  }
}

template <class P, class It, class Stencil, class Out, class Test>
Out copy_if(P p, It first, It last, Stencil stencil, Out out, Test test) {
  return __impl::kept(p, last - first, first, out, __impl::applied(test, stencil));
}
template <class P, class It, class Out, class Test>
Out copy_if(P p, It first, It last, Out out, Test test) {
  return __impl::copy_if(p, first, last, first, out, test);
}

template <class P, class It, class Stencil, class Out, class Test>
Out remove_copy_if(P p, It first, It last, Stencil stencil, Out out, Test test) {
  return __impl::copy_if(p, first, last, stencil, out, ::thrust::not_fn(test));
}
template <class P, class It, class Out, class Test>
Out remove_copy_if(P p, It first, It last, Out out, Test test) {
  return __impl::remove_copy_if(p, first, last, first, out, test);
}
template <class P, class It, class Out, class T>
Out remove_copy(P p, It first, It last, Out out, T value) {
  return __impl::remove_copy_if(p, first, last, out, __impl::equals(value));
}

template <class P, class It, class Stencil, class Test>
It remove_if(P p, It first, It last, Stencil stencil, Test test) {
  return __impl::kept(p, last - first, first, __impl::applied(::thrust::not_fn(test), stencil));
}
template <class P, class It, class Test> It remove_if(P p, It first, It last, Test test) {
  return __impl::remove_if(p, first, last, first, test);
}
template <class P, class It, class T> It remove(P p, It first, It last, T value) {
  return __impl::remove_if(p, first, last, __impl::equals(value));
}

template <class Keys, class Same> auto firsts(Keys keys, Same same) {
  return [starts = __impl::changes(keys, same)](long i) mutable { return i == 0 || starts(i); };
}

template <class P, class It, class Out, class Same = equal_to<>>
Out unique_copy(P p, It first, It last, Out out, Same same = {}) {
  return __impl::kept(p, last - first, first, out, __impl::firsts(first, same));
}
template <class P, class It, class Same = equal_to<>>
It unique(P p, It first, It last, Same same = {}) {
  return __impl::kept(p, last - first, first, __impl::firsts(first, same));
}
template <class P, class It, class Same = equal_to<>>
ptrdiff_t unique_count(P p, It first, It last, Same same = {}) {
  return __impl::count_if(p, counting_iterator(0l), counting_iterator(last - first),
                          __impl::firsts(first, same));
}
template <class P, class Keys, class It, class Labels, class Out, class Same = equal_to<>>
pair<Labels, Out> unique_by_key_copy(P p, Keys keys, Keys last, It values, Labels labels, Out out,
                                     Same same = {}) {
  auto both = ::thrust::make_zip_iterator(labels, out);
  long count = __impl::kept(p, last - keys, ::thrust::make_zip_iterator(keys, values), both,
                            __impl::firsts(keys, same)) - both;
  return {labels + count, out + count};
}
template <class P, class Keys, class It, class Same = equal_to<>>
pair<Keys, It> unique_by_key(P p, Keys keys, Keys last, It values, Same same = {}) {
  auto both = ::thrust::make_zip_iterator(keys, values);
  long count = __impl::kept(p, last - keys, both, __impl::firsts(keys, same)) - both;
  return {keys + count, values + count};
}

template <class P, class It, class Stencil, class Yes, class No, class Test>
pair<Yes, No> stable_partition_copy(P p, It first, It last, Stencil stencil, Yes yes, No no,
                                    Test test) {
  return {__impl::copy_if(p, first, last, stencil, yes, test),
          __impl::remove_copy_if(p, first, last, stencil, no, test)};
}
template <class P, class It, class Yes, class No, class Test>
pair<Yes, No> stable_partition_copy(P p, It first, It last, Yes yes, No no, Test test) {
  return __impl::stable_partition_copy(p, first, last, first, yes, no, test);
}
template <class... A> auto partition_copy(A... a) -> decltype(__impl::stable_partition_copy(a...)) {
  return __impl::stable_partition_copy(a...);
}

template <class P, class It, class Stencil, class Test>
It stable_partition(P p, It first, It last, Stencil stencil, Test test) {
  buffer<value_t<It>, P> sorted(last - first);
  auto middle = __impl::copy_if(p, first, last, stencil, sorted.get(), test);
  __impl::copy(p, sorted.get(), __impl::remove_copy_if(p, first, last, stencil, middle, test),
               first);
  return first + (middle - sorted.get());
}
template <class P, class It, class Test> It stable_partition(P p, It first, It last, Test test) {
  return __impl::stable_partition(p, first, last, first, test);
}
template <class... A> auto partition(A... a) -> decltype(__impl::stable_partition(a...)) {
  return __impl::stable_partition(a...);
}

}  // namespace __impl

__ADLIR_ALGORITHM(copy_if) __ADLIR_ALGORITHM(remove) __ADLIR_ALGORITHM(remove_if)
__ADLIR_ALGORITHM(remove_copy) __ADLIR_ALGORITHM(remove_copy_if)
__ADLIR_ALGORITHM(unique) __ADLIR_ALGORITHM(unique_copy) __ADLIR_ALGORITHM(unique_count)
__ADLIR_ALGORITHM(unique_by_key) __ADLIR_ALGORITHM(unique_by_key_copy)
__ADLIR_ALGORITHM(partition) __ADLIR_ALGORITHM(stable_partition)
__ADLIR_ALGORITHM(partition_copy) __ADLIR_ALGORITHM(stable_partition_copy)

}  // namespace thrust

#include <adlir/thrust/close.h>
