"""Vector types and operations for kernels, written in the IR of LLVM."""
