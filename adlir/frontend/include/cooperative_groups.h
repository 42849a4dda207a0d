// Cooperative groups: the grid, the block, and tiles of up to one warp.
#pragma once

#include <adlir/shuffle_object.h>

extern "C" __device__ void __adlir_unsupported_grid_sync();

namespace cooperative_groups {

class thread_block {
 public:
  __ADLIR_DEVICE void sync() { __adlir_barrier(); }
  __ADLIR_DEVICE unsigned thread_rank() { return __adlir::rank_in_block(); }
  __ADLIR_DEVICE unsigned num_threads() { return __adlir::block_size(); }
  __ADLIR_DEVICE unsigned size() { return num_threads(); }
  __ADLIR_DEVICE dim3 group_index() { return blockIdx; }
  __ADLIR_DEVICE dim3 thread_index() { return threadIdx; }
  __ADLIR_DEVICE dim3 dim_threads() { return blockDim; }
  __ADLIR_DEVICE dim3 group_dim() { return blockDim; }
};

class grid_group {
  typedef unsigned long long Count;

 public:
  __ADLIR_DEVICE void sync() { __adlir_unsupported_grid_sync(); }
  __ADLIR_DEVICE Count block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + Count(gridDim.y) * blockIdx.z);
  }
  __ADLIR_DEVICE Count thread_rank() {
    return block_rank() * thread_block::size() + thread_block::thread_rank();
  }
  __ADLIR_DEVICE Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
  __ADLIR_DEVICE Count num_threads() { return num_blocks() * thread_block::size(); }
  __ADLIR_DEVICE Count size() { return num_threads(); }
  __ADLIR_DEVICE dim3 block_index() { return blockIdx; }
  __ADLIR_DEVICE dim3 dim_blocks() { return gridDim; }
  __ADLIR_DEVICE dim3 group_dim() { return gridDim; }
};

template <unsigned Size, class Parent = void> class thread_block_tile;

template <unsigned Size> class thread_block_tile<Size, void> {
  static_assert(Size > 0 && Size <= 32 && (Size & (Size - 1)) == 0,
                "adlir supports tiles of 1, 2, 4, 8, 16 or 32 threads");

  unsigned rank_, count_;

  __ADLIR_DEVICE unsigned mask() { return __adlir::group_mask<Size>(); }
  __ADLIR_DEVICE unsigned first_lane() { return __adlir::rank_in_block() & (32 - Size); }

 public:
  __ADLIR_MEMBER thread_block_tile(unsigned rank_in_parent, unsigned parent_size)
      : rank_(rank_in_parent / Size), count_((parent_size + Size - 1) / Size) {}

  __ADLIR_MEMBER unsigned meta_group_rank() const { return rank_; }
  __ADLIR_MEMBER unsigned meta_group_size() const { return count_; }
  __ADLIR_DEVICE unsigned thread_rank() { return __adlir::rank_in_block() % Size; }
  __ADLIR_DEVICE constexpr unsigned num_threads() { return Size; }
  __ADLIR_DEVICE constexpr unsigned size() { return Size; }
  __ADLIR_DEVICE void sync() { __syncwarp(mask()); }

  template <class T> __ADLIR_DEVICE T shfl(T value, int rank) {
    return __adlir::shuffled(value, __adlir::from_lane{mask(), rank, Size});
  }
  template <class T> __ADLIR_DEVICE T shfl_up(T value, int delta) {
    return __adlir::shuffled(value, __adlir::from_below{mask(), delta, Size});
  }
  template <class T> __ADLIR_DEVICE T shfl_down(T value, int delta) {
    return __adlir::shuffled(value, __adlir::from_above{mask(), delta, Size});
  }
  template <class T> __ADLIR_DEVICE T shfl_xor(T value, int bits) {
    return __adlir::shuffled(value, __adlir::from_partner{mask(), bits, Size});
  }

  __ADLIR_DEVICE int any(int vote) { return __any_sync(mask(), vote); }
  __ADLIR_DEVICE int all(int vote) { return __all_sync(mask(), vote); }
  __ADLIR_DEVICE unsigned ballot(int vote) { return __ballot_sync(mask(), vote) >> first_lane(); }
  template <class T> __ADLIR_DEVICE unsigned match_any(T value) {
    return __match_any_sync(mask(), value) >> first_lane();
  }
  template <class T> __ADLIR_DEVICE unsigned match_all(T value, int& all_equal) {
    return __match_all_sync(mask(), value, &all_equal) >> first_lane();
  }
};

template <unsigned Size, class Parent> class thread_block_tile : public thread_block_tile<Size> {
 public:
  __ADLIR_MEMBER explicit thread_block_tile(const Parent& parent)
      : thread_block_tile<Size>(parent.thread_rank(), parent.size()) {}
};

__ADLIR_DEVICE thread_block this_thread_block() { return {}; }
__ADLIR_DEVICE grid_group this_grid() { return {}; }

template <unsigned Size, class Parent>
__ADLIR_DEVICE thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<Size, Parent>(parent);
}
__ADLIR_DEVICE thread_block_tile<1> this_thread() { return tiled_partition<1>(thread_block()); }

template <class Group> __ADLIR_DEVICE void sync(const Group& group) { group.sync(); }
template <class Group> __ADLIR_DEVICE void synchronize(const Group& group) { group.sync(); }

}  // namespace cooperative_groups
