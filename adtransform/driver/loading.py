"""Run generated source so that tracebacks and debuggers can show its lines."""

from __future__ import annotations

import hashlib
import linecache
from collections.abc import Mapping
from typing import Any


def load_source(source: str, label: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    file = f"<adtransform {label} {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = {"__name__": "adtransform.generated", **namespace}
    exec(compile(source, file, "exec"), scope)
    return scope
