"""Write a lowered function as a module of LLVM IR.

Requires: checks and polls are spelled, so that each way out is a `throw`.
"""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.ir import control
from adtransform.ir.nodes import Block, Symbol, type_of
from adtransform.llvm import boundary
from adtransform.llvm.functions import Kernel
from adtransform.llvm.lanes import LaneWriter
from adtransform.llvm.text import Module
from adtransform.lower import machine


def module_of(function: Block, callbacks: Sequence[Symbol]) -> Module:
    kernel = Kernel(function, callbacks)
    params = [(param, boundary.rank_of(param.type)) for param in function.params]
    LaneWriter(kernel, {}, counts_alone=True).define("kernel", function, params)
    is_brief = not any(s.op in control.REPEATING or s.op is machine.fill for s in function.walk())
    results = [type_of(value) for value in function.yields]
    boundary.define_entry(
        kernel.module, [p.type for p in function.params], results, bool(callbacks), is_brief
    )
    boundary.export(kernel.module)
    return kernel.module
