"""What Numba's Python cannot say, written in LLVM's language; and the cache of compiled code."""
