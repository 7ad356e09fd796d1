"""What code that is kept as written can get at: whose globals, and which existing objects."""

from __future__ import annotations

import gc
import types
from collections import defaultdict
from collections.abc import MutableMapping, MutableSequence
from dataclasses import dataclass, field

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.inputs import Inputs
from adtransform.frontend.core.kinds import is_left_whole
from adtransform.frontend.core.paths import CLASS_NAMESPACE, Path
from adtransform.frontend.core.values import UNBOUND, Cell, class_of, is_opaque
from adtransform.ir.nodes import Block, Operand, Statement, Var, variables
from adtransform.ir.types import Opaque
from adtransform.origins import Origin, origin_of, package
from adtransform.primitives import effects, verbatim

_MOST_OBJECTS = 50_000
OBJECT_ARRAYS = "arrays of objects"  # a hint: values that vary are stored in one
_MAY_HOLD_ANYTHING = (MutableSequence, MutableMapping, set, types.SimpleNamespace)


@dataclass
class Reach:
    code: Origin = Origin.PLATFORM  # it sees the globals of its own origin, and of those before
    objects: set[int] = field(default_factory=set)  # by id, as they are linked during translation
    is_open: bool = False  # it has a container that may hold any object in a later call

    def include(self, other: Reach) -> None:
        self.code, self.is_open = max(self.code, other.code), self.is_open or other.is_open
        self.objects |= other.objects

    def covers(self, inputs: Inputs, path: Path) -> bool:
        """Whether it can get at the value, or at something that holds the value."""
        if Origin.PLATFORM < path.origin <= self.code:
            return True
        holders = path.lineage() if self.objects else ()
        return any(id(inputs.value_at(holder)) in self.objects for holder in holders)


def reach_of(value: object) -> Reach:
    """Of a real object."""
    reach, pending = Reach(), [value]
    for each in pending:
        is_code = isinstance(each, type | types.FunctionType)
        if id(each) in reach.objects or isinstance(each, types.ModuleType | float | int | str):
            continue
        reach.code = max(reach.code, origin_of(each if is_code else type(each)))
        if isinstance(each, types.GeneratorType) or len(reach.objects) > _MOST_OBJECTS:
            reach.code = Origin.USER
        if reach.code is Origin.USER:
            break
        if is_code:
            pending += getattr(each, "__closure__", None) or () if callable(each) else ()
        else:
            reach.objects.add(id(each))
            pending += () if effects.is_inert(type(each)) else gc.get_referents(each)
    return reach


def is_changeable(operand: Operand) -> bool:
    return is_opaque(operand) and not effects.is_immutable(class_of(operand))


def runs_unknown_code(statement: Statement) -> bool:
    is_unknown = statement.op in (verbatim.invoke, verbatim.observe)
    return is_unknown and not statement.attrs.get("is_harmless")


class Reaches:
    """Objects that have met in a call may hold each other, so a class of aliases has one reach."""

    def __init__(self, inputs: Inputs, block: Block, aliases: Aliases) -> None:
        self._aliases = aliases
        self._by_class: dict[Var, Reach] = defaultdict(Reach)
        self._by_constant: dict[int, Reach] = {}
        for each in inputs.inputs:
            if is_changeable(each.var) and class_of(each.var) is not object:
                reach = reach_of(inputs.value_at(each.path))
                reach.is_open = issubclass(class_of(each.var), _MAY_HOLD_ANYTHING)
                self._by_class[aliases.root(each.var)].include(reach)
        for statement in block.walk():
            if isinstance(statement.op, verbatim.Verbatim):
                for var in filter(is_changeable, [*statement.args, *statement.results]):
                    self._by_class[aliases.root(var)].include(self._own(statement))

    def _own(self, statement: Statement) -> Reach:
        reach = Reach()
        for operand in statement.args:
            if isinstance(operand, Var):
                reach.code = max(reach.code, origin_of(class_of(operand)))
            elif callable(operand) and statement.op is not verbatim.classify:
                if id(operand) not in self._by_constant:
                    self._by_constant[id(operand)] = reach_of(operand)
                reach.include(self._by_constant[id(operand)])
        return reach

    def of(self, statement: Statement) -> Reach:
        reach = self._own(statement)
        for var in filter(is_changeable, statement.args):
            reach.include(self._by_class[self._aliases.root(var)])
        return reach


_ANYONES = (object, types.FunctionType, types.GeneratorType)  # these may be, or run, any code


def changes_to_show(cx: Context, operands: list[Operand]) -> list[Cell]:
    """The globals that a call could read, and whose new values are not yet stored for real."""
    found = []
    for cell in cx.inputs.changed_variables():
        kinds = (class_of(each) if isinstance(each, Var) else each for each in operands)
        origins = (Origin.USER if k in _ANYONES else origin_of(k) for k in kinds if callable(k))
        if cell.path and cell.path.origin <= max(origins, default=Origin.PLATFORM):
            is_new = cx.inputs.initial[cell] is UNBOUND
            if is_new or not (cx.hints.variant.is_live and _is_setting(cell)):
                cx.refuse(
                    "this call could not see the value that the function gives the global "
                    f"{cell.name}",
                    "Pass the value as an argument.",
                )
            found.append(cell)
    return found


def _is_setting(cell: Cell) -> bool:
    """A word, a flag or a count, in a package's module or class."""
    holder = cell.path and cell.path.parent
    is_fixed = holder and (holder.parent is None or holder.step == CLASS_NAMESPACE)
    is_installed = holder and holder.origin is Origin.INSTALLED
    return bool(is_fixed and is_installed) and class_of(cell.value) in (
        str,
        bool,
        int,
        types.NoneType,
    )


def translate_origins(cx: Context, made: Var) -> None:
    """A library's object or array, made from constants, is given a derivative: read its making."""
    for origin in cx.provenance([made]):
        maker = origin.definition.args[:1] if origin.definition else []
        if is_opaque(origin) and maker and maker[0] is class_of(origin):
            cx.hints.read_call(cx.facts.sites.get(origin))
    while step := made.definition:
        if step.op is verbatim.assume or step.args[:1] == [getattr]:
            made = next(iter(variables(step.args)), Var(Opaque()))
            continue
        factory = step.args[0] if step.op is verbatim.invoke else None
        is_read = isinstance(factory, types.FunctionType) and not is_left_whole(factory)
        is_read = is_read and origin_of(factory) is Origin.INSTALLED
        is_overloaded = package(factory) == "_operator" and any(
            origin_of(cls) is Origin.INSTALLED and not is_left_whole(cls)
            for cls in map(class_of, variables(step.args))
        )
        if step.args[:1] == [np.empty] and is_opaque(made):
            cx.hints.read_call(OBJECT_ARRAYS)
        if is_read or is_overloaded:
            cx.hints.read_call(cx.facts.sites.get(made))
        break
