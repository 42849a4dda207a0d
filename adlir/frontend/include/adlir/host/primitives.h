// What host code can ask of its run time. frontend/host/lowering.py knows these by name.
//
// The library beside this file is compiled by itself, as device code, and linked with each host
// function. Its `__adlir_host_NAME` stands in for a NAME that the user's code leaves undefined.
#pragma once

extern "C" {
__device__ void* __adlir_allocate(size_t bytes, const char* space);
__device__ void __adlir_release(void* p, const char* space);
__device__ void __adlir_copy(void* to, const void* from, size_t bytes);
__device__ void __adlir_fill(void* p, char byte, size_t bytes);

// An offset from a variable of the device, whose address is `symbol` in host code.
__device__ void* __adlir_symbol(const void* symbol);

// Memory that lasts for the call, and that starts as zeros.
__device__ void* __adlir_pending_launches();
__device__ void __adlir_dispatch_launch(const void* kernel, void** arguments);

// A value that may be printed, and on which nothing else may depend.
__device__ __attribute__((const)) long __adlir_unknown(const char* what);

// Whether the function calls realloc.
__device__ __attribute__((const)) bool __adlir_keeps_sizes();
}

#define __ADLIR_DEFINE(Result, name, ...) \
  extern "C" __device__ Result __adlir_host_##name(__VA_ARGS__)
