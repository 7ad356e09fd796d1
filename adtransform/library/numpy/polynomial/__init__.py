"""Rules for NumPy's polynomials."""
