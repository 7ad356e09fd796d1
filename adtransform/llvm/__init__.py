"""Lowered IR to machine code, through LLVM's own IR."""
