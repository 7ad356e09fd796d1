"""Run-time branches and loops: translate each path, then merge the state that it changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from adtransform.frontend.core import abstract
from adtransform.frontend.core.abstract import Abstract, Packer, describe, join, new_leaves
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Raised, Unreachable, Unsupported
from adtransform.frontend.core.kinds import is_immutable
from adtransform.frontend.core.values import DEAD, UNBOUND, Cell, Choice, Value, is_number
from adtransform.ir import control, sizes
from adtransform.ir.builder import Scope
from adtransform.ir.nodes import Block, Operand, Var, defined_by, is_array, next_serial, size_of
from adtransform.ir.types import INT64, PY_BOOL, Scalar
from adtransform.primitives import arithmetic, verbatim

DEEPEST_NESTING = 300
_MOST_PASSES = 24


@dataclass
class Path:
    """A translated block that is not yet part of the program."""

    scope: Scope
    value: Value = DEAD
    changes: dict[Cell, Value] = field(default_factory=dict)
    finishes: bool = True
    refusal: Unsupported | None = None


def recipe_for(exception: object) -> tuple[type, Sequence[object]]:
    """The class and the arguments from which generated code makes such an exception."""
    # NumPy's private exceptions cannot be made again from their arguments.
    cls: type = next(c for c in type(exception).__mro__ if not c.__name__.startswith("_"))
    args = getattr(exception, "args", ())
    is_plain = cls is type(exception) and all(map(is_immutable, args))
    return cls, args if is_plain else [str(exception)]


def emit_raise(cx: Context, raised: Raised) -> None:
    exception = raised.exception
    with cx.out.acting(cx.out.role, raised.location):
        if isinstance(exception, Var):
            verbatim.throw.emit(cx.out, ("raise {0}", [exception]))
        else:
            cls, args = recipe_for(exception)
            verbatim.raise_error(cx.out, cls, *args)
    cx.thrown[cx.out.current.statements[-1]] = raised


def check_depth(cx: Context, depth: int) -> None:
    if depth >= DEEPEST_NESTING:
        raise cx.error(
            f"branches and loops nest more than {DEEPEST_NESTING} deep here, "
            "counting each elif and each early exit as a level",
            "Keep a long table in an array, and look it up with np.searchsorted.",
        )


def explore(
    cx: Context, run: Callable[[], Value], params: Sequence[Var] = (), horizon: int = 0
) -> Path:
    """Translate `run` into a new block, and undo its changes to the state."""
    horizon, mark, location = horizon or next_serial(), len(cx.trail), cx.out.location
    check_depth(cx, cx.depth)
    with cx.out.block(params):
        path = Path(cx.out.scopes[-1], finishes=False)
        cx.depth += 1
        try:
            path.value, path.finishes = run(), True
        except Raised as raised:
            emit_raise(cx, raised)
        except Unsupported as unsupported:
            if cx.eager_refusal:
                raise
            verbatim.refuse(cx.out, unsupported.error)
            path.refusal = unsupported
        except Unreachable:
            pass
        finally:
            cx.depth -= 1
    path.changes, cx.out.location = cx.undo(mark, older_than=horizon), location
    return path


@contextmanager
def resumed(cx: Context, path: Path) -> Iterator[None]:
    """Append to a path's block again, in the state that it ended with."""
    mark = len(cx.trail)
    cx.set_cells(path.changes)
    cx.out.scopes.append(path.scope)
    try:
        yield
    finally:
        cx.out.scopes.pop()
        cx.undo(mark)


def adopt(cx: Context, path: Path) -> Value:
    """Make a path part of the current block."""
    for statement in path.scope.block.statements:
        cx.out.append(statement)
    cx.out.scopes[-1].known.update(path.scope.known)
    cx.set_cells(path.changes)
    return path.value


def known_truth(cx: Context, condition: Operand) -> bool | None:
    if not isinstance(condition, Var):
        return bool(condition)
    if negation := defined_by(condition, arithmetic.logical_not):
        inner = known_truth(cx, negation.args[0])
        return None if inner is None else not inner
    known: bool | None = cx.out.recall(("truth", condition))
    return known


def _assuming(cx: Context, condition: Var, truth: bool, run: Callable[[], Value]) -> Value:
    while negation := defined_by(condition, arithmetic.logical_not):
        condition, truth = negation.args[0], not truth
    cx.out.remember(("truth", condition), truth)
    return run()


def branch(
    cx: Context, condition: Operand, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    known = known_truth(cx, condition)
    if known is not None:
        return if_true() if known else if_false()
    horizon = next_serial()
    first = explore(cx, lambda: _assuming(cx, condition, True, if_true), horizon=horizon)
    second = explore(cx, lambda: _assuming(cx, condition, False, if_false), horizon=horizon)
    paths = [first, second]
    if first.refusal and second.refusal:
        raise first.refusal
    if not (first.finishes and second.finishes):
        blocks = [Block() if path.finishes else path.scope.block for path in paths]
        cx.out.add(control.IF, [condition], [], blocks)
        for path in paths:
            if path.finishes:
                return adopt(cx, path)
        raise Unreachable

    cells = list(dict.fromkeys([*first.changes, *second.changes]))
    if not (cells or first.scope.block.statements or second.scope.block.statements):
        # Keeping the condition itself lets later branches on the answer see what it implies.
        if first.value is True and second.value is False and condition.type == PY_BOOL:
            return condition
        if first.value is False and second.value is True:
            return cx.emit(arithmetic.logical_not, condition)
    merge = Merge(cx, paths, cells, horizon)
    results = merge.new_leaves()
    for position, leaf in enumerate(results):
        leaf.varied = any(getattr(p.scope.block.yields[position], "varied", False) for p in paths)
    fork = cx.out.add(control.IF, [condition], results, [path.scope.block for path in paths])
    fork.attrs = {} if cx.frame.is_rule else {"is_users": True}
    cx.memos.forks.append((fork, [path.changes for path in paths]))
    return merge.finish(results)


class Merge:
    """Makes several paths yield their value and their cells as the same leaves."""

    def __init__(self, cx: Context, paths: list[Path], cells: list[Cell], horizon: int) -> None:
        self.cx, self.cells, self.packer = cx, cells, Packer(cx)
        held = [[path.value, *(path.changes.get(c, c.value) for c in cells)] for path in paths]
        described = []
        for path, values in zip(paths, held):
            with resumed(cx, path):
                described.append([describe(cx, value, horizon) for value in values])
        self.forms = [abstract.joined(cx, column) for column in zip(*described)]
        for path, values in zip(paths, held):
            self.packer.seen.clear()
            with resumed(cx, path):
                path.scope.block.yields = flatten_all(self.packer, values, self.forms)

    def new_leaves(self) -> list[Var]:
        names = [None, *(cell.name for cell in self.cells)]
        return [leaf for pair in zip(self.forms, names) for leaf in new_leaves(*pair)]

    def finish(self, leaves: Sequence[Operand]) -> Value:
        """Set the cells from the merged leaves, and return the value."""
        remaining = iter(leaves)
        value, *held = (self.packer.rebuild(form, remaining) for form in self.forms)
        self.cx.set_cells(dict(zip(self.cells, held)))
        return value


def flatten_all(
    packer: Packer, values: Sequence[Value], merged: Sequence[Abstract]
) -> list[Operand]:
    return [leaf for value, t in zip(values, merged) for leaf in packer.flatten(value, t)]


def dispatch(cx: Context, value: Value, use: Callable[[Value], Value]) -> Value:
    """`use(value)`, with code for each option if it is a choice."""
    if not isinstance(value, Choice):
        return use(value)
    tag, options = value.tag, value.options

    def from_option(position: int) -> Value:
        if position == 0:
            return dispatch(cx, options[0], use)
        test = tag if tag.type == PY_BOOL else cx.out.recall((tag, position))
        if test is None:
            test = cx.emit(arithmetic.equal, tag, position)
            cx.out.remember((tag, position), test)
        return branch(
            cx,
            test,
            lambda: dispatch(cx, options[position], use),
            lambda: from_option(position - 1),
        )

    return from_option(len(options) - 1)


def dispatch_all(cx: Context, values: Sequence[Value], use: Callable[..., Value]) -> Value:
    for position, value in enumerate(values):
        if isinstance(value, Choice):
            before, after = values[:position], values[position + 1 :]
            return dispatch(cx, value, lambda v: dispatch_all(cx, [*before, v, *after], use))  # noqa: B023
    return use(*values)


def narrowed(cx: Context, value: Value) -> Value:
    """The one option of a choice that the enclosing branches leave, if they leave only one."""
    if not isinstance(value, Choice):
        return value
    tag, options = value.tag, value.options
    for position in range(len(options) - 1, 0, -1):
        test = tag if tag.type == PY_BOOL else cx.out.recall((tag, position))
        known = None if test is None else known_truth(cx, test)
        if known is not False:
            return options[position] if known else value
    return options[0]


def bound(cx: Context, value: Value, missing: Callable[[], Value]) -> Value:
    """`value`, or `missing()` on the paths that left it without one."""
    value = narrowed(cx, value)
    if value is UNBOUND or value is DEAD:
        return missing()
    if isinstance(value, Choice) and any(option is UNBOUND for option in value.options):
        return dispatch(cx, value, lambda option: missing() if option is UNBOUND else option)
    return value


def _index_variable(bounds: Sequence[Operand]) -> Var:
    start, stop, step = map(size_of, bounds)
    size = None
    if sizes.is_nonnegative(step):
        size = sizes.unknown(start, sizes.add(stop, -1))
    elif isinstance(step, int):
        size = sizes.unknown(sizes.add(stop, 1), start)
    return Var(Scalar(INT64, size=size))


def loop(
    cx: Context,
    head: Sequence[Operand],
    body: Callable[..., Operand],
    assigned: Sequence[Cell] = (),
) -> None:
    """A FOR over the bounds `head`, or a WHILE that starts if `head[0]`.

    `body` returns whether to go on. It is translated until the templates of the cells that it
    changes hold for every pass; `assigned` is a first guess at which those are.
    """
    horizon, is_for = next_serial(), len(head) == 3
    carried: dict[Cell, Abstract] = {
        cell: abstract.generalized(cx, describe(cx, cell.value, horizon))
        for cell in assigned
        if is_number(cell.value) or is_array(cell.value)
    }
    has_shared = False
    for _ in range(_MOST_PASSES):
        roll_back, mark, packer = cx.checkpoint(), len(cx.marked), Packer(cx)
        cells, merged = list(carried), list(carried.values())
        firsts = flatten_all(packer, [cell.value for cell in cells], merged)
        packer.has_shared = has_shared = has_shared or packer.has_shared
        index = [_index_variable(head)] if is_for else []
        params = [leaf for cell in cells for leaf in new_leaves(carried[cell], cell.name)]
        cx.facts.origins.update(
            {p: [f] for p, f in zip(params, firsts)} | {i: [*head] for i in index}
        )

        def rebuild(leaves: Sequence[Var]) -> dict[Cell, Value]:
            remaining = iter(leaves)
            return {c: packer.rebuild(t, remaining) for c, t in zip(cells, merged)}  # noqa: B023

        def run() -> Operand:
            cx.set_cells(rebuild(params))  # noqa: B023
            return body(*index)  # noqa: B023

        path = explore(cx, run, index + params, horizon)
        if not path.finishes:
            path.scope.block.yields = [False, *params]
            break
        with resumed(cx, path):
            following = {c: describe(cx, c.value, horizon) for c in [*cells, *path.changes]}
        wider = {
            cell: join(cx, carried.get(cell) or describe(cx, cell.value, horizon), template)
            for cell, template in following.items()
        }
        # A variable that dies in the body, such as the counter, needs no second translation.
        wider = {c: t for c, t in wider.items() if c in carried or following[c] is not None}
        # An object that has gone stale may have been read earlier in the body.
        has_spoiled = any(each.stale and each.serial < horizon for each in cx.marked[mark:])
        if wider == carried and not has_spoiled:
            packer.seen.clear()
            with resumed(cx, path):
                leaves = flatten_all(packer, [cell.value for cell in cells], merged)
            path.scope.block.yields = [path.value, *leaves]
            if packer.has_shared == has_shared:
                break
            has_shared = True
        carried = wider
        roll_back()
    else:
        cx.need_constant("the kinds of the values in this loop never settle")
    results = [leaf for cell in cells for leaf in new_leaves(carried[cell], cell.name)]
    for result, first, last in zip(results, firsts, islice(path.scope.block.yields, 1, None)):
        result.varied = any(getattr(source, "varied", False) for source in (first, last))
    cx.out.add(
        control.FOR if is_for else control.WHILE, [*head, *firsts], results, [path.scope.block]
    )
    packer.copies.clear()
    cx.set_cells(rebuild(results))
