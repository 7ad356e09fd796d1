"""Let each matrix product do only what its users need.

    a @ b               =>      if a.shape[1] != len(b):
                                    raise ValueError
    d_w = (x.T @ d).T   =>      d_w = d.T @ x

The first was there only because the shapes may not match. The second would have been copied.

Requires: NumPy's floating-point warnings are not exceptions.
"""

from __future__ import annotations

import functools
from collections import Counter

from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.flatten import when
from adtransform.ir.nodes import Block, Operand, Role, Statement, shape_of, variables
from adtransform.optimize.algebra import source
from adtransform.optimize.dead_code import remove_dead_code
from adtransform.optimize.simplify import simplify
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, verbatim
from adtransform.primitives.elementwise import may_mismatch
from adtransform.primitives.matmul import matmul


def trim_products(function: Block) -> Block:
    trimmer = _Trimmer(function)
    while trimmer.idle or trimmer.transposed:
        function = remove_dead_code(simplify(remove_dead_code(trimmer.run(function))))
        trimmer = _Trimmer(function)
    return function


def _flipped_axes(array: Operand) -> tuple[int, ...]:
    rank = len(shape_of(array))
    return (*range(rank - 2), rank - 1, rank - 2)


def _transposed_product(view: Statement) -> Statement | None:
    """The generated product of matrices that this is the transpose of."""
    is_flip = view.op is arrays.transpose and view.attrs["axes"] == _flipped_axes(view.result)
    made = source(view.args[0], matmul) if is_flip and view.role is Role.ADJOINT else None
    is_generated = made and made.role is Role.ADJOINT
    return made if made and is_generated and all(shape_of(x)[1:] for x in made.args) else None


class _Trimmer(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        statements = list(function.walk())
        read = [x for s in statements for x in (*s.args, *(y for b in s.blocks for y in b.yields))]
        uses = Counter(variables(read + function.yields))
        tried = {inner for s in statements if s.op is control.ATTEMPT for inner in s.walk()}
        self.idle = {s for s in statements if s.op is matmul and not uses[s.result]} - tried
        pairs = ((_transposed_product(view), view) for view in statements)
        self.transposed = {made: view for made, view in pairs if made and uses[made.result] == 1}

    def visit(self, statement: Statement) -> None:
        if statement in self.idle:
            self.check_shapes(*self.values(statement.args))
        elif view := self.transposed.get(statement):
            a, b = map(self.flipped, self.values(statement.args))
            self.bind(view.results, [self.out.emit(matmul, b, a)])
        elif _transposed_product(statement) not in self.transposed:
            self.keep(statement)

    def flipped(self, array: Operand) -> Operand:
        return self.out.emit(arrays.transpose, array, axes=_flipped_axes(array))

    def check_shapes(self, a: Operand, b: Operand) -> None:
        out, left, right = self.out, shape_of(a), shape_of(b)
        inner = -min(len(right), 2)
        if left[-1] != right[inner]:
            self.raise_if_all_differ((out.dim(a, -1), out.dim(b, inner)))
        for axis in range(-min(len(left), len(right)), -2):
            if may_mismatch((left[axis],), (right[axis],)):
                m, n = out.dim(a, axis), out.dim(b, axis)
                self.raise_if_all_differ((m, n), (m, 1), (n, 1))

    def raise_if_all_differ(self, *pairs: tuple[Operand, Operand]) -> None:
        out, message = self.out, "matmul: the shapes of the operands do not match"
        tests = [out.emit(ops.not_equal, *pair) for pair in pairs]
        clash = functools.reduce(functools.partial(out.emit, ops.bitwise_and), tests)
        when(out, clash, [], lambda: verbatim.raise_error(out, ValueError, message))
