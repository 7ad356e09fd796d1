"""Load object code into this process. It stays for good, since arrays that it made refer to it."""

from __future__ import annotations

import atexit
import functools
import itertools
import threading
from collections.abc import Sequence
from typing import Any

from llvmlite import binding

_IN_LLVM = threading.RLock()
atexit.register(_IN_LLVM.acquire)  # no other thread may be in LLVM when its globals are destroyed
_serials = itertools.count()


@functools.cache
def host() -> tuple[str, str]:
    """This processor's name and its features."""
    with _IN_LLVM:
        return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


@functools.cache
def _engine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    engine = binding.create_lljit_compiler()
    engine._dispose = lambda: None
    return engine


def load(objects: Sequence[bytes], symbol: str) -> int:
    """The address of `symbol`, once the objects are linked."""
    library = binding.JITLibraryBuilder().add_current_process().export_symbol(symbol)
    for code in objects:
        library.add_object_img(code)
    with _IN_LLVM:
        loaded = library.link(_engine(), f"adtransform{next(_serials)}")
        loaded.detach()
    address: int = loaded[symbol]
    return address
