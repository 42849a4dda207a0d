// The algorithms that treat each element by itself.
#pragma once

#include <adlir/thrust/functors.h>
#include <adlir/thrust/iterators.h>
#include <adlir/thrust/primitives/map.h>

#include <adlir/thrust/open.h>

namespace thrust {
namespace __impl {

// f of the elements of one or two iterators, as a function of their index.
template <class F, class It> auto applied(F f, It it) {
  return [f, it = __impl::bare(it)](long i) mutable { return f(__impl::element(it, i)); };
}
template <class F, class It, class Other> auto applied(F f, It it, Other other) {
  return [f, it = __impl::bare(it), other = __impl::bare(other)](long i) mutable {
    return f(__impl::element(it, i), __impl::element(other, i));
  };
}

template <class T> auto equals(T value) {
  return [value = __impl::fetched(value)](const auto& x) { return x == value; };
}

template <class P, class It, class Count, class F> It for_each_n(P p, It first, Count n, F f) {
  __impl::map(p, n, [=](long i) mutable { f(__impl::element(first, i)); });
  return first + n;
}
template <class P, class It, class F> It for_each(P p, It first, It last, F f) {
  return __impl::for_each_n(p, first, last - first, f);
}

template <class P, class It, class Out, class F>
Out transform(P p, It first, It last, Out out, F f) {
  return __impl::produce(p, last - first, out, __impl::applied(f, first));
}
template <class P, class It, class Other, class Out, class F>
Out transform(P p, It first, It last, Other other, Out out, F f) {
  return __impl::produce(p, last - first, out, __impl::applied(f, first, other));
}

// Sets out[i] to value(i) where test(i).
template <class P, class Out, class Value, class Test>
Out produce_if(P p, long n, Out out, Value value, Test test) {
  __impl::map(p, n, [=](long i) mutable {
    if (test(i)) __impl::element(out, i) = value(i);
  });
  return out + n;
}

template <class P, class It, class Stencil, class Out, class F, class Test>
Out transform_if(P p, It first, It last, Stencil stencil, Out out, F f, Test test) {
  return __impl::produce_if(p, last - first, out, __impl::applied(f, first),
                            __impl::applied(test, stencil));
}
template <class P, class It, class Out, class F, class Test>
Out transform_if(P p, It first, It last, Out out, F f, Test test) {
  return __impl::transform_if(p, first, last, first, out, f, test);
}
template <class P, class It, class Other, class Stencil, class Out, class F, class Test>
Out transform_if(P p, It first, It last, Other other, Stencil stencil, Out out, F f, Test test) {
  return __impl::produce_if(p, last - first, out, __impl::applied(f, first, other),
                            __impl::applied(test, stencil));
}

template <class P, class It, class F> void tabulate(P p, It first, It last, F f) {
  __impl::produce(p, last - first, first, [=](long i) mutable { return f(ptrdiff_t(i)); });
}

template <class P, class It, class T = value_t<It>>
void sequence(P p, It first, It last, T start = T(0), T step = T(1)) {
  __impl::tabulate(p, first, last, [=](long i) { return T(start + step * T(i)); });
}

template <class P, class It, class Count, class F> It generate_n(P p, It first, Count n, F f) {
  return __impl::produce(p, n, first, [=](long) mutable { return f(); });
}
template <class P, class It, class F> void generate(P p, It first, It last, F f) {
  __impl::generate_n(p, first, last - first, f);
}

template <class T> auto always(T value) {
  return [value = __impl::fetched(value)](long) { return value; };
}

template <class P, class It, class Count, class T> It fill_n(P p, It first, Count n, T value) {
  return __impl::produce(p, n, first, __impl::always(value));
}
template <class P, class It, class T> void fill(P p, It first, It last, T value) {
  __impl::fill_n(p, first, last - first, value);
}
template <class P, class It, class Count, class T>
It uninitialized_fill_n(P p, It first, Count n, T value) {
  return __impl::fill_n(p, first, n, value);
}
template <class P, class It, class T> void uninitialized_fill(P p, It first, It last, T value) {
  __impl::fill(p, first, last, value);
}

template <class P, class It, class Stencil, class Test, class T>
void replace_if(P p, It first, It last, Stencil stencil, Test test, T value) {
  __impl::produce_if(p, last - first, first, __impl::always(value), __impl::applied(test, stencil));
}
template <class P, class It, class Test, class T>
void replace_if(P p, It first, It last, Test test, T value) {
  __impl::replace_if(p, first, last, first, test, value);
}
template <class P, class It, class T> void replace(P p, It first, It last, T old, T value) {
  __impl::replace_if(p, first, last, __impl::equals(old), value);
}

template <class P, class It, class Stencil, class Out, class Test, class T>
Out replace_copy_if(P p, It first, It last, Stencil stencil, Out out, Test test, T value) {
  __impl::map(p, last - first, [=, value = __impl::fetched(value)](long i) mutable {
    if (test(__impl::element(stencil, i))) __impl::element(out, i) = value;
    else __impl::element(out, i) = __impl::value_at(first, i);
  });
  return out + (last - first);
}
template <class P, class It, class Out, class Test, class T>
Out replace_copy_if(P p, It first, It last, Out out, Test test, T value) {
  return __impl::replace_copy_if(p, first, last, first, out, test, value);
}
template <class P, class It, class Out, class T>
Out replace_copy(P p, It first, It last, Out out, T old, T value) {
  return __impl::replace_copy_if(p, first, last, out, __impl::equals(old), value);
}

}  // namespace __impl

__ADLIR_ALGORITHM(for_each) __ADLIR_ALGORITHM(for_each_n)
__ADLIR_ALGORITHM(transform) __ADLIR_ALGORITHM(transform_if)
__ADLIR_ALGORITHM(tabulate) __ADLIR_ALGORITHM(sequence)
__ADLIR_ALGORITHM(generate) __ADLIR_ALGORITHM(generate_n)
__ADLIR_ALGORITHM(fill) __ADLIR_ALGORITHM(fill_n)
__ADLIR_ALGORITHM(uninitialized_fill) __ADLIR_ALGORITHM(uninitialized_fill_n)
__ADLIR_ALGORITHM(replace) __ADLIR_ALGORITHM(replace_if)
__ADLIR_ALGORITHM(replace_copy) __ADLIR_ALGORITHM(replace_copy_if)

}  // namespace thrust

#include <adlir/thrust/close.h>
