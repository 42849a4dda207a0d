// A thread's asynchronous copies. Each is done at once, so there is nothing to wait for.
#pragma once

__ADLIR_DEVICE void __pipeline_memcpy_async(void* to, const void* from, size_t bytes,
                                            size_t zeros = 0) {
  __builtin_memcpy((int*)to, (const int*)from, bytes - zeros);  // both must be aligned
  if (zeros) __builtin_memset(static_cast<char*>(to) + (bytes - zeros), 0, zeros);
}
__ADLIR_DEVICE void __pipeline_commit() {}
__ADLIR_DEVICE void __pipeline_wait_prior(size_t) {}
