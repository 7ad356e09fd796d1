"""Loop passes that run before differentiation, for native code."""
