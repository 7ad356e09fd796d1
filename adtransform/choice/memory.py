"""Copy arrays and lists of run-time length, or save them and put them back."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from adtransform.analysis.aliases import Aliases
from adtransform.frontend import extension
from adtransform.frontend.extension import Context, viewed
from adtransform.ir import control
from adtransform.ir.builder import Rewriter
from adtransform.ir.flatten import counted_loop
from adtransform.ir.nodes import Aliasing, Statement, Var, defined_by, dtype_of, is_array
from adtransform.ir.types import ListOf, Scalar
from adtransform.primitives import arrays, lists


def _is_list(var: Var) -> bool:
    return isinstance(var.type, ListOf)


def _extend(cx: Context, target: Var, source: Var) -> None:
    def append(index: Var) -> None:
        cx.emit(lists.append, target, cx.emit(lists.get, source, index))

    counted_loop(cx.out, cx.emit(lists.length, source), [], append)


def copy(cx: Context, source: Var) -> Var:
    if isinstance(source.type, ListOf):
        made: Var = cx.emit(lists.new_list, element=source.type.element)
        _extend(cx, made, source)
    else:
        made = cx.emit(arrays.snapshot, source)
    made.hint = source.name or source.hint
    return made


def put_back(cx: Context, target: Var, content: Var) -> None:
    """In place, so that everything that shares its memory is put back too."""
    if _is_list(target):
        counted_loop(
            cx.out, cx.emit(lists.length, target), [], lambda _: cx.emit(lists.pop, target)
        )
        _extend(cx, target, content)
    else:
        cx.set_item(target, ..., content)


def replace_by_copy(cx: Context, copier: Rewriter, var: Var, free: Sequence[Var]) -> bool:
    """Replace the memory of `var` in all of `free`, if it is known which of those share it."""
    if any(isinstance(v.type, ListOf) and not isinstance(v.type.element, Scalar) for v in free):
        return False
    if is_array(var):
        return _replace_with_views(cx, copier, var, free)
    if not all(defined_by(other, lists.new_list) for other in free if other.type == var.type):
        return False
    copier.env[var] = copy(cx, var)
    return True


def _is_whole(cx: Context, array: Var) -> bool:
    """Whether it is known to share memory only with its own views."""
    source = array.definition
    if source is None:
        return extension.is_input(cx, array)
    is_item = isinstance(source.op, lists.ListOp)
    return source.op.aliasing is Aliasing.FRESH and not (control.is_control(source) or is_item)


def _replace_with_views(cx: Context, copier: Rewriter, array: Var, free: Sequence[Var]) -> bool:
    bases = {var: list(viewed(var))[-1] for var in free if is_array(var)}
    base = bases[array]
    others = [other for other in bases.values() if other is not base]
    others = [other for other in others if dtype_of(other) == dtype_of(base)]
    if others and not all(_is_whole(cx, each) for each in (base, *others)):
        return False
    if base not in copier.env:
        copier.env[base] = cx.emit(arrays.snapshot, base, argument=True)
    for var in (var for var in bases if bases[var] is base):
        for view in reversed(list(viewed(var))):
            if view not in copier.env and view.definition:
                copier.keep(view.definition)
    return True


def write_to_item(aliases: Aliases, items: Var, code: Iterable[Statement]) -> Statement | None:
    """A statement that may write an array or a list that `code` takes from `items`."""
    held = aliases.contents(items) if _is_list(items) else None
    reads = [s for s in code if s.op in (lists.get, lists.pop)] if held else []
    if not held or not any(aliases.root(s.args[0]) is aliases.root(items) for s in reads):
        return None
    writes = aliases.writes.get(aliases.root(held))
    return writes[-1] if writes else write_to_item(aliases, held, reads)
