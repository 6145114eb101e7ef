"""All private use of Numba and LLVM. Only `mtkernel.jit` and `mtkernel.prefetch` may import from here."""
