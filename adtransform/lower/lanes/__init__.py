"""Run the iterations of a loop side by side, one in each lane of a vector.

LLVM vectorises only innermost loops. This takes the loop around recurrences, branches and tapes:

    for sample in range(n):              for group in range(0, n, 8):
        while error > tolerance:    =>       sample = group + lane
            ...                              if sample < n:
                                                 while in_any_lane(going):
                                                     if going: ...

The result reads as the program of one lane, in which every loop runs as long in all lanes. Only
branches diverge, and `llvm/lanes.py` runs their arms under masks.
"""
