// Sorts, all of which are stable, and mergers.
#pragma once

#include <adlir/thrust/algorithms/copies.h>
#include <adlir/thrust/primitives/merge.h>
#include <adlir/thrust/primitives/radix.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace __impl {

typedef discard_iterator<> no_values;

template <class P, class It> void permute(P p, long n, const unsigned* order, It first) {
  if constexpr (!__is_same(It, no_values)) {
    buffer<value_t<It>, P> old(n);
    __impl::copy_n(p, first, n, old.get());
    __impl::gather(p, order, order + n, old.get(), first);
  }
}

// Device code has no memory to spare.
template <class Keys, class It, class Less>
void sort_by_insertion(long n, Keys keys, It values, Less before) {
  for (long i = 1; i < n; ++i) {
    value_t<Keys> key = keys[i];
    value_t<It> value = values[i];
    long k = i;
    for (; k > 0 && before(key, __impl::value_at(keys, k - 1)); --k) {
      __impl::element(keys, k) = __impl::value_at(keys, k - 1);
      __impl::element(values, k) = __impl::value_at(values, k - 1);
    }
    __impl::element(keys, k) = key;
    __impl::element(values, k) = value;
  }
}

template <class Less, class K, class It> void sort_numbers(long n, K* keys, It values) {
  if constexpr (__is_same(It, no_values)) {
    __impl::radix_sort<Less, K, unsigned>(n, keys, nullptr);
  } else if constexpr (is_array<It> && is_word<value_t<It>>) {
    __impl::radix_sort<Less>(n, keys, __impl::address_of(values));
  } else {
    buffer<unsigned> order(n);
    __impl::sequence(device, order.get(), order.get() + n);
    __impl::radix_sort<Less>(n, keys, order.get());
    __impl::permute(device, n, order.get(), values);
  }
}

template <class P, class Keys, class It, class Less = less<value_t<Keys>>>
void stable_sort_by_key(P p, Keys keys, Keys last, It values, Less before = {}) {
  constexpr bool is_radix = __is_same(P, parallel) && has_digits<value_t<Keys>, Less>;
  long n = last - keys;
  if (n <= 1) return;
  if (n >> 32) __adlir_trap("a Thrust sort takes fewer than 2^32 elements");
  if constexpr (__is_same(P, serial) && is_device_code) {
    __impl::sort_by_insertion(n, keys, values, before);
  } else if constexpr (is_radix && is_array<Keys>) {
    __impl::sort_numbers<Less>(n, __impl::address_of(keys), values);
  } else if constexpr (is_radix) {
    snapshot<Keys> own(keys, n);
    __impl::sort_numbers<Less>(n, own.get(), values);
    __impl::copy_n(p, own.get(), n, keys);
  } else {
    buffer<unsigned, P> one(n), other(n);
    unsigned* order =
        __impl::merge_order(p, n, __impl::reads(keys), before, one.get(), other.get());
    __impl::permute(p, n, order, keys);
    __impl::permute(p, n, order, values);
  }
}
template <class P, class Keys, class It, class Less = less<value_t<Keys>>>
void sort_by_key(P p, Keys keys, Keys last, It values, Less before = {}) {
  __impl::stable_sort_by_key(p, keys, last, values, before);
}
template <class P, class It, class Less = less<value_t<It>>>
void stable_sort(P p, It first, It last, Less before = {}) {
  __impl::stable_sort_by_key(p, first, last, no_values(), before);
}
template <class P, class It, class Less = less<value_t<It>>>
void sort(P p, It first, It last, Less before = {}) {
  __impl::stable_sort(p, first, last, before);
}

template <class P, class A, class B, class OfA, class OfB, class Keys, class Out,
          class Less = less<>>
pair<Keys, Out> merge_by_key(P p, A a, A a_end, B b, B b_end, OfA of_a, OfB of_b, Keys keys,
                             Out out, Less before = {}) {
  long first = a_end - a, second = b_end - b, n = first + second;
  long items = __is_same(P, serial) ? n + 1 : merge_items;
  __impl::map(p, parts_of(n, items), [=](long part) mutable {
    auto put = [&](long k, auto key, auto value) {
      __impl::element(keys, k) = key;
      __impl::element(out, k) = value;
    };
    __impl::merge_part(
        first, second, part * items, items,
        [&](long j, long i) { return before(__impl::value_at(b, j), __impl::value_at(a, i)); },
        [&](long k, long i, long j, bool is_second) {
          if (is_second) put(k, __impl::value_at(b, j), __impl::value_at(of_b, j));
          else put(k, __impl::value_at(a, i), __impl::value_at(of_a, i));
        });
  });
  return {keys + n, out + n};
}
template <class P, class A, class B, class Out, class Less = less<>>
Out merge(P p, A a, A a_end, B b, B b_end, Out out, Less before = {}) {
  return __impl::merge_by_key(p, a, a_end, b, b_end, no_values(), no_values(), out, no_values(),
                              before)
      .first;
}

}  // namespace __impl

__ADLIR_ALGORITHM(sort) __ADLIR_ALGORITHM(stable_sort)
__ADLIR_ALGORITHM(sort_by_key) __ADLIR_ALGORITHM(stable_sort_by_key)
__ADLIR_ALGORITHM(merge) __ADLIR_ALGORITHM(merge_by_key)

}  // namespace thrust

#include <adlir/thrust/close.h>
