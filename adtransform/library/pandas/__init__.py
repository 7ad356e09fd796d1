"""Rules for pandas."""
