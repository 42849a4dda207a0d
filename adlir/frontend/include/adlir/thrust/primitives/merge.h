// The stable order of a range under any comparison, by merging runs of indices.
#pragma once

#include <adlir/thrust/functors.h>
#include <adlir/thrust/primitives/map.h>

#include <adlir/thrust/open.h>

namespace thrust::__impl {

// The first i from `low` to `high` for which test(i) fails. It holds for all before that.
template <class Test> long bisect(long low, long high, Test test) {
  while (low < high) {
    long middle = low + (high - low) / 2;
    if (test(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Makes `count` elements of the merger of two ranges, from element `start` on, by take(k, a, b,
// is_second). overtakes(b, a) tells whether element b of the second comes before a of the first.
template <class Overtakes, class Take>
void merge_part(long first, long second, long start, long count, Overtakes overtakes, Take take) {
  long a = __impl::bisect(::thrust::max(0l, start - second), ::thrust::min(start, first),
                          [&](long a) { return !overtakes(start - 1 - a, a); });
  for (long k = start; k < ::thrust::min(start + count, first + second); ++k) {
    long b = k - a;
    bool is_second = a == first || (b < second && overtakes(b, a));
    take(k, a, b, is_second);
    a += !is_second;
  }
}

constexpr long merge_items = 8;

// Both arrays have room for n indices. Gives the one that ends up with the order.
template <class Policy, class Key, class Less>
unsigned* merge_order(Policy p, long n, Key key, Less before, unsigned* order, unsigned* spare) {
  __impl::produce(p, n, order, [](long i) { return unsigned(i); });
  for (long width = 1; width < n; width *= 2) {
    long items = __is_same(Policy, serial) ? 2 * width : ::thrust::min(2 * width, merge_items);
    __impl::map(p, parts_of(n, items), [=](long part) mutable {
      long start = part * items, left = start & -2 * width, right = ::thrust::min(left + width, n);
      __impl::merge_part(
          right - left, ::thrust::min(right + width, n) - right, start - left, items,
          [&](long b, long a) { return before(key(order[right + b]), key(order[left + a])); },
          [&](long k, long a, long b, bool is_second) {
            spare[left + k] = order[is_second ? right + b : left + a];
          });
    });
    ::cuda::std::swap(order, spare);
  }
  return order;
}

}  // namespace thrust::__impl

#include <adlir/thrust/close.h>
