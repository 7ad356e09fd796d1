"""The benchmarks behind docs/performance.md.

Each module of programs, such as `workloads`, is plain Python and NumPy. Its twin `workloads_jax`
holds those that JAX needs rewritten, and `workloads_numba` gradients written by hand.
"""
