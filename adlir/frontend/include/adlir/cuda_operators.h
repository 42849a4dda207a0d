// The function objects of reductions, without the second that all of <functional> takes to parse.
#pragma once

#include <__functional/identity.h>
#include <__functional/operations.h>
#include <adlir/cuda_std.h>

namespace cuda {

// A tie goes to the first operand.
#define __ADLIR_PICK(name, takes_second) \
  template <class T = void> struct name { \
    __host__ __ADLIR_MEMBER constexpr T operator()(T a, T b) const { \
      if (takes_second) return b; \
      return a; \
    } \
  }; \
  template <> struct name<void> { \
    template <class A, class B> \
    __host__ __ADLIR_MEMBER constexpr auto operator()(A a, B b) const { \
      return name<::std::common_type_t<A, B>>()(a, b); \
    } \
  };

__ADLIR_PICK(minimum, b < a)
__ADLIR_PICK(maximum, a < b)

#undef __ADLIR_PICK

template <class Result, class F> __ADLIR_BOTH auto proclaim_return_type(F f) {
  return [f](auto&&... a) -> Result { return f(static_cast<decltype(a)>(a)...); };
}

}  // namespace cuda
