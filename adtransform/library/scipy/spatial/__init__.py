"""Rules for scipy.spatial."""
