"""The operations of the IR, and the rules that map Python's and NumPy's functions onto them."""
