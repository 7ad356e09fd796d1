"""Text that differs between any two programs whose native code could differ."""

from __future__ import annotations

import enum
import functools
import hashlib
import os
import sys
import time
import types
from pathlib import Path
from typing import Any

import numpy as np

from adtransform.driver.program import Program
from adtransform.emit.references import importable
from adtransform.errors import DifferentiationError, Location
from adtransform.ir.nodes import Var
from adtransform.ir.sizes import Linear, Unknown
from adtransform.ir.switches import turned_off

_IMPORTED_AT = time.time()
_TRUSTED = ("builtins", "math", "cmath", "operator", "functools", "numpy", "scipy")


class _Unseen(Exception):
    """Nothing can be said about this object that would hold in another process."""


@functools.cache
def of_compiler() -> str | None:
    """None if its files may have changed since this process read them."""
    digest = hashlib.sha256(f"{sys.version} {sys.platform} {np.__version__}".encode())
    for folder, _, names in sorted(os.walk(Path(__file__).parent.parent)):
        for name in sorted(name for name in names if name.endswith((".py", ".ll"))):
            with open(os.path.join(folder, name), "rb") as file:
                if os.fstat(file.fileno()).st_ctime > _IMPORTED_AT - 1:
                    return None
                digest.update(file.read())
    return digest.hexdigest()


def of_program(program: Program) -> str | None:
    """None if it holds an object of the user's, or if rules could see values that its IR lacks."""
    hints, compiler = program.hints, of_compiler()
    if not compiler or hints.exact_shapes or hints.pinned:
        return None
    writer, scipy = _Writer(), getattr(sys.modules.get("scipy"), "__version__", None)
    try:
        for kernel in program.interfaces:
            writer.write([kernel.name, kernel.block, kernel.result[0], [*kernel.sources.values()]])
            writer.write([x if isinstance(x, Var) else None for x in kernel.result[1]])
        writer.write([hints.variant, program.fold, program.may_be_hasty, program.can_fall_back])
        writer.write([[each.var for each in program.written], sorted(turned_off()), scipy])
    except _Unseen:
        return None
    return "\n".join([compiler, *writer.words])


class _Writer:
    def __init__(self) -> None:
        self.words: list[str] = []
        self.seen: dict[int, tuple[int, object]] = {}  # which keeps them alive, and their ids apart

    def write(self, value: Any) -> None:
        words, kind = self.words, type(value)
        if value is None or kind in (bool, int, float, complex, str, bytes, slice, range):
            words.append(hex(value) if kind is int else repr(value))
        elif isinstance(value, enum.Enum | np.dtype | np.generic | types.EllipsisType):
            words.append(f"{value!r} {value.tobytes() if isinstance(value, np.generic) else ''!r}")
        elif kind in (list, tuple, dict, frozenset, types.MappingProxyType) or kind is Linear:
            items = [*value.items()] if hasattr(value, "items") else value
            words.append(f"{kind.__name__} {len(items)}")
            for item in sorted(items, key=self._age) if kind is frozenset else items:
                self.write(item)
        elif id(value) in self.seen:
            words.append(f"#{self.seen[id(value)][0]}")
        elif not isinstance(value, Location | DifferentiationError):  # these only word errors
            self.seen[id(value)] = len(self.seen), value
            self._describe(value)

    def _age(self, item: Any) -> tuple[int, ...]:
        """An order for the sizes in a set. Another order is only another fingerprint."""
        if isinstance(item, tuple | frozenset):
            return tuple(sorted(age for part in item for age in self._age(part)))
        return (self.seen.get(id(item), (-1,))[0] if type(item) is Unknown else -2,)

    def _describe(self, value: Any) -> None:
        kind, home = type(value), str(getattr(value, "__module__", ""))
        if kind is Var:
            self.write([value.type, value.mutable])
        elif kind is np.ndarray and not value.dtype.hasobject:
            self.write(
                [
                    value.dtype,
                    value.shape,
                    value.strides,
                    hashlib.sha256(value.tobytes()).hexdigest(),
                ]
            )
        elif (found := importable(value)) and found[0].partition(".")[0] in _TRUSTED:
            self.write(found)
        elif not home.startswith("adtransform."):
            raise _Unseen
        elif isinstance(value, type):
            self.write([home, value.__qualname__])
        elif kind is types.FunctionType and home != "adtransform.generated":
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            self.write(
                [
                    home,
                    value.__code__.co_firstlineno,
                    value.__qualname__,
                    value.__defaults__,
                    captured,
                ]
            )
        elif (
            home.startswith(("adtransform.ir.", "adtransform.primitives.", "adtransform.library."))
            or kind.__name__ == "Variant"
        ):
            names = (
                getattr(kind, "__slots__", None) or getattr(kind, "_fields", None) or vars(value)
            )
            self.write(
                [kind, {n: getattr(value, n) for n in names if n not in ("samples", "derived")}]
            )
        else:
            raise _Unseen
