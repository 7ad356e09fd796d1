"""What a derivative records, and what to say when that does not fit in memory."""

from __future__ import annotations

from adtransform.driver.kernels import Kernel
from adtransform.errors import TapeMemoryError
from adtransform.ir import control
from adtransform.ir.nodes import Role, Statement
from adtransform.primitives import lists
from adtransform.runtime.callers import is_interruption


def _records(statement: Statement) -> bool:
    return statement.op is lists.append and statement.role is not Role.PRIMAL


def recordings(kernel: Kernel) -> list[Statement]:
    return list(filter(_records, kernel.block.walk()))


def out_of_memory(kernel: Kernel, error: MemoryError) -> MemoryError:
    """Blames the first loop that has a tape, if there is one."""
    loops = (s for s in kernel.block.walk() if s.op in control.REPEATING)
    loop = next((s for s in loops if any(map(_records, s.walk()))), None)
    if loop is None or isinstance(error, TapeMemoryError) or is_interruption(error):
        return error
    error.__traceback__ = None  # its frames hold the tapes
    return TapeMemoryError(
        "there is not enough memory to record this loop for the reverse sweep",
        loop.location,
        "Loop over checkpointed(range(...)), which records a few states and recomputes the rest, "
        "or use mode='forward'.",
    )
