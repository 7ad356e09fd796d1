"""Programs from many fields that have guided changes to the compiler, ten to a file."""
