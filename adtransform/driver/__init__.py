"""Runs the passes, specialises on arguments, and loads and caches the result."""
