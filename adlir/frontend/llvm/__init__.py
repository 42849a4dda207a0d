"""From the LLVM IR of a kernel to structured IR."""
