// The algorithms that find a place, or answer yes or no.
#pragma once

#include <adlir/thrust/algorithms/reductions.h>
#include <adlir/thrust/primitives/merge.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace __impl {

// The first i below n that passes, or else n.
template <class P, class Test> long first_where(P p, long n, Test test) {
  if constexpr (__is_same(P, serial)) {
    long i = 0;
    while (i < n && !test(i)) ++i;
    return i;
  } else {
    return __impl::fold(p, n, [=](long i) mutable { return test(i) ? i : n; }, n, minimum<long>());
  }
}

template <class P, class It, class Test> It find_if(P p, It first, It last, Test test) {
  return first + __impl::first_where(p, last - first, __impl::applied(test, first));
}
template <class P, class It, class Test> It find_if_not(P p, It first, It last, Test test) {
  return __impl::find_if(p, first, last, ::thrust::not_fn(test));
}
template <class P, class It, class T> It find(P p, It first, It last, T value) {
  return __impl::find_if(p, first, last, __impl::equals(value));
}

template <class P, class It, class Test> bool any_of(P p, It first, It last, Test test) {
  return __impl::count_if(p, first, last, test);
}
template <class P, class It, class Test> bool none_of(P p, It first, It last, Test test) {
  return !__impl::any_of(p, first, last, test);
}
template <class P, class It, class Test> bool all_of(P p, It first, It last, Test test) {
  return __impl::none_of(p, first, last, ::thrust::not_fn(test));
}

template <class P, class It, class Other, class Same = equal_to<>>
pair<It, Other> mismatch(P p, It first, It last, Other other, Same same = {}) {
  long i =
      __impl::first_where(p, last - first, __impl::applied(::thrust::not_fn(same), first, other));
  return {first + i, other + i};
}
template <class P, class It, class Other, class Same = equal_to<>>
bool equal(P p, It first, It last, Other other, Same same = {}) {
  return __impl::mismatch(p, first, last, other, same).first == last;
}

template <class P, class It, class Less = less<value_t<It>>>
It is_sorted_until(P p, It first, It last, Less before = {}) {
  if (first == last) return last;
  return first + 1 +
         __impl::first_where(p, last - first - 1, __impl::applied(before, first + 1, first));
}
template <class P, class It, class Less = less<value_t<It>>>
bool is_sorted(P p, It first, It last, Less before = {}) {
  return __impl::is_sorted_until(p, first, last, before) == last;
}

// Each gives what a search of a sorted range finds for one value.
template <class It, class Less> auto lower(It first, long n, Less before) {
  return [=](const auto& value) mutable {
    return __impl::bisect(0, n, [&](long i) { return before(__impl::element(first, i), value); });
  };
}
template <class It, class Less> auto upper(It first, long n, Less before) {
  return [=](const auto& value) mutable {
    return __impl::bisect(0, n, [&](long i) { return !before(value, __impl::element(first, i)); });
  };
}
template <class It, class Less> auto holds(It first, long n, Less before) {
  return [=](const auto& value) mutable {
    long i = __impl::lower(first, n, before)(value);
    return i < n && !before(value, __impl::element(first, i));
  };
}

template <class P, class Search, class T> long searched(P p, Search search, T value) {
  if constexpr (__is_same(P, serial)) {
    return search(value);
  } else {
    buffer<long> found(1);
    __impl::produce(p, 1, found.get(), [=](long) mutable { return search(value); });
    return found.read(0);
  }
}

#define __ADLIR_SEARCH(name, search, Result, origin) \
  template <class P, class It, class T, class Less = less<>> \
  Result name(P p, It first, It last, T value, Less before = {}) { \
    return origin + __impl::searched(p, __impl::search(first, last - first, before), \
                                     __impl::fetched(value)); \
  } \
  template <class P, class It, class Values, class Out, class Less = less<>> \
  Out name(P p, It first, It last, Values values, Values end, Out out, Less before = {}) { \
    return __impl::transform(p, values, end, out, __impl::search(first, last - first, before)); \
  }

__ADLIR_SEARCH(lower_bound, lower, It, first)
__ADLIR_SEARCH(upper_bound, upper, It, first)
__ADLIR_SEARCH(binary_search, holds, bool, 0)

#undef __ADLIR_SEARCH

template <class P, class It, class T, class Less = less<>>
pair<It, It> equal_range(P p, It first, It last, T value, Less before = {}) {
  return {__impl::lower_bound(p, first, last, value, before),
          __impl::upper_bound(p, first, last, value, before)};
}

}  // namespace __impl

__ADLIR_ALGORITHM(find) __ADLIR_ALGORITHM(find_if) __ADLIR_ALGORITHM(find_if_not)
__ADLIR_ALGORITHM(any_of) __ADLIR_ALGORITHM(none_of) __ADLIR_ALGORITHM(all_of)
__ADLIR_ALGORITHM(mismatch) __ADLIR_ALGORITHM(equal)
__ADLIR_ALGORITHM(is_sorted) __ADLIR_ALGORITHM(is_sorted_until)
__ADLIR_ALGORITHM(lower_bound) __ADLIR_ALGORITHM(upper_bound)
__ADLIR_ALGORITHM(binary_search) __ADLIR_ALGORITHM(equal_range)

}  // namespace thrust

#include <adlir/thrust/close.h>
