// Function objects, and the placeholders from which expressions make more.
#pragma once

#include <__functional/not_fn.h>
#include <adlir/cuda_operators.h>
#include <thrust/tuple.h>

#include <adlir/thrust/open.h>

namespace thrust {

using ::cuda::maximum, ::cuda::minimum;
using ::std::bit_and, ::std::bit_or, ::std::bit_xor, ::std::divides, ::std::equal_to;
using ::std::greater, ::std::greater_equal, ::std::less, ::std::less_equal, ::std::logical_and;
using ::std::logical_not, ::std::logical_or, ::std::minus, ::std::modulus, ::std::multiplies;
using ::std::negate, ::std::not_equal_to, ::std::plus;

template <class A, class R> struct unary_function {
  typedef A argument_type;
  typedef R result_type;
};
template <class A, class B, class R> struct binary_function {
  typedef A first_argument_type;
  typedef B second_argument_type;
  typedef R result_type;
};

#define __ADLIR_UNARY(name, value) \
  template <class T = void> struct name { \
    constexpr T operator()(const T& x) const { return value; } \
  }; \
  template <> struct name<void> { \
    template <class T> constexpr auto operator()(const T& x) const { return value; } \
  };

__ADLIR_UNARY(identity, x)
__ADLIR_UNARY(square, x* x)

#undef __ADLIR_UNARY

template <class A = void, class B = void> struct project1st {
  template <class T, class U> constexpr T operator()(const T& a, const U&) const { return a; }
};
template <class A = void, class B = void> struct project2nd {
  template <class T, class U> constexpr U operator()(const T&, const U& b) const { return b; }
};

template <class F> struct not_fn_t {
  mutable F f;
  template <class... A> bool operator()(A&&... a) const { return !f(std::forward<A>(a)...); }
};
template <class F> not_fn_t<F> not_fn(F f) { return {f}; }
template <class F> not_fn_t<F> not1(F f) { return {f}; }
template <class F> not_fn_t<F> not2(F f) { return {f}; }

template <class F> class zip_function {
  mutable F f;

 public:
  zip_function() = default;
  zip_function(F f) : f(f) {}
  template <class Tuple> decltype(auto) operator()(Tuple&& parts) const {
    return std::apply([this](auto&&... a) -> decltype(auto) { return f(a...); }, parts);
  }
  F& underlying_function() const { return f; }
};
template <class F> zip_function<F> make_zip_function(F f) { return f; }

template <class T, class Less = less<>> T min(const T& a, const T& b, Less before = {}) {
  if (before(b, a)) return b;
  return a;
}
template <class T, class Less = less<>> T max(const T& a, const T& b, Less before = {}) {
  if (before(a, b)) return b;
  return a;
}

namespace placeholders {

template <class F> struct actor;

template <class T> auto __term(T value) {
  return [value](auto&...) { return value; };
}
template <class F> F __term(actor<F> a) { return a.f; }
template <class F> constexpr actor<F> __actor(F f) { return {f}; }

// `f` takes all the arguments of the expression.
template <class F> struct actor {
  F f;
  template <class... A> decltype(auto) operator()(A&&... a) const { return f(a...); }
  template <class T> auto operator=(T right) const {
    return __actor([a = f, b = __term(right)](auto&... x) { return a(x...) = b(x...); });
  }
};

template <int K> struct __argument {
  template <class... A> auto& operator()(A&... a) const { return std::get<K>(std::tie(a...)); }
};

constexpr actor<__argument<0>> _1 = {};
constexpr actor<__argument<1>> _2 = {};
constexpr actor<__argument<2>> _3 = {};
constexpr actor<__argument<3>> _4 = {};
constexpr actor<__argument<4>> _5 = {};
constexpr actor<__argument<5>> _6 = {};
constexpr actor<__argument<6>> _7 = {};
constexpr actor<__argument<7>> _8 = {};
constexpr actor<__argument<8>> _9 = {};
constexpr actor<__argument<9>> _10 = {};

template <class T> constexpr bool __is_actor = false;
template <class F> constexpr bool __is_actor<actor<F>> = true;

#define __ADLIR_INFIX(symbol) \
  template <class A, class B, class = std::enable_if_t<__is_actor<A> || __is_actor<B>>> \
  auto operator symbol(A left, B right) { \
    return __actor([a = __term(left), b = __term(right)](auto&... x) { \
      return a(x...) symbol b(x...); \
    }); \
  }
#define __ADLIR_UPDATING(symbol) __ADLIR_INFIX(symbol) __ADLIR_INFIX(symbol## =)
#define __ADLIR_PREFIX(symbol) \
  template <class F> auto operator symbol(actor<F> operand) { \
    return __actor([a = operand.f](auto&... x) { return symbol a(x...); }); \
  }
#define __ADLIR_STEP(symbol) \
  __ADLIR_PREFIX(symbol) \
  template <class F> auto operator symbol(actor<F> operand, int) { \
    return __actor([a = operand.f](auto&... x) { return a(x...) symbol; }); \
  }

__ADLIR_UPDATING(+) __ADLIR_UPDATING(-) __ADLIR_UPDATING(*) __ADLIR_UPDATING(/)
__ADLIR_UPDATING(%) __ADLIR_UPDATING(&) __ADLIR_UPDATING(|) __ADLIR_UPDATING(^)
__ADLIR_UPDATING(<<) __ADLIR_UPDATING(>>) __ADLIR_INFIX(&&) __ADLIR_INFIX(||)
__ADLIR_INFIX(==) __ADLIR_INFIX(!=) __ADLIR_INFIX(<) __ADLIR_INFIX(>) __ADLIR_INFIX(<=)
__ADLIR_INFIX(>=) __ADLIR_PREFIX(+) __ADLIR_PREFIX(-) __ADLIR_PREFIX(!) __ADLIR_PREFIX(~)
__ADLIR_STEP(++) __ADLIR_STEP(--)

#undef __ADLIR_INFIX
#undef __ADLIR_UPDATING
#undef __ADLIR_PREFIX
#undef __ADLIR_STEP

}  // namespace placeholders
}  // namespace thrust

#include <adlir/thrust/close.h>
