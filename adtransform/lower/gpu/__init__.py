"""What a kernel for a GPU needs beyond the loops of every target."""
