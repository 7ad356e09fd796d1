"""Which of the user's strings can stand in source as names."""

from __future__ import annotations

import keyword
import unicodedata


def as_parsed(name: str) -> str:
    """Python reads a name with the ligature U+FB01 as one with `fi`, but not so a string."""
    return name if name.isascii() else unicodedata.normalize("NFKC", name)


def is_plain_name(text: str) -> bool:
    """Whether it is itself when written as a variable, an attribute or a keyword argument."""
    is_reserved = keyword.iskeyword(text) or text == "__debug__"
    return text.isidentifier() and not is_reserved and as_parsed(text) == text
