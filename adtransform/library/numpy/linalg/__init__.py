"""Rules for NumPy's products and factorisations."""
