// threadIdx, blockIdx, blockDim and gridDim: empty objects whose fields read special registers.
#pragma once

#define __ADLIR_AXIS(reg, axis) \
  __ADLIR_DEVICE unsigned read_##axis() { return __nvvm_read_ptx_sreg_##reg##_##axis(); } \
  __declspec(property(get = read_##axis)) unsigned axis;
#define __ADLIR_INDEX(name, reg) \
  struct __adlir_##name { \
    __ADLIR_AXIS(reg, x) __ADLIR_AXIS(reg, y) __ADLIR_AXIS(reg, z) \
    __ADLIR_MEMBER operator uint3() const { return {read_x(), read_y(), read_z()}; } \
  }; \
  extern const __device__ __adlir_##name name;

__ADLIR_INDEX(threadIdx, tid)
__ADLIR_INDEX(blockIdx, ctaid)
__ADLIR_INDEX(blockDim, ntid)
__ADLIR_INDEX(gridDim, nctaid)

#undef __ADLIR_AXIS
#undef __ADLIR_INDEX

constexpr int warpSize = 32;

namespace __adlir {

__ADLIR_DEVICE unsigned block_size() { return blockDim.x * blockDim.y * blockDim.z; }
__ADLIR_DEVICE unsigned rank_in_block() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

}  // namespace __adlir
