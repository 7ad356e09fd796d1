"""Appends statements to nested blocks, and copies existing ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from adtransform.errors import Location
from adtransform.ir.nodes import (
    Attrs,
    Block,
    Op,
    Operand,
    Role,
    Spelling,
    Statement,
    Var,
    shape_of,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import INT64, Array, Flavor, Scalar, Type


class Dim(Op):
    """The length of one axis of an array."""

    cheap = True

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [Scalar(INT64, size=shape_of(args[0])[attrs["axis"]])]

    def spell(self, statement: Statement) -> Spelling:
        axis = statement.attrs["axis"]
        return f"{{0}}.shape[{axis}]" if axis else "len({0})", statement.args


DIM = Dim("dim")


@dataclass(eq=False)
class Scope:
    """An open block, and where each size that was first seen in it can be read."""

    block: Block
    providers: dict[Size, tuple[Var, int | None]] = field(default_factory=dict)
    known: dict[object, Any] = field(default_factory=dict)  # for passes that reuse values


class Builder:
    def __init__(self, params: Sequence[Var] = ()) -> None:
        self.scopes = [Scope(Block(list(params)))]
        self.location: Location | None = None
        self.role = Role.PRIMAL
        self.observer: Callable[[Statement], None] | None = None  # of each statement appended
        for param in params:
            self.offer_sizes(param)

    @property
    def current(self) -> Block:
        return self.scopes[-1].block

    def finish(self, yields: Sequence[Operand]) -> Block:
        self.current.yields = list(yields)
        return self.current

    @contextmanager
    def block(self, params: Sequence[Var] = ()) -> Iterator[Block]:
        self.scopes.append(Scope(Block(list(params))))
        for param in params:
            self.offer_sizes(param)
        try:
            yield self.current
        finally:
            self.scopes.pop()

    @contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        """Append to an enclosing block, ahead of the statement that is being built in it."""
        scopes, self.scopes = self.scopes, self.scopes[: self.scopes.index(scope) + 1]
        try:
            yield
        finally:
            self.scopes = scopes

    @contextmanager
    def acting(self, role: Role, location: Location | None = None) -> Iterator[None]:
        saved = self.role, self.location
        self.role, self.location = role, location or self.location
        try:
            yield
        finally:
            self.role, self.location = saved

    def emit(self, op: Op, *args: Operand, **attrs: Any) -> Any:
        """Append a primitive and return its result: None, a value, or a tuple of several."""
        results = [Var(type_) for type_ in op.infer(args, attrs)]
        checked = self.role is Role.PRIMAL and op.may_raise(args, attrs)
        self.add(op, args, results, attrs=attrs, checked=checked)
        return results[0] if len(results) == 1 else tuple(results) or None

    def add(
        self,
        op: Op,
        args: Sequence[Operand],
        results: Sequence[Var] = (),
        blocks: Sequence[Block] = (),
        attrs: Attrs | None = None,
        checked: bool = False,
    ) -> Statement:
        statement = Statement(
            op, list(args), attrs or {}, list(results), blocks, self.location, self.role, checked
        )
        self.append(statement)
        return statement

    def append(self, statement: Statement) -> None:
        self.current.statements.append(statement)
        if self.observer:
            self.observer(statement)
        for position, result in enumerate(statement.results):
            result.definition = statement
            # A value that one arm leaves undefined cannot speak for a size.
            if position < statement.attrs.get("always_defined", position + 1):
                self.offer_sizes(result)

    def offer_sizes(self, var: Var, scope: Scope | None = None) -> None:
        type_ = var.type
        offers: Sequence[tuple[int | None, Size | None]]
        if isinstance(type_, Array):
            offers = list(enumerate(type_.shape))
        elif isinstance(type_, Scalar) and type_.size is not None and type_.flavor is Flavor.PYTHON:
            offers = [(None, type_.size)]
        else:
            return
        for axis, size in offers:
            if size is not None and not isinstance(size, int) and not self.provider(size):
                (scope or self.scopes[-1]).providers[size] = var, axis

    def provider(self, size: Size) -> tuple[Var, int | None] | None:
        for scope in self.scopes:
            if size in scope.providers:
                return scope.providers[size]
        return None

    def measurer(self, array: Var, axis: int) -> tuple[Var, int | None]:
        """A parameter is always at hand, so it speaks for itself."""
        is_parameter = array.definition is None and array in self.scopes[0].block.params
        return (not is_parameter and self.provider(shape_of(array)[axis])) or (array, axis)

    def dim(self, array: Operand, axis: int) -> Operand:
        """An axis length, read from the earliest value that has it so that later ones can die."""
        size = shape_of(array)[axis]
        if isinstance(size, int):
            return size
        source, its_axis = self.measurer(array, axis % len(shape_of(array)))
        return source if its_axis is None else self.emit(DIM, source, axis=its_axis)

    def shape(self, value: Operand) -> tuple[Operand, ...]:
        return tuple(self.dim(value, axis) for axis in range(len(shape_of(value))))

    def recall(self, key: object) -> Any:
        for scope in reversed(self.scopes):
            if key in scope.known:
                return scope.known[key]
        return None

    def remember(self, key: object, value: Any) -> None:
        self.scopes[-1].known[key] = value


class Rewriter:
    """Copies blocks into a builder. A pass overrides `visit` for the statements it changes."""

    def __init__(self, out: Builder) -> None:
        self.out = out
        self.env: dict[Var, Operand] = {}

    def value(self, operand: Operand) -> Operand:
        return self.env.get(operand, operand) if isinstance(operand, Var) else operand

    def values(self, operands: Sequence[Operand]) -> list[Operand]:
        return list(map(self.value, operands))

    def bind(self, old: Sequence[Var], new: Sequence[Operand]) -> None:
        """Replace values, passing their names on to replacements that have none."""
        for was, now in zip(old, new, strict=True):
            self.env[was] = now
            if isinstance(now, Var) and now.name is None and now.definition:
                now.name, now.hint = was.name, now.hint or was.hint

    @contextmanager
    def replacing(self, replacements: Mapping[Var, Operand]) -> Iterator[None]:
        """Replace values for the length of a `with` statement."""
        before = {var: self.value(var) for var in replacements}
        self.env.update(replacements)
        yield
        self.env.update(before)

    def cloned(self, old: Sequence[Var]) -> list[Var]:
        new = [var.clone() for var in old]
        self.env.update(zip(old, new))
        return new

    def visit(self, statement: Statement) -> None:
        self.keep(statement)

    def keep(self, statement: Statement) -> Statement:
        args = self.values(statement.args)
        blocks = [self.nested(block) for block in statement.blocks]
        return self.restate(statement, args, self.cloned(statement.results), blocks)

    def keep_whole(self, statement: Statement) -> None:
        """Copy a statement without visiting what is inside it."""
        plain = Rewriter(self.out)
        plain.env = self.env
        plain.keep(statement)

    def restate(
        self,
        old: Statement,
        args: Sequence[Operand],
        results: Sequence[Var],
        blocks: Sequence[Block] = (),
    ) -> Statement:
        new = Statement(
            old.op, [*args], old.attrs, [*results], blocks, old.location, old.role, old.checked
        )
        self.out.append(new)
        return new

    def nested(self, block: Block) -> Block:
        with self.out.block(self.cloned(block.params)) as new:
            new.yields = self.inline(block)
        return new

    def inline(self, block: Block) -> list[Operand]:
        """Visit a block's statements into the open block, and return what it yields."""
        out = self.out
        saved = out.role, out.location
        for statement in block.statements:
            out.role, out.location = statement.role, statement.location
            self.visit(statement)
        out.role, out.location = saved
        return self.values(block.yields)

    def run(self, block: Block) -> Block:
        return self.out.finish(self.inline(block))


def closed_over(block: Block) -> tuple[Block, list[Var]]:
    """A copy that takes its free variables ahead of its own parameters, and those variables."""
    captured, copier = block.free_variables(), Rewriter(Builder())
    copier.out = Builder(copier.cloned([*captured, *block.params]))
    return copier.run(block), captured
