// How reductions and scans share out a range: a warp takes a chunk, in rows of 32 elements.
#pragma once

#include <adlir/shuffle_object.h>
#include <adlir/thrust/functors.h>
#include <adlir/thrust/iterators.h>
#include <adlir/thrust/primitives/map.h>

namespace thrust::__impl {

constexpr int chunk_rows = 32, chunk_size = 32 * chunk_rows, block_chunks = 4;
constexpr unsigned all_lanes = 0xffffffff;

#define __ADLIR_FOR_CHUNKS(count) <<<parts_of(count, block_chunks), dim3(32, block_chunks)>>>

struct chunking {
  long n, chunks;
  int rows;
  __ADLIR_MEMBER long row(long chunk, int k) const { return (chunk * rows + k) * 32; }
};

// Rows wait for each other, so a fold or a scan takes shorter chunks of a range that is short.
constexpr chunking chunked(long n) {
  int rows = n > 1 << 21 ? chunk_rows : 4;
  return {n, parts_of(n, 32 * rows), rows};
}

template <class Op, class T>
constexpr bool is_sum =
    (__is_same(Op, plus<T>) || __is_same(Op, plus<>)) && __is_arithmetic(T) && sizeof(T) >= 4;

// A value that may be absent, such as the first of a scan.
template <class T> struct maybe {
  static_assert(__is_constructible(T), "the values of a reduction or a scan need a default constructor");
  T value;
  bool is_present;
};

template <class T, class Op> __ADLIR_BOTH T joined(const maybe<T>& left, const T& right, Op& op) {
  if (left.is_present) return op(left.value, right);
  return right;
}

__ADLIR_DEVICE long chunk_of_warp() { return blockIdx.x * long(block_chunks) + threadIdx.y; }

template <class T> __ADLIR_DEVICE T from_lane(const T& value, int lane) {
  return __adlir::shuffled(value, __adlir::from_lane{all_lanes, lane, 32});
}
template <class T> __ADLIR_DEVICE T from_below(const T& value, int distance) {
  return __adlir::shuffled(value, __adlir::from_below{all_lanes, distance, 32});
}

// A lane's value, joined with those of the `reach` lanes below it. `op` sees no other values.
template <class T, class Op> __ADLIR_DEVICE T scan_lanes(T value, int reach, Op& op) {
  for (int step = 0; step < 5; ++step) {
    T left = __impl::from_below(value, 1 << step);
    if (reach >= 1 << step) value = op(left, value);
  }
  return value;
}

template <class T> __ADLIR_DEVICE T sum_lanes(T value) {
  for (int step = 0; step < 5; ++step) value += __shfl_xor_sync(all_lanes, value, 1 << step);
  return value;
}

// This lane's element of the row that begins at `row`, joined with those before it in that row.
template <class T, class Load, class Op>
__ADLIR_DEVICE T scan_row(long row, long n, Load& load, Op& op) {
  long i = row + threadIdx.x;
  T value = T();
  if (i < n) value = load(i);
  return __impl::scan_lanes(value, i < n ? threadIdx.x : 0, op);
}

// The last row of a range may be short.
__ADLIR_DEVICE int last_lane(long row, long n) { return n - row < 32 ? n - row - 1 : 31; }

}  // namespace thrust::__impl
