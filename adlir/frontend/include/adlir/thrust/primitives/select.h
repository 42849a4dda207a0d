// select: calls take(i, k) for the k-th i that passes test(i), and gives their number.
#pragma once

#include <adlir/thrust/primitives/running_sums.h>

namespace thrust::__impl {

// A bit for each element, with counts from which the number before any element follows at once.
struct marks {
  struct row {
    unsigned bits;
    int before;  // in its chunk
  };
  row* rows;
  long* upto;  // the end of each chunk

  __ADLIR_MEMBER bool has(long i) const { return rows[i >> 5].bits >> (i & 31) & 1; }
  __ADLIR_MEMBER long before_chunk(long chunk) const { return chunk ? upto[chunk - 1] : 0; }
  __ADLIR_MEMBER long before(long i) const {
    row own = rows[i >> 5];
    return before_chunk(i / chunk_size) + own.before + __popc(own.bits & ~(all_lanes << (i & 31)));
  }
};

// With `HasFirst`, element 0 is marked and not tested.
template <bool HasFirst, class Test>
__global__ void mark_kernel(long n, long chunks, Test test, marks out) {
  long chunk = chunk_of_warp(), start = chunk * chunk_size;
  if (chunk >= chunks) return;
  unsigned own = 0, skipped = HasFirst && chunk == 0;
  unsigned tested = ::thrust::min<long>(n - start, chunk_size) - skipped;
  for (int k = 0; k < chunk_rows; ++k) {
    unsigned at = 32 * k + threadIdx.x;
    unsigned bits = __ballot_sync(all_lanes, at - skipped < tested && bool(test(start + at)));
    if (k == threadIdx.x) own = bits;
  }
  if (threadIdx.x == 0) own |= skipped;
  plus<int> add;
  int upto = __impl::scan_lanes(__popc(own), threadIdx.x, add), total = __impl::from_lane(upto, 31);
  out.rows[chunk * chunk_rows + threadIdx.x] = {own, upto - __popc(own)};
  if (threadIdx.x == 0) out.upto[chunk] = total;
}

// Owns the marks of a range that is not empty.
class marking {
  long chunks;
  buffer<marks::row> rows;
  buffer<long> upto;

 public:
  template <class Test, bool HasFirst = false>
  __ADLIR_INLINE marking(long n, Test test, std::bool_constant<HasFirst> = {})
      : chunks(parts_of(n, chunk_size)), rows(chunks * chunk_rows), upto(chunks) {
    __impl::mark_kernel<HasFirst> __ADLIR_FOR_CHUNKS(chunks)(n, chunks, test, get());
    // Its type depends on Test only so that a file with no selection has no such kernel.
    typedef std::enable_if_t<sizeof(Test) != 0, long> Count;
    if (chunks > 1) __impl::running_sums<false, Count>(chunks, upto.get(), upto.get());
  }
  __ADLIR_INLINE marks get() const { return {rows.get(), upto.get()}; }
  __ADLIR_INLINE long count() const { return upto.read(chunks - 1); }
};

template <class Take> __ADLIR_HOST void take_marked(long n, marks chosen, Take take) {
  __impl::map(device, n, [=](long i) mutable {
    if (chosen.has(i)) take(i, chosen.before(i));
  });
}

template <class Test, class Take> __ADLIR_BOTH long select(serial, long n, Test test, Take take) {
  long count = 0;
  for (long i = 0; i < n; ++i)
    if (test(i)) take(i, count++);
  return count;
}

template <class Test, class Take> __ADLIR_HOST long select(parallel, long n, Test test, Take take) {
  if (n <= 0) return 0;
  marking chosen(n, test);
  __impl::take_marked(n, chosen.get(), take);
  return chosen.count();
}

}  // namespace thrust::__impl
