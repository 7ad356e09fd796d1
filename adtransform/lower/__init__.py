"""Arrays to scalar loops, for every native target.

Native code has no side effects. On anything exceptional it bails out, and the Python version
runs instead and gives Python's own result or exception. The optimistic variant also bails out
where an axis of length 1 is broadcast or a loop's index is negative, which the general one handles.
"""
