// The scans. An inclusive one works in the type of its input, an exclusive one in that of its
// start.
#pragma once

#include <adlir/thrust/algorithms/reductions.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace __impl {

template <bool IsExclusive, class T, class P, class Load, class Out, class Op>
Out scanned(P p, long n, Load load, Out out, Op op, maybe<T> start) {
  __impl::scan<IsExclusive, T>(p, n, load, __impl::writes(out), op, start);
  return out + n;
}

// On the device, an inclusive one with a start works in the type that the operator returns.
template <bool IsExclusive, class P, class Load, class Out, class T, class Op>
Out scanned_from(P p, long n, Load load, Out out, T start, Op op) {
  typedef std::decay_t<decltype(op(start, load(0)))> Result;
  typedef std::conditional_t<IsExclusive || __is_same(P, serial), T, Result> Partial;
  return __impl::scanned<IsExclusive, Partial>(p, n, load, out, op, {Partial(start), true});
}

template <class P, class It, class Out, class Op = plus<>>
Out inclusive_scan(P p, It first, It last, Out out, Op op = {}) {
  return __impl::scanned<false, value_t<It>>(p, last - first, __impl::reads(first), out, op, {});
}
template <class P, class It, class Out, class T, class Op>
Out inclusive_scan(P p, It first, It last, Out out, T start, Op op) {
  return __impl::scanned_from<false>(p, last - first, __impl::reads(first), out,
                                     __impl::fetched(start), op);
}
template <class P, class It, class Out, class T = value_t<It>, class Op = plus<>>
Out exclusive_scan(P p, It first, It last, Out out, T start = T(), Op op = {}) {
  return __impl::scanned_from<true>(p, last - first, __impl::reads(first), out,
                                    __impl::fetched(start), op);
}

template <class P, class It, class Out, class F, class Op>
Out transform_inclusive_scan(P p, It first, It last, Out out, F f, Op op) {
  return __impl::scanned<false, result_t<F, It>>(p, last - first, __impl::applied(f, first), out,
                                                 op, {});
}
template <class P, class It, class Out, class F, class T, class Op>
Out transform_inclusive_scan(P p, It first, It last, Out out, F f, T start, Op op) {
  return __impl::scanned_from<false>(p, last - first, __impl::applied(f, first), out, start, op);
}
template <class P, class It, class Out, class F, class T, class Op>
Out transform_exclusive_scan(P p, It first, It last, Out out, F f, T start, Op op) {
  auto load = [=](long i) mutable { return T(f(__impl::element(first, i))); };
  return __impl::scanned_from<true>(p, last - first, load, out, start, op);
}

template <class P, class Keys, class It, class Out, class Same = equal_to<>, class Op = plus<>>
Out inclusive_scan_by_key(P p, Keys keys, Keys last, It values, Out out, Same same = {},
                          Op op = {}) {
  __impl::scan_segments<false, value_t<It>>(p, last - keys, __impl::changes(keys, same),
                                            __impl::reads(values), __impl::writes(out), op, {});
  return out + (last - keys);
}
template <class P, class Keys, class It, class Out, class T = value_t<It>, class Same = equal_to<>,
          class Op = plus<>>
Out exclusive_scan_by_key(P p, Keys keys, Keys last, It values, Out out, T start = T(),
                          Same same = {}, Op op = {}) {
  __impl::scan_segments<true, fetched_t<T>>(p, last - keys, __impl::changes(keys, same),
                                            __impl::reads(values), __impl::writes(out), op,
                                            {__impl::fetched(start), true});
  return out + (last - keys);
}

}  // namespace __impl

__ADLIR_ALGORITHM(inclusive_scan) __ADLIR_ALGORITHM(exclusive_scan)
__ADLIR_ALGORITHM(transform_inclusive_scan) __ADLIR_ALGORITHM(transform_exclusive_scan)
__ADLIR_ALGORITHM(inclusive_scan_by_key) __ADLIR_ALGORITHM(exclusive_scan_by_key)

}  // namespace thrust

#include <adlir/thrust/close.h>
