// The scan and the fold of segments. One begins at 0, and at each other i for which starts(i).
#pragma once

#include <adlir/thrust/primitives/scan.h>
#include <adlir/thrust/primitives/select.h>

namespace thrust::__impl {

// Of some neighbouring elements: whether a segment begins among them, and all since the last did.
template <class T> struct run {
  T value;
  int has_start;
};

template <class T, class Op> struct join_runs {
  mutable Op op;
  __ADLIR_MEMBER run<T> operator()(const run<T>& left, const run<T>& right) const {
    if (right.has_start) return right;
    return {T(op(left.value, right.value)), left.has_start};
  }
};

// `first` comes before each segment. starts(i + 1) comes before store(i, s).
template <bool IsExclusive, class T, class Starts, class Load, class Store, class Op>
__ADLIR_BOTH void scan_segments(serial, long n, Starts starts, Load load, Store store, Op op,
                                maybe<T> first) {
  maybe<T> before = first;
  for (long i = 0; i < n; ++i) {
    bool is_last = i + 1 < n && starts(i + 1);
    T upto = __impl::joined<T>(before, load(i), op);
    store(i, IsExclusive ? before.value : upto);
    before = {upto, true};
    if (is_last) before = first;
  }
}

template <bool IsExclusive, class T, class Starts, class Load, class Store, class Op>
__ADLIR_HOST void scan_segments(parallel, long n, Starts starts, Load load, Store store, Op op,
                                maybe<T> first) {
  if (n <= 0) return;
  marking owner(n, starts, std::true_type());
  marks heads = owner.get();
  auto load_run = [=](long i) mutable -> run<T> {
    T value = load(i);
    if (!heads.has(i)) return {value, false};
    return {__impl::joined(first, value, op), true};
  };
  auto store_run = [=](long i, run<T> found) mutable {
    if (IsExclusive && heads.has(i)) found.value = first.value;
    store(i, found.value);
  };
  __impl::scan_chunks<IsExclusive, 4, run<T>>(n, load_run, store_run, join_runs<T, Op>{op}, {});
}

// Each segment gets what the chunk in which it begins has of it. `leads` get what each chunk has
// before its first start, if there is anything.
template <class T, class Load, class Op>
__global__ void segments_kernel(long n, marks heads, Load load, Op op, T* totals, T* leads) {
  long chunk = chunk_of_warp();
  if (chunk * chunk_size >= n) return;
  int lane = threadIdx.x;
  long earlier = heads.before_chunk(chunk);
  auto finish = [&](int starts_so_far, const T& total) {
    if (starts_so_far) totals[earlier + starts_so_far - 1] = total;
    else leads[chunk] = total;
  };
  T open = T();
  for (int k = 0; k < chunk_rows; ++k) {
    long row = chunk * chunk_size + 32 * k, i = row + lane;
    if (row < n) {
      auto [bits, count] = heads.rows[chunk * chunk_rows + k];
      T value = T();
      if (i < n) value = load(i);
      // The lanes of a sum keep their own parts of the open segment, until it ends.
      if (is_sum<Op, T> && !bits) {
        open = op(open, value);
      } else {
        if constexpr (is_sum<Op, T>) open = __impl::sum_lanes(open);
        if (lane == 0 && bits & 1 && k > 0) finish(count, open);
        unsigned upto = bits << (31 - lane);
        value = __impl::scan_lanes(value, i >= n ? 0 : upto ? __clz(upto) : lane, op);
        if (!upto && i < n) value = __impl::joined<T>({open, k > 0}, value, op);
        if (bits >> lane & 2) finish(count + __popc(upto), value);
        open = __impl::from_lane(value, last_lane(row, n));
        if (is_sum<Op, T> && lane) open = T();
      }
    }
  }
  if constexpr (is_sum<Op, T>) open = __impl::sum_lanes(open);
  if (lane == 0) finish(heads.upto[chunk] - earlier, open);
}

// Calls label(i, k) for the first element of segment k, and store(k, total). Gives their number.
template <class T, class Starts, class Load, class Label, class Store, class Op>
__ADLIR_BOTH long fold_segments(serial, long n, Starts starts, Load load, Label label, Store store,
                                Op op) {
  long count = 0;
  for (long i = 0; i < n; ++count) {
    long head = i;
    T total = load(i);
    while (++i < n && !starts(i)) total = op(total, load(i));
    label(head, count);
    store(count, total);
  }
  return count;
}

// Joins the `leads` of the chunks that a segment runs into, and then joins its total with that.
template <class T, class Op>
__ADLIR_HOST void join_leads(long chunks, marks heads, Op op, T* totals, T* leads) {
  auto has_lead = [=](long chunk) { return !heads.has(chunk * chunk_size); };
  auto has_start = [=](long chunk) { return heads.upto[chunk] > heads.before_chunk(chunk); };
  auto load = [=](long chunk) -> run<T> {
    return {leads[chunk], !has_lead(chunk) || has_start(chunk - 1)};
  };
  auto store = [=](long chunk, const run<T>& found) mutable {
    if (has_lead(chunk) && (has_start(chunk) || chunk + 1 == chunks || !has_lead(chunk + 1))) {
      T& total = totals[heads.before_chunk(chunk) - 1];
      total = op(total, found.value);
    }
  };
  __impl::scan_chunks<false, 3, run<T>>(chunks, load, store, join_runs<T, Op>{op}, {});
}

template <class T, class Starts, class Load, class Label, class Store, class Op>
__ADLIR_HOST long fold_segments(parallel, long n, Starts starts, Load load, Label label,
                                Store store, Op op) {
  if (n <= 0) return 0;
  marking heads(n, starts, std::true_type());
  long chunks = parts_of(n, chunk_size), count = heads.count();
  buffer<T> totals(count), leads(chunks);
  __impl::segments_kernel __ADLIR_FOR_CHUNKS(chunks)(n, heads.get(), load, op, totals.get(),
                                                     leads.get());
  if (chunks > 1) __impl::join_leads(chunks, heads.get(), op, totals.get(), leads.get());
  if constexpr (!__is_same(Label, sink)) __impl::take_marked(n, heads.get(), label);
  __impl::map(device, count, [store, all = totals.get()](long k) mutable { store(k, all[k]); });
  return count;
}

}  // namespace thrust::__impl
