"""Facts about IR that passes need."""
