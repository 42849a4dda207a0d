// As much of CUDA's run-time library as an exported launcher calls. Memory is the host's, and
// Python runs the kernels.
#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <map>

static std::map<const void*, const char*>& names() {
    static std::map<const void*, const char*> found;
    return found;
}

extern "C" {
void (*on_launch)(const char* name, const unsigned* extents, size_t shared, void** arguments);
void* (*on_allocation)(size_t bytes);
int live;

void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(...) {}
void __cudaRegisterFunction(void**, const void* stub, char*, const char* name, ...) { names()[stub] = name; }

cudaError_t cudaGetDevice(int* number) { return *number = 0, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* p, int) {
    p->multiProcessorCount = 2, p->maxThreadsPerMultiProcessor = 2048, p->totalGlobalMem = 1ull << 33;
    return cudaSuccess;
}
cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMallocFromPoolAsync(void** start, size_t bytes, cudaMemPool_t, cudaStream_t) {
    return live++, *start = on_allocation(bytes), cudaSuccess;
}
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return live--, cudaSuccess; }
cudaError_t cudaMemsetAsync(void* start, int byte, size_t bytes, cudaStream_t) {
    return memset(start, byte, bytes), cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* start, const void* source, size_t bytes, cudaMemcpyKind, cudaStream_t) {
    return memcpy(start, source, bytes), cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, const void*) { return *found = {}, cudaSuccess; }
cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }
cudaError_t cudaLaunchKernel(const void* stub, dim3 g, dim3 b, void** arguments, size_t shared, cudaStream_t) {
    unsigned extents[] = {g.x, g.y, g.z, b.x, b.y, b.z};
    return on_launch(names()[stub], extents, shared, arguments), cudaSuccess;
}
}
