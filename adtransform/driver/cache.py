"""The cache on disk: files named by a hash of everything that shapes their contents."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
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


@contextlib.contextmanager
def _if_possible() -> Iterator[None]:
    """The disk may be full or read-only, and another process may be removing entries."""
    try:
        yield
    except OSError as error:
        if is_interruption(error):
            raise


def _entries() -> dict[Path, os.stat_result]:
    found = {}
    for entry in directory().glob(f"{_PREFIX}*"):
        with _if_possible():
            found[entry] = entry.stat()
    return found


def summary() -> Summary:
    entries = _entries()
    return Summary(len(entries), sum(each.st_size for each in entries.values()))


def clear() -> None:
    for entry in _entries():
        _discard(entry)


def _discard(entry: Path) -> None:
    with _if_possible():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def file_for(key: str) -> Path:
    return directory() / (_PREFIX + hashlib.sha256(key.encode()).hexdigest()[:40])


def _is_private(path: Path) -> bool:
    """The cache holds machine code, so nobody else may be able to write to it."""
    if os.name != "posix":
        return True
    own, *above = (each.stat() for each in (path, *path.resolve().parents))
    # In a sticky folder, such as /tmp, others can add things but not replace ours.
    is_replaceable = any(s.st_mode & 0o002 and not s.st_mode & stat.S_ISVTX for s in above)
    return own.st_uid == os.getuid() and not own.st_mode & 0o022 and not is_replaceable


def _sealed(file: Path, content: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + content).digest() + content


def fetch(key: str) -> bytes | None:
    """What was stored under `key`, if it is whole."""
    file = file_for(key)
    with _if_possible():
        if _is_private(file.parent) and _is_private(file):
            found = file.read_bytes()
            with _if_possible():
                os.utime(file)
            return found[32:] if found == _sealed(file, found[32:]) else None
    return None


def store(key: str, content: bytes) -> None:
    file = file_for(key)
    draft = file.with_suffix(f".{os.urandom(8).hex()}")
    with _if_possible():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(file.parent):
            _evict()
            draft.touch(mode=0o600)
            draft.write_bytes(_sealed(file, content))
            os.replace(draft, file)
    _discard(draft)


def _evict() -> None:
    # An entry is seldom over a megabyte, so a small cache need not be measured. A large one is
    # measured each time that it has grown by about a hundredth.
    count, total = len(os.listdir(directory())), 0
    if count << 20 <= LARGEST_SIZE or int.from_bytes(os.urandom(4)) % (count // 100 + 1):
        return
    for entry, facts in sorted(_entries().items(), key=lambda pair: -pair[1].st_mtime):
        total += facts.st_size
        if total > LARGEST_SIZE:
            _discard(entry)
