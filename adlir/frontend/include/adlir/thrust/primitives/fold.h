// fold: joins a first value and load(0), load(1)... by an associative operator, in that order.
#pragma once

#include <adlir/thrust/primitives/warps.h>

namespace thrust::__impl {

template <class T, class Load, class Op>
__global__ void fold_kernel(long n, Load load, Op op, maybe<T> first, T* totals) {
  long chunk = chunk_of_warp();
  if (chunk * chunk_size >= n) return;
  T total = first.value;
  for (int k = 0; k < chunk_rows; ++k) {
    long row = chunk * chunk_size + 32 * k;
    if (row < n) {
      T last = __impl::from_lane(__impl::scan_row<T>(row, n, load, op), last_lane(row, n));
      total = __impl::joined<T>({total, k > 0 || (first.is_present && chunk == 0)}, last, op);
    }
  }
  if (threadIdx.x == 0) totals[chunk] = total;
}

// Leaves a total for each chunk.
template <class T, class Load, class Op>
__ADLIR_HOST void fold_chunks(long n, Load load, Op op, maybe<T> first, T* totals) {
  __impl::fold_kernel __ADLIR_FOR_CHUNKS(n)(n, load, op, first, totals);
}

// A sum may be taken in any order, so each thread keeps its own.
constexpr int sum_blocks = 1056;

template <class T, class Load> __global__ void sum_kernel(long n, Load load, T* totals) {
  __shared__ T of_warps[block_size / 32];
  T sum = 0;
  for (long i = blockIdx.x * long(block_size) + threadIdx.x; i < n; i += sum_blocks * block_size)
    sum += T(load(i));
  sum = __impl::sum_lanes(sum);
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int k = 1; k < block_size / 32; ++k) sum += of_warps[k];
    totals[blockIdx.x] = sum;
  }
}

template <class T, class Load> __ADLIR_HOST T sum(long n, Load load) {
  int blocks = ::thrust::min<long>(parts_of(n, block_size), sum_blocks);
  buffer<T> totals(blocks);
  __impl::sum_kernel<<<blocks, block_size>>>(n, load, totals.get());
  T parts[sum_blocks];
  cudaMemcpy(parts, totals.get(), blocks * sizeof(T), cudaMemcpyDeviceToHost);
  std::conditional_t<__is_same(T, float), double, T> total = 0;
  for (int k = 0; k < blocks; ++k) total += parts[k];
  return total;
}

template <class T, class Load, class Op>
__ADLIR_BOTH T fold(serial, long n, Load load, T first, Op op) {
  for (long i = 0; i < n; ++i) first = op(first, load(i));
  return first;
}

template <class T, class Load, class Op>
__ADLIR_HOST T fold(parallel, long n, Load load, T first, Op op) {
  if (n <= 0) return first;
  if constexpr (is_sum<Op, T>) {
    return first + __impl::sum<T>(n, load);
  } else {
    long left = parts_of(n, chunk_size);
    T* totals = __impl::allocate<T>(device, left);
    __impl::fold_chunks<T>(n, load, op, {first, true}, totals);
    for (; left > 1; left = parts_of(left, chunk_size)) {
      T* fewer = __impl::allocate<T>(device, parts_of(left, chunk_size));
      __impl::fold_chunks<T>(left, __impl::reads(totals), op, {}, fewer);
      cudaFree(totals);
      totals = fewer;
    }
    T total = *device_ptr<T>(totals);
    cudaFree(totals);
    return total;
  }
}

}  // namespace thrust::__impl
