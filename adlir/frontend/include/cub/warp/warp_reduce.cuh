// cub::WarpReduce. The first lane of each logical warp gets the result.
#pragma once

#include <adlir/shuffle_object.h>
#include <cub/thread/thread_operators.cuh>

namespace __adlir {

// Combines, in order, the values of the first `valid` lanes of a group of Width, a power of two.
template <int Width, class T, class Op>
__ADLIR_DEVICE T reduce_to_first(unsigned mask, T value, Op op, int valid) {
  constexpr int steps = __builtin_ctz(Width);
  int lane = rank_in_block() % Width;
  for (int i = 0; i < steps; ++i) {
    T above = shuffled(value, from_above{mask, 1 << i, Width});
    if (lane + (1 << i) < valid) value = op(value, above);
  }
  return value;
}

template <class T, int Count, class Op> __ADLIR_DEVICE T fold(const T (&items)[Count], Op op) {
  T total = items[0];
  for (int i = 1; i < Count; ++i) total = op(total, items[i]);
  return total;
}

}  // namespace __adlir

namespace cub {

template <class T, int Threads = 32, int LegacyArch = 0> class WarpReduce {
  static_assert(Threads > 0 && Threads <= 32, "a logical warp has 1 to 32 threads");

 public:
  struct TempStorage {};

  __ADLIR_MEMBER WarpReduce(TempStorage&) {}

  // A warp holds only one logical warp whose size is not a power of two.
  template <class Op> __ADLIR_MEMBER T Reduce(T value, Op op, int valid = Threads) {
    valid = min(valid, Threads);
    if constexpr ((Threads & (Threads - 1)) == 0) {
      return __adlir::reduce_to_first<Threads>(__adlir::group_mask<Threads>(), value, op, valid);
    } else {
      return __adlir::reduce_to_first<32>((1u << Threads) - 1, value, op, valid);
    }
  }
  template <int Count, class Op> __ADLIR_MEMBER T Reduce(const T (&items)[Count], Op op) {
    return Reduce(__adlir::fold(items, op), op);
  }

  __ADLIR_MEMBER T Sum(T value, int valid = Threads) { return Reduce(value, cub::Sum(), valid); }
  __ADLIR_MEMBER T Min(T value, int valid = Threads) { return Reduce(value, cub::Min(), valid); }
  __ADLIR_MEMBER T Max(T value, int valid = Threads) { return Reduce(value, cub::Max(), valid); }
  template <int Count> __ADLIR_MEMBER T Sum(const T (&items)[Count]) {
    return Reduce(items, cub::Sum());
  }
};

}  // namespace cub
