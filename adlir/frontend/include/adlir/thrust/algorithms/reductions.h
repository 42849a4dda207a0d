// The algorithms that make one value of a range, or of each run of equal keys.
#pragma once

#include <adlir/thrust/algorithms/transforms.h>
#include <adlir/thrust/primitives/segments.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace __impl {

template <class T> using fetched_t = decltype(__impl::fetched(std::declval<T>()));

// On the device, partial results have the type that the operator returns.
template <class P, class Load, class T, class Op>
T reduced(P p, long n, Load load, T first, Op op) {
  typedef std::decay_t<decltype(op(first, load(0)))> Partial;
  return __impl::fold<std::conditional_t<__is_same(P, serial), T, Partial>>(p, n, load, first, op);
}

template <class P, class It, class T = value_t<It>, class Op = plus<fetched_t<T>>>
fetched_t<T> reduce(P p, It first, It last, T start = T(), Op op = {}) {
  return __impl::reduced(p, last - first, __impl::reads(first), __impl::fetched(start), op);
}

template <class P, class It, class F, class T, class Op>
T transform_reduce(P p, It first, It last, F f, T start, Op op) {
  return __impl::reduced(p, last - first, __impl::applied(f, first), start, op);
}

template <class P, class It, class Other, class T, class Op = plus<T>, class F = multiplies<T>>
T inner_product(P p, It first, It last, Other other, T start, Op op = {}, F f = {}) {
  return __impl::reduced(p, last - first, __impl::applied(f, first, other), start, op);
}

template <class P, class It, class Test> ptrdiff_t count_if(P p, It first, It last, Test test) {
  auto one = [=](long i) mutable { return test(__impl::element(first, i)) ? 1l : 0l; };
  return __impl::fold(p, last - first, one, 0l, plus<long>());
}
template <class P, class It, class T> ptrdiff_t count(P p, It first, It last, T value) {
  return __impl::count_if(p, first, last, __impl::equals(value));
}

// Only the index comes back, so the element's derivative is that of whatever reads it there.
template <class P, class It, class Less = less<value_t<It>>>
It min_element(P p, It first, It last, Less before = {}) {
  struct found {
    value_t<It> value;
    long index;
  };
  auto load = [=](long i) -> found { return {first[i], i}; };
  auto pick = [=](const found& a, const found& b) mutable {
    if (a.index < 0 || before(b.value, a.value)) return b;
    return a;
  };
  if (first == last) return last;
  return first + __impl::fold(p, last - first, load, found{{}, -1}, pick).index;
}
template <class P, class It, class Less = less<value_t<It>>>
It max_element(P p, It first, It last, Less before = {}) {
  return __impl::min_element(p, first, last,
                             [=](auto& a, auto& b) mutable { return before(b, a); });
}
template <class P, class It, class Less = less<value_t<It>>>
pair<It, It> minmax_element(P p, It first, It last, Less before = {}) {
  return {__impl::min_element(p, first, last, before), __impl::max_element(p, first, last, before)};
}

template <class Keys, class Same> auto changes(Keys keys, Same same) {
  return [=](long i) mutable {
    return !same(__impl::value_at(keys, i - 1), __impl::value_at(keys, i));
  };
}

// What a sum is taken in by default: the output's type, if the output can be read.
template <class It, class Out>
using summed_t = value_t<std::conditional_t<
    std::is_convertible_v<reference_t<Out>, value_t<Out>> && !__is_same(value_t<Out>, sink), Out, It>>;

// Copies element i of one range to element k of another.
template <class It, class Out> auto mover(It from, Out to) {
  return [from = __impl::reads(from), to = __impl::writes(to)](long i, long k) { to(k, from(i)); };
}

template <class P, class Keys, class It, class Labels, class Out,
          class Same = equal_to<value_t<Keys>>, class Op = plus<summed_t<It, Out>>>
pair<Labels, Out> reduce_by_key(P p, Keys keys, Keys last, It values, Labels labels, Out out,
                                Same same = {}, Op op = {}) {
  auto label = [&] {
    if constexpr (__is_same(P, parallel) && __is_same(value_t<Labels>, sink)) return sink();
    else return __impl::mover(keys, labels);
  };
  long count =
      __impl::fold_segments<value_t<It>>(p, last - keys, __impl::changes(keys, same),
                                         __impl::reads(values), label(), __impl::writes(out), op);
  return {labels + count, out + count};
}

}  // namespace __impl

__ADLIR_ALGORITHM(reduce) __ADLIR_ALGORITHM(transform_reduce) __ADLIR_ALGORITHM(inner_product)
__ADLIR_ALGORITHM(count) __ADLIR_ALGORITHM(count_if) __ADLIR_ALGORITHM(reduce_by_key)
__ADLIR_ALGORITHM(min_element) __ADLIR_ALGORITHM(max_element) __ADLIR_ALGORITHM(minmax_element)

}  // namespace thrust

#include <adlir/thrust/close.h>
