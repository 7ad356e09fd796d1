"""IR to readable Python."""
