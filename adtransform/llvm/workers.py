"""Run LLVM in processes of its own.

There it cannot hold up a fork, a signal or Python's exit, and its memory goes when it is done.
"""

from __future__ import annotations

import atexit
import contextlib
import marshal
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

import llvmlite

from adtransform.errors import NotNativeError
from adtransform.llvm import compiler

_running: set[Any] = set()


class Worker:
    """Starts at once, so that it is ready by the time that it has work."""

    def __init__(self) -> None:
        self.process: Any = None
        # A program that embeds Python may have no interpreter to start. LLVM then runs here.
        if Path(sys.executable or "").name.lower().startswith("python") and not hasattr(
            sys, "frozen"
        ):
            command = [
                sys.executable,
                "-S",
                "-P",
                compiler.__file__,
                Path(llvmlite.__file__).parent.parent,
            ]
            pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            with contextlib.suppress(OSError):
                self.process = subprocess.Popen(command, start_new_session=True, **pipes)  # type: ignore[arg-type]
                _running.add(self.process)

    def send(self, source: str, processor: str, features: str) -> None:
        self.job = source, processor, features
        if self.process:
            with contextlib.suppress(BrokenPipeError):  # `receive` says why
                self.process.stdin.write(marshal.dumps(self.job))
                self.process.stdin.flush()

    def receive(self) -> bytes:
        """The object code for what was last sent."""
        if not self.process:
            return compiler.object_code(*self.job)
        try:
            code: bytes = marshal.load(self.process.stdout)
        except EOFError:
            complaint = self.process.stderr.read().decode(errors="replace").strip()[-600:]
            reason = complaint or f"it ended with status {self.process.wait()}"
            raise NotNativeError(f"LLVM could not compile this function: {reason}") from None
        return code

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self.process:
            _running.discard(self.process)
            with contextlib.suppress(BrokenPipeError), self.process:
                self.process.kill()


@atexit.register
def _stop_all() -> None:
    for process in list(_running):
        process.kill()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
