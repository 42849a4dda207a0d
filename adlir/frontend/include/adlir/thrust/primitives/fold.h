// fold: joins a first value and load(0), load(1)... by an associative operator, in that order.
#pragma once

#include <adlir/thrust/primitives/warps.h>

namespace thrust::__impl {

template <class T, class Load, class Op>
__global__ void fold_kernel(chunking range, Load load, Op op, maybe<T> first, T* totals) {
  long chunk = chunk_of_warp();
  if (chunk >= range.chunks) return;
  T total = first.value;
  for (int k = 0; k < range.rows; ++k) {
    long row = range.row(chunk, k), n = range.n;
    if (row < n) {
      T last = __impl::from_lane(__impl::scan_row<T>(row, n, load, op), last_lane(row, n));
      total = __impl::joined<T>({total, k > 0 || (first.is_present && chunk == 0)}, last, op);
    }
  }
  if (threadIdx.x == 0) totals[chunk] = total;
}

// A sum may be taken in any order, so each lane keeps its own.
template <class T, class Load> __global__ void sum_kernel(chunking range, Load load, T* totals) {
  long chunk = chunk_of_warp();
  if (chunk >= range.chunks) return;
  T sum = 0;
  for (int k = 0; k < range.rows; ++k) {
    long i = range.row(chunk, k) + threadIdx.x;
    if (i < range.n) sum += T(load(i));
  }
  sum = __impl::sum_lanes(sum);
  if (threadIdx.x == 0) totals[chunk] = sum;
}

// Leaves a total for each chunk. That of a sum is without `first`.
template <bool IsSum, class T, class Load, class Op>
__ADLIR_HOST void fold_chunks(chunking range, Load load, Op op, maybe<T> first, T* totals) {
  if constexpr (IsSum) __impl::sum_kernel __ADLIR_FOR_CHUNKS(range.chunks)(range, load, totals);
  else __impl::fold_kernel __ADLIR_FOR_CHUNKS(range.chunks)(range, load, op, first, totals);
}

template <class T, class Load, class Op>
__ADLIR_BOTH T fold(serial, long n, Load load, T first, Op op) {
  for (long i = 0; i < n; ++i) first = op(first, load(i));
  return first;
}

// The host ends a sum. Another operator may be for the device alone.
template <class T, class Load, class Op>
__ADLIR_HOST T fold(parallel, long n, Load load, T first, Op op) {
  constexpr bool IsSum = is_sum<Op, T>;
  constexpr long most = IsSum ? 256 : 1;
  if (n <= 0) return first;
  chunking range = chunked(n);
  T* totals = __impl::allocate<T>(device, range.chunks);
  __impl::fold_chunks<IsSum, T>(range, load, op, {first, true}, totals);
  while (range.chunks > most) {
    range = chunked(range.chunks);
    T* fewer = __impl::allocate<T>(device, range.chunks);
    __impl::fold_chunks<IsSum, T>(range, __impl::reads(totals), op, {}, fewer);
    cudaFree(totals);
    totals = fewer;
  }
  T parts[most];
  cudaMemcpy(parts, totals, range.chunks * sizeof(T), cudaMemcpyDeviceToHost);
  cudaFree(totals);
  if constexpr (IsSum) {
    std::conditional_t<__is_same(T, float), double, T> total = first;
    for (long k = 0; k < range.chunks; ++k) total += parts[k];
    return total;
  } else {
    return parts[0];
  }
}

}  // namespace thrust::__impl
