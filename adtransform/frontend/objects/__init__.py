"""Python's data model: attributes, items, operators and iteration, on each kind of value."""
