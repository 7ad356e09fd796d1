"""Signatures and annotations, which may name things that exist only for a type checker."""

from __future__ import annotations

import contextlib
import inspect
import sys
from typing import Any

if sys.version_info >= (3, 14):  # where annotations are evaluated as they are read
    import annotationlib

    _LENIENT: dict[str, Any] = {"annotation_format": annotationlib.Format.FORWARDREF}

    def annotations_of(owner: Any) -> dict[str, Any]:
        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)

else:
    _LENIENT: dict[str, Any] = {}

    def annotations_of(owner: Any) -> dict[str, Any]:
        return inspect.get_annotations(owner)


def signature_of(function: Any, follow_wrapped: bool = True) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=follow_wrapped, **_LENIENT)


def evaluated_signature(function: Any) -> inspect.Signature:
    """With its quoted annotations evaluated, if they can be."""
    with contextlib.suppress(NameError):
        return inspect.signature(function, eval_str=True)
    return signature_of(function)
