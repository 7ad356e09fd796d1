"""Writes derivatives as a module that needs neither adtransform nor the original file."""
