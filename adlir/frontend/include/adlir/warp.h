// Votes, shuffles, matches and reductions within a warp.
#pragma once

__ADLIR_DEVICE unsigned __activemask() { return __adlir_activemask(); }
__ADLIR_DEVICE unsigned __ballot_sync(unsigned mask, int vote) {
  return __adlir_ballot(mask, vote != 0) & mask;
}
__ADLIR_DEVICE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
__ADLIR_DEVICE int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
__ADLIR_DEVICE int __uni_sync(unsigned mask, int vote) {
  return __all_sync(mask, vote) | __all_sync(mask, !vote);
}

#define __ADLIR_SHUFFLE(name, mode, Lane, T, S) \
  __ADLIR_DEVICE T name(unsigned mask, T value, Lane lane, int width = warpSize) { \
    return __adlir_shfl_##mode##_##S(mask, value, lane, width); \
  }
#define __ADLIR_SHUFFLES(T, S) \
  __ADLIR_SHUFFLE(__shfl_sync, idx, int, T, S) \
  __ADLIR_SHUFFLE(__shfl_up_sync, up, unsigned, T, S) \
  __ADLIR_SHUFFLE(__shfl_down_sync, down, unsigned, T, S) \
  __ADLIR_SHUFFLE(__shfl_xor_sync, xor, int, T, S)
#define __ADLIR_TYPES(X) \
  X(int, i32) X(unsigned, i32) X(long, i64) X(unsigned long, i64) X(long long, i64) \
  X(unsigned long long, i64) X(float, f32) X(double, f64)

__ADLIR_TYPES(__ADLIR_SHUFFLES)

namespace __adlir {

typedef int bits_i32, bits_f32;
typedef long long bits_i64, bits_f64;

// Both loops take their lanes from a ballot, because `mask` may name threads that have exited.
template <class T> __ADLIR_DEVICE unsigned lanes_holding(unsigned mask, T value) {
  unsigned members = __ballot_sync(mask, 1), same = 0;
  for (int lane = 0; lane < warpSize; ++lane) {
    if (members >> lane & 1) same |= unsigned(__shfl_sync(mask, value, lane) == value) << lane;
  }
  return same;
}

template <class T, class Op> __ADLIR_DEVICE T reduce_lanes(unsigned mask, T value, Op op) {
  unsigned members = __ballot_sync(mask, 1);
  if (members == 0xffffffff) {
    for (int i = 0; i < 5; ++i) value = op(value, __shfl_xor_sync(mask, value, 1 << i));
    return value;
  }
  int first = __builtin_ctz(members);
  T total = __shfl_sync(mask, value, first);
  for (int lane = first + 1; lane < warpSize; ++lane) {
    if (members >> lane & 1) total = op(total, __shfl_sync(mask, value, lane));
  }
  return total;
}

}  // namespace __adlir

#define __ADLIR_MATCH(T, S) \
  __ADLIR_DEVICE unsigned __match_any_sync(unsigned mask, T value) { \
    return __adlir::lanes_holding(mask, __builtin_bit_cast(__adlir::bits_##S, value)); \
  } \
  __ADLIR_DEVICE unsigned __match_all_sync(unsigned mask, T value, int* all_equal) { \
    auto bits = __builtin_bit_cast(__adlir::bits_##S, value); \
    int first = __builtin_ctz(__ballot_sync(mask, 1)); \
    int equal = __all_sync(mask, __shfl_sync(mask, bits, first) == bits); \
    *all_equal = equal; \
    return equal ? mask : 0; \
  }
#define __ADLIR_REDUCE(name, T, result) \
  __ADLIR_DEVICE T __reduce_##name##_sync(unsigned mask, T value) { \
    struct Op { \
      __ADLIR_MEMBER T operator()(T a, T b) const { return result; } \
    }; \
    return __adlir::reduce_lanes(mask, value, Op()); \
  }

__ADLIR_TYPES(__ADLIR_MATCH)
__ADLIR_REDUCE(add, int, unsigned(a) + b)
__ADLIR_REDUCE(min, int, min(a, b))
__ADLIR_REDUCE(max, int, max(a, b))
__ADLIR_REDUCE(add, unsigned, a + b)
__ADLIR_REDUCE(min, unsigned, min(a, b))
__ADLIR_REDUCE(max, unsigned, max(a, b))
__ADLIR_REDUCE(and, unsigned, a & b)
__ADLIR_REDUCE(or, unsigned, a | b)
__ADLIR_REDUCE(xor, unsigned, a ^ b)

#undef __ADLIR_SHUFFLE
#undef __ADLIR_SHUFFLES
#undef __ADLIR_TYPES
#undef __ADLIR_MATCH
#undef __ADLIR_REDUCE
