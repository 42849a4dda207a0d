// The CUDA runtime. All streams are one, and every call succeeds or ends the host function.
#pragma once

#define __ADLIR_API(name, ...) __ADLIR_DEFINE(cudaError_t, name, __VA_ARGS__)
#define __ADLIR_GIVES(name, target, value, ...) \
  __ADLIR_API(name, __VA_ARGS__) { return *target = value, cudaSuccess; }
#define __ADLIR_DOES(name, action, ...) \
  __ADLIR_API(name, __VA_ARGS__) { return action, cudaSuccess; }

// Launches. The arguments of one may call a function that makes another.
namespace __adlir {

struct Geometry { long gx, gy, gz, bx, by, bz, shared; };
struct Pending { Geometry top, second, third, fourth; long count; };

}  // namespace __adlir

__ADLIR_API(cudaConfigureCall, dim3 grid, dim3 block, size_t shared, cudaStream_t) {
  auto& p = *(__adlir::Pending*)__adlir_pending_launches();
  if (p.count++ == 4) __adlir_trap("launches are nested more than 4 deep in each other's arguments");
  p.fourth = p.third, p.third = p.second, p.second = p.top;
  p.top = {grid.x, grid.y, grid.z, block.x, block.y, block.z, (long)shared};
  return cudaSuccess;
}
extern "C" __device__ void __adlir_take_geometry(__adlir::Geometry* geometry) {
  auto& p = *(__adlir::Pending*)__adlir_pending_launches();
  if (p.count-- == 0) __adlir_trap("a kernel was called without <<<...>>>");
  *geometry = p.top;
  p.top = p.second, p.second = p.third, p.third = p.fourth;
}
extern "C" __device__ void __adlir_no_kernel() { __adlir_trap("this pointer is not that of a kernel"); }
__ADLIR_API(cudaLaunchKernel, const void* kernel, dim3 grid, dim3 block, void** arguments,
            size_t shared, cudaStream_t stream) {
  __adlir_host_cudaConfigureCall(grid, block, shared, stream);
  __adlir_dispatch_launch(kernel, arguments);
  return cudaSuccess;
}

// Memory
__ADLIR_GIVES(cudaMalloc, p, __adlir_allocate(n, "device"), void** p, size_t n)
__ADLIR_GIVES(cudaMallocAsync, p, __adlir_allocate(n, "device"), void** p, size_t n, cudaStream_t)
__ADLIR_GIVES(cudaMallocHost, p, __adlir_allocate(n, "managed"), void** p, size_t n)
__ADLIR_GIVES(cudaMallocManaged, p, __adlir_allocate(n, "managed"), void** p, size_t n, unsigned)
__ADLIR_GIVES(cudaHostAlloc, p, __adlir_allocate(n, "managed"), void** p, size_t n, unsigned)
__ADLIR_GIVES(cudaHostGetDevicePointer, p, host, void** p, void* host, unsigned)
__ADLIR_GIVES(cudaGetSymbolAddress, p, __adlir_symbol(symbol), void** p, const void* symbol)
__ADLIR_API(cudaMallocPitch, void** p, size_t* pitch, size_t width, size_t height) {
  *pitch = (width + 511) / 512 * 512;
  return __adlir_host_cudaMalloc(p, *pitch * height);
}
__ADLIR_API(cudaMalloc3D, cudaPitchedPtr* p, cudaExtent extent) {
  p->xsize = extent.width, p->ysize = extent.height;
  return __adlir_host_cudaMallocPitch(&p->ptr, &p->pitch, extent.width, extent.height * extent.depth);
}
__ADLIR_DOES(cudaFree, __adlir_release(p, "device"), void* p)
__ADLIR_DOES(cudaFreeAsync, __adlir_release(p, "device"), void* p, cudaStream_t)
__ADLIR_DOES(cudaFreeHost, __adlir_release(p, "managed"), void* p)
__ADLIR_API(cudaMemGetInfo, size_t* available, size_t* total) {
  *available = *total = __adlir_unknown("the size of the device's memory");
  return cudaSuccess;
}

namespace __adlir {

__ADLIR_DEVICE void require_rows(size_t pitch, size_t width) {
  if (width > pitch) __adlir_trap("the rows are wider than their pitch");
}
__ADLIR_DEVICE void copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height) {
  require_rows(min(to_pitch, from_pitch), width);
  const bool is_dense = to_pitch == width && from_pitch == width;
  const long rows = is_dense ? 1 : height, bytes = is_dense ? width * height : width;
  for (long k = 0; k < rows; ++k)
    __adlir_copy((char*)to + k * to_pitch, (const char*)from + k * from_pitch, bytes);
}
__ADLIR_DEVICE void fill_rows(void* p, size_t pitch, int byte, size_t width, size_t height) {
  require_rows(pitch, width);
  const long rows = pitch == width ? 1 : height, bytes = pitch == width ? width * height : width;
  for (long k = 0; k < rows; ++k) __adlir_fill((char*)p + k * pitch, byte, bytes);
}
__ADLIR_DEVICE char* corner(cudaPitchedPtr p, cudaPos at, size_t plane) {
  return (char*)p.ptr + ((at.z + plane) * p.ysize + at.y) * p.pitch + at.x;
}
__ADLIR_DEVICE void copy_planes(const cudaMemcpy3DParms& p) {
  if (p.srcArray || p.dstArray) __adlir_trap("a copy to or from a cudaArray is not supported");
  for (long k = 0; k < (long)p.extent.depth; ++k)
    copy_rows(corner(p.dstPtr, p.dstPos, k), p.dstPtr.pitch, corner(p.srcPtr, p.srcPos, k),
              p.srcPtr.pitch, p.extent.width, p.extent.height);
}
__ADLIR_DEVICE void fill_planes(cudaPitchedPtr p, int byte, cudaExtent extent) {
  for (long k = 0; k < (long)extent.depth; ++k)
    fill_rows(corner(p, {}, k), p.pitch, byte, extent.width, extent.height);
}

}  // namespace __adlir

#define __ADLIR_TRANSFER(name, action, ...) \
  __ADLIR_DOES(name, action, __VA_ARGS__) __ADLIR_DOES(name##Async, action, __VA_ARGS__, cudaStream_t)

__ADLIR_TRANSFER(cudaMemset, __adlir_fill(p, byte, n), void* p, int byte, size_t n)
__ADLIR_TRANSFER(cudaMemset2D, __adlir::fill_rows(p, pitch, byte, width, height), void* p,
                 size_t pitch, int byte, size_t width, size_t height)
__ADLIR_TRANSFER(cudaMemset3D, __adlir::fill_planes(p, byte, extent), cudaPitchedPtr p, int byte,
                 cudaExtent extent)
__ADLIR_TRANSFER(cudaMemcpy, __adlir_copy(to, from, n), void* to, const void* from, size_t n,
                 cudaMemcpyKind)
__ADLIR_TRANSFER(cudaMemcpy2D, __adlir::copy_rows(to, to_pitch, from, from_pitch, width, height),
                 void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                 size_t height, cudaMemcpyKind)
__ADLIR_TRANSFER(cudaMemcpy3D, __adlir::copy_planes(*p), const cudaMemcpy3DParms* p)
__ADLIR_TRANSFER(cudaMemcpyToSymbol, __adlir_copy((char*)__adlir_symbol(symbol) + at, from, n),
                 const void* symbol, const void* from, size_t n, size_t at, cudaMemcpyKind)
__ADLIR_TRANSFER(cudaMemcpyFromSymbol, __adlir_copy(to, (char*)__adlir_symbol(symbol) + at, n),
                 void* to, const void* symbol, size_t n, size_t at, cudaMemcpyKind)

// Streams and events. A handle is a byte that lasts for the call.
#define __ADLIR_HANDLE(T) (T) __adlir_allocate(1, "host")
__ADLIR_GIVES(cudaStreamCreate, s, __ADLIR_HANDLE(cudaStream_t), cudaStream_t* s)
__ADLIR_GIVES(cudaStreamCreateWithFlags, s, __ADLIR_HANDLE(cudaStream_t), cudaStream_t* s, unsigned)
__ADLIR_GIVES(cudaStreamCreateWithPriority, s, __ADLIR_HANDLE(cudaStream_t), cudaStream_t* s,
              unsigned, int)
__ADLIR_GIVES(cudaEventCreate, e, __ADLIR_HANDLE(cudaEvent_t), cudaEvent_t* e)
__ADLIR_GIVES(cudaEventCreateWithFlags, e, __ADLIR_HANDLE(cudaEvent_t), cudaEvent_t* e, unsigned)
__ADLIR_GIVES(cudaEventElapsedTime, time, 0, float* time, cudaEvent_t, cudaEvent_t)
__ADLIR_DOES(cudaLaunchHostFunc, function(data), cudaStream_t, cudaHostFn_t function, void* data)
__ADLIR_API(cudaDeviceGetStreamPriorityRange, int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return cudaSuccess;
}

// The one device. It is the same everywhere, so that a function is the same on the CPU and any GPU.
#define __ADLIR_PROPERTIES(X) \
  X(MaxThreadsPerBlock, maxThreadsPerBlock, 1024) \
  X(MaxBlockDimX, maxThreadsDim[0], 1024) \
  X(MaxBlockDimY, maxThreadsDim[1], 1024) \
  X(MaxBlockDimZ, maxThreadsDim[2], 64) \
  X(MaxGridDimX, maxGridSize[0], INT_MAX) \
  X(MaxGridDimY, maxGridSize[1], 65535) \
  X(MaxGridDimZ, maxGridSize[2], 65535) \
  X(MaxSharedMemoryPerBlock, sharedMemPerBlock, 48 << 10) \
  X(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin, 227 << 10) \
  X(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor, 228 << 10) \
  X(TotalConstantMemory, totalConstMem, 64 << 10) \
  X(WarpSize, warpSize, 32) \
  X(MaxPitch, memPitch, INT_MAX) \
  X(MaxRegistersPerBlock, regsPerBlock, 65536) \
  X(MaxRegistersPerMultiprocessor, regsPerMultiprocessor, 65536) \
  X(ClockRate, clockRate, 1980000) \
  X(MemoryClockRate, memoryClockRate, 2619000) \
  X(GlobalMemoryBusWidth, memoryBusWidth, 5120) \
  X(L2CacheSize, l2CacheSize, 50 << 20) \
  X(MultiProcessorCount, multiProcessorCount, 132) \
  X(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor, 2048) \
  X(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor, 32) \
  X(ComputeCapabilityMajor, major, 9) \
  X(ComputeCapabilityMinor, minor, 0) \
  X(CanMapHostMemory, canMapHostMemory, 1) \
  X(ConcurrentKernels, concurrentKernels, 1) \
  X(AsyncEngineCount, asyncEngineCount, 1) \
  X(UnifiedAddressing, unifiedAddressing, 1) \
  X(ManagedMemory, managedMemory, 1)

__ADLIR_API(cudaGetDeviceProperties, cudaDeviceProp* p, int) {
  *p = {};
#define __ADLIR_SET(attribute, field, value) p->field = value;
  __ADLIR_PROPERTIES(__ADLIR_SET)
  p->totalGlobalMem = 80ul << 30;
  return cudaSuccess;
}
__ADLIR_API(cudaDeviceGetAttribute, int* result, cudaDeviceAttr wanted, int) {
#define __ADLIR_CHOOSE(attribute, field, value) wanted == cudaDevAttr##attribute ? value:
  *result = __ADLIR_PROPERTIES(__ADLIR_CHOOSE) 0;
  return cudaSuccess;
}
__ADLIR_GIVES(cudaGetDevice, device, 0, int* device)
__ADLIR_GIVES(cudaGetDeviceCount, count, 1, int* count)
__ADLIR_GIVES(cudaDriverGetVersion, version, CUDA_VERSION, int* version)
__ADLIR_GIVES(cudaRuntimeGetVersion, version, CUDART_VERSION, int* version)
__ADLIR_GIVES(cudaDeviceGetLimit, value, __adlir_unknown("a limit of the device"), size_t* value,
              cudaLimit)
__ADLIR_GIVES(cudaOccupancyMaxActiveBlocksPerMultiprocessor, blocks,
              min(32, 2048 / max(1, threads)), int* blocks, const void*, int threads, size_t)
__ADLIR_API(cudaSetDevice, int device) {
  if (device) __adlir_trap("host code has one device, whose number is 0");
  return cudaSuccess;
}
__ADLIR_DEFINE(const char*, cudaGetErrorName, cudaError_t) { return "cudaSuccess"; }
__ADLIR_DEFINE(const char*, cudaGetErrorString, cudaError_t) { return "no error"; }
