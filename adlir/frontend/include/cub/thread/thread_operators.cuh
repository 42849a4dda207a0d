// CUB's reduction operators.
#pragma once

namespace cub {

#define __ADLIR_OPERATOR(Name, result) \
  struct Name { \
    template <class T> __host__ __ADLIR_MEMBER T operator()(T a, T b) const { return result; } \
  };

__ADLIR_OPERATOR(Sum, a + b)
__ADLIR_OPERATOR(Min, b < a ? b : a)
__ADLIR_OPERATOR(Max, b > a ? b : a)

#undef __ADLIR_OPERATOR

}  // namespace cub
