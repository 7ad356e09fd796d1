"""Passes that make IR smaller and faster without changing what it computes."""
