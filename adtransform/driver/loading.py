"""Run generated source so that tracebacks and debuggers can show its lines."""

from __future__ import annotations

import ast
import hashlib
import linecache
from collections.abc import Callable, Mapping
from typing import Any


def load_source(
    source: str,
    label: str,
    namespace: Mapping[str, Any],
    rewrite: Callable[[str], ast.Module] | None = None,
) -> dict[str, Any]:
    """`rewrite` parses the source into a changed tree that keeps its line numbers."""
    file = f"<adtransform {label} {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"__name__": "adtransform.generated", **namespace}
    exec(compile(rewrite(source) if rewrite else source, file, "exec"), scope)
    return scope
