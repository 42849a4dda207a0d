"""From kernels to LLVM IR: what both targets share, and each target."""
