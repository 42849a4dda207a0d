// Up to close.h, every function serves host and device code, and has its caller's source line.
#pragma clang force_cuda_host_device begin
#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))
