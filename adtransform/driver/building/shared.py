"""The compiled library of a built module: the machine code of its kernels, linked."""

from __future__ import annotations

import hashlib
import importlib.machinery
import re
import shlex
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from adtransform.driver.building.namespace import Namespace, fitted
from adtransform.driver.building.native import Version
from adtransform.driver.entry import LARGEST_NATIVE_ARGUMENT
from adtransform.errors import NotNativeError
from adtransform.llvm import EXPORTS
from adtransform.runtime import libraries

SUFFIX = importlib.machinery.EXTENSION_SUFFIXES[0]


@dataclass
class Library:
    kernels: Sequence[str]  # the LLVM IR of each
    module: str  # the name of the one that loads it

    @property
    def name(self) -> str:
        """It changes with the code, so that a module cannot load another build's library."""
        from adtransform.llvm import library

        text = "\n".join([self.module, library.source(), *self.kernels])
        return f"_derivatives_{hashlib.sha256(text.encode()).hexdigest()[:12]}"

    def _objects(self) -> Iterator[bytes]:
        from adtransform.llvm import library
        from adtransform.llvm.workers import Worker

        processors = list(libraries.processors())
        jobs = [(library.source(), processors[-1])]
        for level, processor in enumerate(processors):
            for number, source in enumerate(self.kernels):
                jobs.append((source.replace(EXPORTS, f"kernel{number}_{level}"), processor))
        with Worker() as worker:
            for job in jobs:
                worker.send(*job, "")
                yield worker.receive()

    def compile(self) -> bytes:
        # What this Python links its extensions with, less the folders of the machine that built it.
        linker, *options = shlex.split(sysconfig.get_config_var("LDSHARED") or "cc -shared")
        options = [option for option in options if "/" not in option and option != "-B"]
        with tempfile.TemporaryDirectory() as folder:
            files: list[str] = []
            for code in self._objects():
                files.append(f"{len(files)}.o")
                Path(folder, files[-1]).write_bytes(code)
            command = [linker, *options, *files, "-lm", "-o", "library"]
            try:
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            except FileNotFoundError:
                raise NotNativeError(
                    f"--shared needs {linker} to link the library", advice="Install a C compiler."
                ) from None
            if done.returncode:
                raise NotNativeError(
                    f"{linker} could not link the library", advice=done.stderr[-1000:]
                )
            return Path(folder, "library").read_bytes()


def libraries_named_in(module: str) -> list[str]:
    return re.findall(r"\b_derivatives_[0-9a-f]{12}\b", module)


def library_of(versions: Sequence[Version], module: str) -> Library:
    return Library([source for version in versions for source in version.assembly], module)


def binding_source(library: Library, versions: Sequence[Version], namespace: Namespace) -> str:
    loaded = namespace.new_name("_library")
    lines = [f"{loaded} = {namespace.constant(libraries.load_library)}({library.name!r}, __file__)"]
    kernels = [(v, *pair) for v in versions for pair in zip(v.kernels, v.callbacks)]
    for number, (version, kernel, callbacks) in enumerate(kernels):
        args = [
            f"{loaded}({number}, [{', '.join(callbacks)}])",
            f"same_layout={version.same_layout}",
        ]
        args.append(f"largest_integer={LARGEST_NATIVE_ARGUMENT}")
        opening = f"{kernel.name} = {namespace.constant(libraries.compiled_ahead)}("
        lines.append(fitted(opening, args, ", ", ")", 0))
    return "\n\n\n".join(
        [
            *(version.module.functions.strip() for version in versions if version.module.functions),
            "\n".join(lines),
        ]
    )
