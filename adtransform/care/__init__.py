"""Passes that keep a derivative right at awkward points. They run before differentiation."""
