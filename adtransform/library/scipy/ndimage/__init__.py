"""Rules for scipy.ndimage."""
