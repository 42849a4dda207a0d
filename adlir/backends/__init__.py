"""From LLVM IR to code that runs. Nothing here imports xDSL."""
