"""Rules for the builtins and the standard library."""
