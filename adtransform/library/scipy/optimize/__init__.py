"""Rules for scipy.optimize."""
