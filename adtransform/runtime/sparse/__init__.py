"""What a sparse derivative runs on each call. Built modules embed it, so it needs only SciPy."""
