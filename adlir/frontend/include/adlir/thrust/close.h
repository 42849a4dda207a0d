// The end of what open.h began.
#pragma clang attribute pop
#pragma clang force_cuda_host_device end
