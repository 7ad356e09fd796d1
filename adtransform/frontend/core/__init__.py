"""Symbolic values, the state of a translation, and how branches and loops merge it."""
