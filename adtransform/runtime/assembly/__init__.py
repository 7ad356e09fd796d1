"""Routines of native code, as functions of llvmlite's builder.

The LLVM back end links them in, and the Numba intrinsics of a built module call them.
"""
