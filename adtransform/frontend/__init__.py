"""Python to IR, by partial evaluation.

The front end runs a function's syntax tree on symbolic values. Whatever is known at compile time
(callees, container structure, options, types) is computed on the spot; numbers and arrays become
IR. Calls are inlined, so the passes that follow see neither closures nor objects.
"""
