// The scan of an array by addition, in one pass over memory. Its transpose runs from the end.
//
// A block takes the next tile, publishes its sum, and waits for those of earlier tiles. They form a
// tree with 32 branches, so the order of all additions is fixed, and no long chain of waits forms.
#pragma once

#include <adlir/thrust/primitives/linear.h>
#include <adlir/thrust/primitives/warps.h>

namespace thrust::__impl {

typedef unsigned long long word;
constexpr int tree_levels = 5, tile_packs = 8;

template <class T> struct alignas(16) pack {
  static constexpr int size = 16 / sizeof(T), tile = block_size * tile_packs * size;
  T items[size];
};

// Each word has 32 bits of the sum and a flag, so that a reader needs no fence.
template <class T> struct notice {
  static constexpr int length = sizeof(T) / 4;
  word words[length];

  __ADLIR_MEMBER void post(T sum) {
    word bits = __builtin_bit_cast(std::conditional_t<length == 1, unsigned, word>, sum);
    for (int k = 0; k < length; ++k) atomicExch(words + k, 1ull << 32 | unsigned(bits >> 32 * k));
  }
  __ADLIR_MEMBER T await() {
    std::conditional_t<length == 1, unsigned, word> bits = 0;
    for (int k = 0; k < length; ++k) {
      word found;
      do found = atomicOr(words + k, 0); while (!found);
      bits |= word(unsigned(found)) << 32 * k;
    }
    return __builtin_bit_cast(T, bits);
  }
};

// The board holds the counter of tiles, and then each level, with room for all tiles or groups.
__ADLIR_BOTH long level_start(long tiles, int level) {
  long start = 1;
  for (int k = 0; k < tree_levels; ++k) start += k < level ? (tiles >> 5 * k) + 1 : 0;
  return start;
}

// The sum of all tiles before this one. Warp k gathers level k.
template <class T> __ADLIR_DEVICE T sum_before(notice<T>* board, int tile, T own) {
  __shared__ T of_levels[tree_levels];
  int lane = threadIdx.x % 32, level = threadIdx.x / 32;
  auto node = [&](int level) {
    return board + level_start(gridDim.x, level) + (tile >> 5 * level);
  };
  if (threadIdx.x == 0) node(0)->post(own);
  if (level < tree_levels) {
    int earlier = tile >> 5 * level & 31;
    T sum = __impl::sum_lanes(lane < earlier ? node(level)[lane - earlier].await() : T());
    if (lane == 0) of_levels[level] = sum;
    if (threadIdx.x == 0 && earlier == 31) node(1)->post(sum + own);
  }
  __syncthreads();
  T before = of_levels[0];
  for (int k = 1; k < tree_levels; ++k) {
    before += of_levels[k];
    bool ends_group = k + 1 < tree_levels && (tile + 1) % (32 << 5 * k) == 0;
    if (ends_group && threadIdx.x == 0) node(k + 1)->post(before + own);
  }
  return before;
}

template <bool IsExclusive, class T>
__global__ void running_sums_kernel(__adlir::input<T> terms, __adlir::input<T> first,
                                    __adlir::output<T> sums, __adlir::zeros<notice<T>> board,
                                    __adlir::direction way) {
  constexpr int size = pack<T>::size;
  __shared__ int ticket;
  __shared__ T of_warps[block_size / 32];
  if (threadIdx.x == 0) ticket = atomicAdd(board.__zeros->words, 1);
  __syncthreads();
  bool back = way.__transposed;
  const T* from = back ? sums.__output : terms.__input;
  T* to = back ? terms.__input : sums.__output;
  int tile = ticket, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  long n = sums.count, start = long(back ? gridDim.x - 1 - tile : tile) * pack<T>::tile;
  bool is_whole = start + pack<T>::tile <= n && (word(from) | word(to)) % 16 == 0;
  auto place = [&](int k, int item) {
    int at = ((warp * tile_packs + k) * 32 + lane) * size + item;
    return start + (back ? pack<T>::tile - 1 - at : at);
  };
  auto item_of = [&](pack<T>& p, int item) -> T& { return p.items[back ? size - 1 - item : item]; };
  auto pack_at = [&](const T* array, int k) {
    return (pack<T>*)(array + place(k, back * (size - 1)));
  };

  pack<T> packs[tile_packs] = {};
  if (from && is_whole) {
    for (int k = 0; k < tile_packs; ++k) packs[k] = *pack_at(from, k);
  } else if (from) {
    for (int k = 0; k < tile_packs; ++k)
      for (int item = 0; item < size; ++item)
        if (place(k, item) < n) item_of(packs[k], item) = from[place(k, item)];
  }

  plus<T> add;
  T of_warp = 0;
  for (int k = 0; k < tile_packs; ++k) {
    T own = 0;
    for (int item = 0; item < size; ++item) own += item_of(packs[k], item);
    T upto = __impl::scan_lanes(own, lane, add), below = __impl::from_below(upto, 1);
    T sum = lane ? of_warp + below : of_warp;
    for (int item = 0; item < size; ++item) {
      T next = sum + item_of(packs[k], item);
      item_of(packs[k], item) = IsExclusive ? sum : next;
      sum = next;
    }
    of_warp += __impl::from_lane(upto, 31);
  }
  if (lane == 0) of_warps[warp] = of_warp;
  __syncthreads();
  T of_tile = 0, offset = 0;
  for (int k = 0; k < block_size / 32; ++k) {
    if (k == warp) offset = of_tile;
    of_tile += of_warps[k];
  }
  T before = __impl::sum_before(board.__zeros, tile, of_tile);
  if (first.__input && !back) before += *first.__input;
  if (first.__input && back && tile == gridDim.x - 1 && threadIdx.x == 0)
    *first.__input = before + of_tile;

  for (int k = 0; k < tile_packs; ++k)
    for (int item = 0; item < size; ++item) packs[k].items[item] += before + offset;
  if (to && is_whole) {
    for (int k = 0; k < tile_packs; ++k) *pack_at(to, k) = packs[k];
  } else if (to) {
    for (int k = 0; k < tile_packs; ++k)
      for (int item = 0; item < size; ++item)
        if (place(k, item) < n) to[place(k, item)] = item_of(packs[k], item);
  }
}

// `first` is null, or one element on the device. `n` is not zero.
template <bool IsExclusive, class T>
__ADLIR_HOST void running_sums(long n, const T* terms, T* sums, T* first = nullptr) {
  long tiles = parts_of(n, pack<T>::tile);
  __impl::running_sums_kernel<IsExclusive, T>
      <<<tiles, block_size>>>({const_cast<T*>(terms), n}, {first, 1}, {sums, n},
                              {nullptr, level_start(tiles, tree_levels)}, {});
}

}  // namespace thrust::__impl
