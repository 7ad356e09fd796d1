"""Calls to derivatives, custom rules and the other directives."""
