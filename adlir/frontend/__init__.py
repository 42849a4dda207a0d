"""From CUDA C++ or MLIR text to kernels in our IR. `source` and `clang` need no xDSL."""
