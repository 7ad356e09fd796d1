"""Lowered IR to machine code, through LLVM's own IR."""

EXPORTS = "adtransform_exports"  # the one symbol of a kernel; see runtime/addresses.py
