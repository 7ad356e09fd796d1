"""Rules for SciPy, under the names of its sub-packages."""
