"""Derivatives of CuPy arrays. Nothing here imports CuPy until it has met one of its arrays."""
