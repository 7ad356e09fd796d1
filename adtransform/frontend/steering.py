"""The user's ways to steer differentiation."""

from typing import Any


def has_rule(function: object) -> bool:
    return False


def call_with_rule(*a: Any) -> Any: ...
