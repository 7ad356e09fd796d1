"""The cache on disk: native modules, named by a hash of everything that shapes their machine code.

A function is always translated afresh, which is quick and cannot go stale. Only Numba's work on
the resulting source is kept, by Numba's own cache, beside that source.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import secrets
import shutil
import stat
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

from adtransform.runtime.callers import is_interruption

LARGEST_SIZE = 512 << 20  # in bytes; beyond it, the entries used longest ago go
_PREFIX = "adtransform_native_"


class Summary(NamedTuple):
    entries: int
    bytes: int


def directory() -> Path:
    return Path(
        os.environ.get("ADTRANSFORM_CACHE_DIR") or platformdirs.user_cache_path("adtransform")
    )


def _entries() -> list[Path]:
    return list(directory().glob(f"{_PREFIX}*"))


def _size(entry: Path) -> int:
    total = 0
    for file in entry.rglob("*"):
        with contextlib.suppress(OSError):  # another process may be removing it
            total += file.stat().st_size
    return total


def summary() -> Summary:
    entries = _entries()
    return Summary(len(entries), sum(map(_size, entries)))


def clear() -> None:
    for entry in _entries():
        discard(entry)


def discard(entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)


@functools.cache
def _environment() -> bytes:
    import llvmlite
    import numba
    import numpy

    runtime = sorted((Path(__file__).parent.parent / "runtime").glob("*.py"))
    versions = f"{sys.version} {llvmlite.__version__} {numba.__version__} {numpy.__version__}"
    return versions.encode() + b"".join(file.read_bytes() for file in runtime)


def module_name(source: str) -> str:
    return _PREFIX + hashlib.sha256(_environment() + source.encode()).hexdigest()[:32]


def _is_private(folder: Path) -> bool:
    """The cache holds machine code, so nobody else may be able to write to it."""
    if os.name != "posix":
        return True
    own, *above = (each.stat() for each in (folder, *folder.resolve().parents))
    # In a sticky folder, such as /tmp, others can add things but not replace ours.
    is_replaceable = any(s.st_mode & 0o002 and not s.st_mode & stat.S_ISVTX for s in above)
    return own.st_uid == os.getuid() and not own.st_mode & 0o022 and not is_replaceable


def store(name: str, source: str) -> Path | None:
    """The file that holds `source`, or None if the cache cannot be used."""
    entry = directory() / name
    file = entry / f"{name}.py"
    try:
        directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(directory()):
            return None
        if not file.exists() or file.read_bytes() != source.encode():
            _evict()
            entry.mkdir(mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=entry, delete=False) as draft:
                draft.write(source.encode())
            os.replace(draft.name, file)
        entry.touch()
        return file if _is_private(entry) else None
    except OSError as error:
        if is_interruption(error):
            raise
        return None


def _evict() -> None:
    entries, total = _entries(), 0
    # An entry is seldom over a megabyte, so a small cache need not be measured. A large one is
    # measured each time that it has grown by about a hundredth.
    if len(entries) << 20 <= LARGEST_SIZE or secrets.randbelow(len(entries) // 100 + 1):
        return
    for entry in sorted(entries, key=os.path.getmtime, reverse=True):
        total += _size(entry)
        if total > LARGEST_SIZE:
            discard(entry)
