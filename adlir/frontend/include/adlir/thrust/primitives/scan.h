// scan: calls store(i, s), where s joins `first` and all of load up to i, with or without load(i).
//
// load(i) comes before store(i, s), and neither is called for i after that, so a scan may work in
// place. An exclusive scan must have a `first`.
#pragma once

#include <adlir/thrust/primitives/fold.h>
#include <adlir/thrust/primitives/running_sums.h>

namespace thrust::__impl {

// `totals` are those of all chunks up to each. With one chunk, none is read.
template <bool IsExclusive, class T, class Load, class Store, class Op>
__global__ void scan_kernel(chunking range, Load load, Store store, Op op, maybe<T> first,
                            const T* totals) {
  long chunk = chunk_of_warp(), n = range.n;
  if (chunk >= range.chunks) return;
  T before = first.value;
  if (chunk > 0) before = totals[chunk - 1];
  for (int k = 0; k < range.rows; ++k) {
    long row = range.row(chunk, k), i = row + threadIdx.x;
    if (row < n) {
      T upto = __impl::scan_row<T>(row, n, load, op);
      if (i < n) upto = __impl::joined<T>({before, row > 0 || first.is_present}, upto, op);
      T result = upto;
      if constexpr (IsExclusive) {
        result = __impl::from_below(upto, 1);
        if (threadIdx.x == 0) result = before;
      }
      if (i < n) store(i, result);
      before = __impl::from_lane(upto, 31);
    }
  }
}

// The totals are scanned in turn. So many levels serve 2^41 elements, which no device holds.
template <bool IsExclusive, int Levels = 4, class T, class Load, class Store, class Op>
__ADLIR_HOST void scan_chunks(long n, Load load, Store store, Op op, maybe<T> first) {
  chunking range = chunked(n);
  long chunks = range.chunks;
  buffer<T> totals(chunks);
  if (chunks > 1) {
    if constexpr (Levels) {
      T* all = totals.get();
      __impl::fold_chunks<false>(range, load, op, first, all);
      __impl::scan_chunks<false, Levels - 1, T>(chunks, __impl::reads(all), __impl::writes(all), op,
                                                {});
    } else {
      __builtin_trap();
    }
  }
  __impl::scan_kernel<IsExclusive, T> __ADLIR_FOR_CHUNKS(chunks)(range, load, store, op, first,
                                                                 totals.get());
}

template <bool IsExclusive, class T, class Load, class Store, class Op>
__ADLIR_BOTH void scan(serial, long n, Load load, Store store, Op op, maybe<T> before) {
  for (long i = 0; i < n; ++i) {
    T upto = __impl::joined<T>(before, load(i), op);
    store(i, IsExclusive ? before.value : upto);
    before = {upto, true};
  }
}

template <bool IsExclusive, class T, class Load, class Store, class Op>
__ADLIR_HOST void scan(parallel, long n, Load load, Store store, Op op, maybe<T> first) {
  if (n <= 0) return;
  if constexpr (is_sum<Op, T> && reads_array<Load, T> && writes_array<Store, T>) {
    if (!first.is_present) return __impl::running_sums<IsExclusive>(n, load.it, store.it);
    buffer<T> start(1);
    *device_ptr<T>(start.get()) = first.value;
    __impl::running_sums<IsExclusive>(n, load.it, store.it, start.get());
  } else {
    __impl::scan_chunks<IsExclusive>(n, load, store, op, first);
  }
}

}  // namespace thrust::__impl
