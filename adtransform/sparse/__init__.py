"""Sparse Jacobians and Hessians: the programs that `runtime/sparse/` runs."""
