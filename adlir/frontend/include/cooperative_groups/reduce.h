// Reductions over a tile. Every thread of the tile gets the result.
#pragma once

#include <cooperative_groups.h>

namespace cooperative_groups {

#define __ADLIR_OPERATOR(name, result) \
  template <class T> struct name { \
    __ADLIR_MEMBER T operator()(T a, T b) const { return result; } \
  };

__ADLIR_OPERATOR(plus, a + b)
__ADLIR_OPERATOR(less, b < a ? b : a)
__ADLIR_OPERATOR(greater, a < b ? b : a)
__ADLIR_OPERATOR(bit_and, a & b)
__ADLIR_OPERATOR(bit_or, a | b)
__ADLIR_OPERATOR(bit_xor, a ^ b)

#undef __ADLIR_OPERATOR

template <unsigned Size, class T, class Op>
__ADLIR_DEVICE T reduce(const thread_block_tile<Size>& tile, T value, Op op) {
  constexpr int steps = __builtin_ctz(Size);
  for (int i = 0; i < steps; ++i) value = op(value, tile.shfl_xor(value, Size / 2 >> i));
  return value;
}

}  // namespace cooperative_groups
