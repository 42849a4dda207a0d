// The stable sort of numbers, a byte at a time. Given the keys, a pass only moves elements, so it
// is linear, and its transpose moves them back.
#pragma once

#include <adlir/thrust/primitives/running_sums.h>

namespace thrust::__impl {

constexpr int radix = block_size, radix_items = 16, radix_tile = block_size * radix_items;

template <int Size>
using bits_t = std::conditional_t<
    Size == 1, unsigned char,
    std::conditional_t<Size == 2, unsigned short, std::conditional_t<Size == 4, unsigned, word>>>;

// The byte of a key that one pass sorts by. Both zeros are one key.
struct digit_of {
  int shift;
  unsigned flip;  // 255 for a falling order

  template <class K> __ADLIR_MEMBER unsigned operator()(K key) const {
    typedef bits_t<sizeof(K)> Bits;
    constexpr Bits sign = Bits(1) << (8 * sizeof(K) - 1);
    Bits bits = __builtin_bit_cast(Bits, key);
    if constexpr (__is_floating_point(K)) bits = bits > sign ? ~bits : bits | sign;
    else if constexpr (__is_signed(K)) bits ^= sign;
    return (bits >> shift ^ flip) & (radix - 1);
  }
};

// counts[digit * tiles + tile]
template <class K>
__global__ void count_digits_kernel(const K* keys, long n, digit_of digit, unsigned* counts) {
  __shared__ unsigned found[radix];
  found[threadIdx.x] = 0;
  __syncthreads();
  long start = blockIdx.x * long(radix_tile) + threadIdx.x;
  K own[radix_items] = {};
  for (int k = 0; k < radix_items; ++k)
    if (start + k * block_size < n) own[k] = keys[start + k * block_size];
  for (int k = 0; k < radix_items; ++k)
    if (start + k * block_size < n) atomicAdd(found + digit(own[k]), 1);
  __syncthreads();
  counts[threadIdx.x * long(gridDim.x) + blockIdx.x] = found[threadIdx.x];
}

// Where a pass takes the elements of one tile: first to their `places` in shared memory, in order.
struct tile_routes {
  long start;
  int count;
  int places[radix_items];
  unsigned char* digits;  // by place
  unsigned* shifts;       // by digit: from a place to the output

  __ADLIR_MEMBER int source(int k) const {
    return (threadIdx.x / 32 * radix_items + k) * 32 + threadIdx.x % 32;
  }

  template <class K>
  __ADLIR_MEMBER tile_routes(const K* keys, long n, digit_of digit, const unsigned* offsets) {
    constexpr int warps = block_size / 32;
    __shared__ unsigned char all_digits[radix_tile];
    __shared__ unsigned all_shifts[radix];
    __shared__ int counts[warps][radix], of_warps[warps];
    digits = all_digits, shifts = all_shifts;
    start = blockIdx.x * long(radix_tile), count = ::thrust::min<long>(n - start, radix_tile);
    int t = threadIdx.x, lane = t % 32, warp = t / 32;
    unsigned offset = offsets[t * long(gridDim.x) + blockIdx.x], own[radix_items];
    for (int k = 0; k < radix_items; ++k) {
      unsigned found = digit(keys[start + ::min(source(k), count - 1)]);
      own[k] = source(k) < count ? found : radix - 1;
    }
    for (int k = 0; k < warps; ++k) counts[k][t] = 0;
    __syncthreads();

    for (int k = 0; k < radix_items; ++k) {
      unsigned peers = all_lanes;
      for (int bit = 0; bit < 8; ++bit) {
        bool is_set = own[k] & 1 << bit;
        peers &= __ballot_sync(all_lanes, is_set) ^ (is_set ? 0 : all_lanes);
      }
      places[k] = counts[warp][own[k]] + __popc(peers & ~(all_lanes << lane));
      __syncwarp();
      if (peers >> lane == 1) counts[warp][own[k]] = places[k] + 1;
      __syncwarp();
    }
    __syncthreads();

    int total = 0;
    for (int k = 0; k < warps; ++k) total += counts[k][t];
    plus<int> add;
    int place = __impl::scan_lanes(total, lane, add);
    if (lane == 31) of_warps[warp] = place;
    __syncthreads();
    place -= total;
    for (int k = 0; k < warps; ++k) place += k < warp ? of_warps[k] : 0;
    shifts[t] = offset - place;
    for (int k = 0; k < warps; ++k) place += ::cuda::std::exchange(counts[k][t], place);
    __syncthreads();
    for (int k = 0; k < radix_items; ++k) digits[places[k] += counts[warp][own[k]]] = own[k];
  }

  template <class T> __ADLIR_MEMBER void move(T* before, T* after, void* room, bool back) const {
    typedef bits_t<sizeof(T)> Bits;
    Bits *unsorted = (Bits*)before + start, *sorted = (Bits*)after, *stage = (Bits*)room;
    auto target = [&](int place) { return shifts[digits[place]] + place; };
    auto place = [&](int k) { return k * block_size + int(threadIdx.x); };
    Bits own[radix_items];
    if (back) __syncthreads();
    for (int k = 0; k < radix_items; ++k)
      own[k] =
          back ? sorted[target(::min(place(k), count - 1))] : unsorted[::min(source(k), count - 1)];
    if (!back) __syncthreads();
    for (int k = 0; k < radix_items; ++k) stage[back ? place(k) : places[k]] = own[k];
    __syncthreads();
    for (int k = 0; k < radix_items; ++k) {
      if (back && source(k) < count) unsorted[source(k)] = stage[places[k]];
      if (!back && place(k) < count) sorted[target(place(k))] = stage[place(k)];
    }
  }
};

template <class K, class V>
__global__ __launch_bounds__(block_size, 3) void radix_kernel(
    __adlir::given<K> order, __adlir::given<unsigned> offsets, digit_of digit,
    __adlir::input<K> keys, __adlir::output<K> sorted_keys, __adlir::input<V> values,
    __adlir::output<V> sorted_values, __adlir::direction way) {
  __shared__ bits_t<(sizeof(K) > sizeof(V) ? sizeof(K) : sizeof(V))> room[radix_tile];
  tile_routes routes(order.__given, order.count, digit, offsets.__given);
  if (keys.__input) routes.move(keys.__input, sorted_keys.__output, room, way.__transposed);
  if (values.__input) routes.move(values.__input, sorted_values.__output, room, way.__transposed);
}

template <class K, class Less>
constexpr bool is_rising = __is_same(Less, less<K>) || __is_same(Less, less<>);
template <class K, class Less>
constexpr bool is_falling = __is_same(Less, greater<K>) || __is_same(Less, greater<>);
template <class K, class Less>
constexpr bool has_digits = (is_rising<K, Less> || is_falling<K, Less>) && __is_arithmetic(K) &&
                            sizeof(K) <= 8 && !__is_same(K, bool);

// Whether a pass can move such values itself.
template <class V> constexpr bool is_word = sizeof(V) <= 8 && sizeof(V) == alignof(V);

// `values` may be null.
template <class Less, class K, class V> __ADLIR_HOST void radix_sort(long n, K* keys, V* values) {
  long tiles = parts_of(n, radix_tile), cells = radix * tiles;
  buffer<unsigned> offsets(cells);
  buffer<K> spare_keys(n);
  buffer<V> spare_values(values ? n : 0);
  K *k = keys, *to_k = spare_keys.get();
  V *v = values, *to_v = values ? spare_values.get() : nullptr;
  for (int shift = 0; shift < 8 * sizeof(K); shift += 8) {
    digit_of digit = {shift, is_falling<K, Less> ? radix - 1u : 0};
    __impl::count_digits_kernel<K><<<tiles, block_size>>>(k, n, digit, offsets.get());
    __impl::running_sums<true, std::enable_if_t<sizeof(K) != 0, unsigned>>(cells, offsets.get(),
                                                                           offsets.get());
    __impl::radix_kernel<K, V><<<tiles, block_size>>>({k, n}, {offsets.get(), cells}, digit, {k, n},
                                                      {to_k, n}, {v, n}, {to_v, n}, {});
    std::swap(k, to_k), std::swap(v, to_v);
  }
  if constexpr (sizeof(K) == 1) {
    cudaMemcpy(keys, k, n, cudaMemcpyDeviceToDevice);
    if (values) cudaMemcpy(values, v, n * sizeof(V), cudaMemcpyDeviceToDevice);
  }
}

}  // namespace thrust::__impl
