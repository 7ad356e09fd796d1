"""Find a matrix product that is written with loops, and make it one call to BLAS.

    for i in range(n):                              product = a[:n, :p] @ b[:p, :m]
        for j in range(m):                          for i in range(n):
            for k in range(p):              =>          for j in range(m):
                c[i, j] += a[i, k] * b[k, j]                c[i, j] += product[i, j]

Only the sum moves, so the loops may do anything else, in any order, over a triangle too. The sum
may also be `a[i] @ b[:, j]`, `a[i] @ b` or `np.sum(a[i] * b[j])`. No decision may depend on it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.decisions import Decisions
from adtransform.ir import control, sizes
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.flatten import when
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    identity,
    is_array,
    shape_of,
    size_of,
    variables,
)
from adtransform.ir.types import FLOAT64
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.primitives.matmul import matmul

_SHORT = 8  # a sum of no more terms is unrolled
_WHOLE = slice(None)
Index = list[Operand | slice]


@dataclass
class _Factor:
    array: Var
    index: Index  # with an item for each axis
    summed: int
    free: int | None = None  # the axis that the product keeps
    end: Operand = None  # how far along that the loops go


@dataclass
class _Product:
    term: Var  # what the product's entry replaces
    factors: list[_Factor]
    scales: list[Operand] = field(default_factory=list)
    loop: Statement | None = None  # that of the sum, which then runs once
    dropped: set[Statement] = field(default_factory=set)


def raise_products(function: Block, decisions: Decisions) -> Block:
    aliases = Aliases(decisions.note(function))
    raiser = _Raiser(Builder(function.params))
    for block in (block for s in control.in_requests(function) for block in s.blocks):
        for outermost in filter(_is_plain_loop, block.statements):
            for product, nest in _candidates(outermost, [], aliases):
                is_open = product.term.definition not in decisions
                if is_open and product.term not in raiser.terms and _fits(product, nest, aliases):
                    raiser.note(product, outermost)
    return raiser.run(function) if raiser.terms else function


def _is_plain_loop(statement: Statement) -> bool:
    is_whole = statement.op is control.FOR and statement.blocks[0].yields[0] is True
    return is_whole and identity(statement.args[2]) == identity(1) and not statement.attrs


def _counter(loop: Statement) -> Var:
    return loop.blocks[0].params[0]


def _resolved(array: Var, pattern: str = "", given: Sequence[Operand] = ()) -> tuple[Var, Index]:
    """The array that an index of a view reaches, and its index there."""
    items = [
        bounds[0] if letter == "i" else slice(*bounds)
        for letter, bounds in indexing.items(pattern, given)
    ]
    items += [_WHOLE] * (len(shape_of(array)) - len(items))
    view = defined_by(array, indexing.load)
    if not view or "n" in view.attrs["pattern"]:
        return array, items
    base, outer = _resolved(view.args[0], view.attrs["pattern"], view.args[1:])
    axes = [axis for axis, item in enumerate(outer) if isinstance(item, slice)]
    if any(outer[axis] != _WHOLE and item != _WHOLE for axis, item in zip(axes, items)):
        return array, items
    for axis, item in zip(axes, items):
        outer[axis] = outer[axis] if item == _WHOLE else item
    return base, outer


def _place(access: Statement) -> tuple[Var, Index] | None:
    pattern, first = access.attrs["pattern"], 1 + isinstance(access.op, indexing.Store)
    is_plain = set(pattern) <= {"i", "s"}
    return _resolved(access.args[0], pattern, access.args[first:]) if is_plain else None


def _candidates(
    loop: Statement, outer: list[Statement], aliases: Aliases
) -> Iterator[tuple[_Product, list[Statement]]]:
    """Each sum of products, with the loops whose every iteration has one of its entries."""
    nest = [*outer, loop]
    for statement in loop.blocks[0].statements:
        if _is_plain_loop(statement):
            if found := _written_as_loop(statement, aliases):
                yield found[0], nest + found[1]
            else:
                yield from _candidates(statement, nest, aliases)
        elif product := _written_with_vectors(statement):
            yield product, nest


def _written_with_vectors(statement: Statement) -> _Product | None:
    terms = defined_by(statement.args[0], ops.multiply) if statement.op is arrays.total else None
    if statement.op is not matmul and not terms:
        return None
    operands = (terms or statement).args
    ranks = sorted(len(shape_of(each)) for each in operands)
    is_sum = terms and not is_array(statement.result) and len(set(map(shape_of, operands))) == 1
    if ranks[0] != 1 or ranks[1] > 2 or (terms and not is_sum) or statement.result.mutable:
        return None
    factors = []
    for operand, summed in zip(operands, (-1, 0)):
        array, index = _resolved(operand)
        axes = [axis for axis, item in enumerate(index) if isinstance(item, slice)]
        factors.append(_Factor(array, index, axes.pop(summed), axes[0] if axes else None))
    return _Product(statement.result, factors)


def _written_as_loop(loop: Statement, aliases: Aliases) -> tuple[_Product, list[Statement]] | None:
    """A loop that does nothing but add products, and the loops inside it around that addition."""
    (body,), counter = loop.blocks, _counter(loop)
    inside = list(body.walk())
    loops = [s for s in inside if s.blocks]
    writes = [s for s in inside if s.op.effect is not Effect.NONE]
    if len(writes) + len(loop.results) != 1 or any(s.results for s in loops):
        return None
    is_nest = all(
        inner in outer.blocks[0].statements for outer, inner in zip([loop, *loops], loops)
    )
    if not is_nest or not all(map(_is_plain_loop, loops)):
        return None
    sink: list[Statement] = [*writes]
    if writes and writes[0].op is indexing.accumulate:
        term, total = writes[0].args[1], None
    elif writes and writes[0].op is not indexing.store:
        return None
    elif addition := defined_by(
        writes[0].args[1] if writes else body.yields[1], ops.add, ops.subtract
    ):
        (total, term), sink = addition.args, [*sink, addition]
        old = defined_by(total, indexing.load)
        if not (
            old in inside and old and _place(old) == _place(writes[0])
            if writes
            else total is body.params[1]
        ):
            return None
    else:
        return None
    moving, written = {counter, *variables([total])}, aliases.written_in(body)
    for statement in inside:
        reads = filter(is_array, statement.args if statement.op is not DIM else [])
        is_changing = statement not in sink and any(aliases.root(x) in written for x in reads)
        if not moving.isdisjoint(variables(statement.args)) or (
            is_changing and not any(map(is_array, statement.results))
        ):
            moving.update(statement.results)
    if not isinstance(term, Var) or term not in moving or is_array(term):
        return None
    product = _Product(term, [], loop=loop)
    if not _split(term, moving, product) or len(product.factors) < 2:
        return None
    allowed = product.dropped.union(sink)
    is_pure_sum = all(s in allowed or moving.isdisjoint(variables(s.args)) for s in inside)
    is_fixed = all(moving.isdisjoint(variables([s.args[0], *s.args[2:]])) for s in writes)
    is_innermost = not loops or all(s in loops[-1].blocks[0].statements for s in sink)
    return (product, loops) if is_pure_sum and is_fixed and is_innermost else None


def _split(term: Operand, moving: set[Var], product: _Product) -> bool:
    """Sort the factors of `term` into those that follow the sum's counter, and the rest."""
    if not isinstance(term, Var) or term not in moving:
        product.scales.append(term)
        return dtype_of(term).kind in "if"
    assert product.loop
    made, counter = defined_by(term, ops.multiply, indexing.load), _counter(product.loop)
    if made is None or dtype_of(term) != FLOAT64:
        return False
    product.dropped.add(made)
    if made.op is ops.multiply:
        return all(_split(factor, moving, product) for factor in made.args)
    if not (place := _place(made)) or place[0] in moving:
        return False
    array, index = place
    while (view := defined_by(made.args[0], indexing.load)) and view.result in moving:
        product.dropped.add(made := view)
    axes = [axis for axis, item in enumerate(index) if item in moving]
    if len(axes) != 1 or index[axes[0]] is not counter:
        return False
    index[axes[0]] = slice(*product.loop.args[:2])
    product.factors.append(_Factor(array, index, axes[0]))
    return sizes.is_nonnegative(size_of(product.loop.args[0]))


def _fits(product: _Product, nest: Sequence[Statement], aliases: Aliases) -> bool:
    """Whether two factors each have an axis to keep, and all can be read before `nest` starts."""
    loops = {_counter(loop): loop for loop in nest}
    inside, written = control.defined_in(nest[0].blocks[0]), aliases.written_in(nest[0].blocks[0])
    kept = []
    for factor in product.factors:
        for axis, item in enumerate(factor.index):
            if factor.free is None and not isinstance(item, slice) and item in loops:
                factor.free = axis
        fixed = [
            x
            for axis, item in enumerate(factor.index)
            if axis != factor.free
            for x in _bounds(item)
        ]
        if (
            not all(_is_outside(each, inside) for each in [factor.array, *fixed])
            or aliases.root(factor.array) in written
            or dtype_of(factor.array) != FLOAT64
        ):
            return False
        kept += [factor] * (factor.free is not None)
    items = [factor.index[factor.free] for factor in kept if factor.free is not None]
    counters = [item for item in items if not isinstance(item, slice)]
    if len(kept) != 2 or items[0] is items[1] or _counter(nest[0]) not in counters:
        return False
    for factor, item in zip(kept, items):
        start, stop, step = _bounds(item) if isinstance(item, slice) else loops[item].args[:3]
        from_diagonal, to_diagonal = (_is_near(x, _counter(nest[0])) for x in (start, stop))
        is_plain = identity(step) in (identity(None), identity(1))
        is_from_the_start = start is None or (type(start) is int and 0 <= start <= _SHORT)
        factor.end = nest[0].args[1] if to_diagonal else stop
        if isinstance(item, slice) and factor.free is not None and not to_diagonal:
            factor.index[factor.free] = slice(start, None)  # the product ends there already
        if not (
            is_plain
            and (is_from_the_start or (from_diagonal and not to_diagonal))
            and _is_outside(factor.end, inside)
        ):
            return False
    product.factors.sort(key=lambda factor: factor.free is None)
    summed = kept[0].index[kept[0].summed]
    count = indexing.slice_length(shape_of(kept[0].array)[kept[0].summed], *_bounds(summed))
    is_short = any(type(n) is int and n <= _SHORT for n in (count, summed.stop))
    return not is_short and _fills_a_matrix(nest[0], counters)


def _bounds(item: Operand | slice) -> list[Operand]:
    return [item.start, item.stop, item.step] if isinstance(item, slice) else [item]


def _is_near(bound: Operand, counter: Var) -> bool:
    return isinstance(bound, Var) and sizes.subtract(size_of(bound), size_of(counter)) in (0, 1)


def _is_outside(operand: Operand, inside: set[Var]) -> bool:
    """Or the length of an array that is."""
    length = defined_by(operand, DIM)
    return (length.args[0] if length and operand in inside else operand) not in inside


def _fills_a_matrix(loop: Statement, counters: Sequence[Var]) -> bool:
    """Otherwise the product might take far more memory than the loops do."""
    places = (_place(s) for s in loop.walk() if isinstance(s.op, indexing.Store))
    return any(
        all(any(item is counter for item in index) for counter in counters)
        and (len(counters) == 2 or any(isinstance(item, slice) for item in index))
        for _, index in filter(None, places)
    )


class _Raiser(Rewriter):
    def __init__(self, out: Builder) -> None:
        super().__init__(out)
        self.ahead_of: dict[Statement, list[_Product]] = defaultdict(list)
        self.terms: dict[Var, _Product] = {}
        self.tables: dict[Var, Var] = {}
        self.dropped: set[Statement] = set()
        self.sums: set[Statement | None] = set()

    def note(self, product: _Product, loop: Statement) -> None:
        self.ahead_of[loop].append(product)
        self.terms[product.term] = product
        self.dropped |= product.dropped
        self.sums.add(product.loop)

    def visit(self, statement: Statement) -> None:
        for product in self.ahead_of.get(statement, ()):
            self.tables[product.term] = self.table(product)
        if statement in self.sums:
            (body,) = statement.blocks
            self.env.update(zip(body.params[1:], self.values(statement.args[3:])))
            self.bind(statement.results, self.inline(body)[1:])
        elif statement.results and statement.results[0] in self.terms:
            self.bind(statement.results, [self.entry(self.terms[statement.result])])
        elif statement not in self.dropped:
            self.keep(statement)

    def early(self, operand: Operand) -> Operand:
        length = defined_by(operand, DIM)
        if length and operand not in self.env:
            return self.out.emit(DIM, self.value(length.args[0]), **length.attrs)
        return self.value(operand)

    def part(self, array: Operand, index: Index) -> Var:
        pattern = "".join("s" if isinstance(item, slice) else "i" for item in index)
        given = [self.early(bound) for item in index for bound in _bounds(item)]
        found: Var = self.out.emit(indexing.load, array, *given, pattern=pattern)
        return found

    def table(self, product: _Product) -> Var:
        out, parts = self.out, []
        for factor in product.factors:
            index = [
                slice(factor.end) if k == factor.free else x for k, x in enumerate(factor.index)
            ]
            part = self.part(self.value(factor.array), index)
            if factor.free is not None and factor.free > factor.summed:
                part = out.emit(arrays.transpose, part, axes=(1, 0))
            if product.loop:  # a slice is cut short where an index would have raised
                start, stop = map(self.early, product.loop.args[:2])
                with out.acting(Role.PARTIAL):
                    differs = out.emit(
                        ops.not_equal,
                        out.dim(part, len(shape_of(part)) - 1),
                        out.emit(ops.subtract, stop, start),
                    )
                when(out, differs, [], lambda: verbatim.raise_error(out, IndexError))
            parts.append(part)
        rows, columns, *weights = parts
        for weight in weights:
            rows = out.emit(ops.multiply, rows, weight)
        table: Var = out.emit(matmul, rows, out.emit(arrays.transpose, columns, axes=(1, 0)))
        table.hint = "product"
        return table

    def entry(self, product: _Product) -> Operand:
        index = [each.index[each.free] for each in product.factors if each.free is not None]
        entry = self.part(self.tables[product.term], index)
        for scale in product.scales:
            entry = self.out.emit(ops.multiply, self.value(scale), entry)
        return entry
