"""Rules for library functions, a family to a module."""
