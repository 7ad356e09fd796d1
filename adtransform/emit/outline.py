"""Turn IR into statements and expressions as a person would write them, still without names.

Values that are used once and that the user did not name are folded into the expression that
uses them. Values that pass through control flow become assignments, and a loop's exit flag or
a function's result moves into the branches that set it, as `break` or `return`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from adtransform.emit.conditions import loop_condition
from adtransform.emit.lines import (
    Attempt,
    Branch,
    Break,
    Expression,
    Line,
    Loop,
    Moves,
    Node,
    Return,
    reads,
)
from adtransform.ir import control
from adtransform.ir.builder import DIM
from adtransform.ir.nodes import (
    UNDEFINED,
    Aliasing,
    Block,
    Effect,
    Operand,
    Role,
    Spelling,
    Statement,
    Var,
    defined_by,
    dtype_of,
    identity,
    is_array,
    type_of,
    variables,
)
from adtransform.ir.types import Scalar
from adtransform.ir.units import CALL
from adtransform.primitives import arithmetic, indexing, lists
from adtransform.primitives.base import holes

_LARGEST_EXPRESSION = 17  # operations and operands: keeps lines short and trees shallow
_FARTHEST_MOVE = 64  # in statements, for an expression that reads memory or may raise

Ending: TypeAlias = Callable[[Sequence[Operand]], list[Node]]


@dataclass
class Callee:
    """A routine, lifted to a function of its own that also takes what it captured."""

    name: str
    captured: list[Var] = field(default_factory=list)


class Outliner:
    def __init__(self, function: Block, callees: Mapping[control.Label, Callee]) -> None:
        self.callees = callees
        self.spellings: dict[Statement, Spelling] = {}
        self.conditions: dict[Statement, Operand] = {}
        self.uses: Counter[Var] = Counter()
        self.last_user: dict[Var, tuple[Block, int]] = {}
        self.folded: dict[Var, Operand] = {}
        self.undefined: set[Var] = set()  # on some paths
        self.pinned: set[Var] = set()  # values whose expressions read memory, or may raise
        self.count_uses(function)
        self.nodes = self.block(function, self.returning)

    def count_uses(self, block: Block, yields: Sequence[Operand] | None = None) -> None:
        def use(operands: Sequence[Operand], position: int) -> None:
            for var in variables(operands):
                self.uses[var] += 1
                self.last_user[var] = block, position

        use(block.yields if yields is None else yields, len(block.statements))
        for position in reversed(range(len(block.statements))):
            statement = block.statements[position]
            op, args = statement.op, statement.args
            if op in (control.ROUTINE, control.RECURSE):
                callee = self.callees[statement.attrs["label"]]
                operands = [*args, *callee.captured]
                self.spellings[statement] = f"{callee.name}({holes(len(operands))})", operands
                if launcher := statement.attrs.get("launcher"):
                    captured = "".join(f"{{{k + 2}}}, " for k in range(len(callee.captured)))
                    template = f"{{0}}({callee.name}, {{1}}, ({captured}))"
                    self.spellings[statement] = template, [launcher, *operands]
                use(operands, position)
            elif op is control.WHILE and (condition := loop_condition(block, statement)):
                self.conditions[statement] = condition
                use(args[1:], position)
                use(reads(condition) * 2, position)
                self.count_uses(statement.blocks[0], statement.blocks[0].yields[1:])
            elif op in control.LOOPS:
                use(args, position)
                self.count_uses(statement.blocks[0], _exit_first(statement)[0])
            elif statement.blocks:
                use(args, position)
                for inner in statement.blocks:
                    self.count_uses(inner)
            elif op.effect is not Effect.NONE or statement.checked or self.is_used(statement):
                self.spellings[statement] = template, spelled = op.spell(statement)
                for k, operand in enumerate(spelled):
                    use([operand] * template.count(f"{{{k}}}"), position)

    def is_used(self, statement: Statement) -> bool:
        return any(self.uses[result] for result in statement.results)

    def part(self, operand: Operand) -> Operand:
        return self.folded.get(operand, operand) if isinstance(operand, Var) else operand

    def expression(self, template: str, operands: Sequence[Operand]) -> Expression:
        return Expression(template, [self.part(operand) for operand in operands])

    def returning(self, yields: Sequence[Operand]) -> list[Node]:
        template = "{0}" if len(yields) == 1 else f"({holes(len(yields))})"
        return [Return(self.expression(template, yields))]

    def moves(self, targets: Sequence[Var], sources: Sequence[Operand]) -> Moves:
        pairs = []
        for target, source in zip(targets, sources, strict=True):
            origin = (
                source.definition if isinstance(source, Var) and source in self.folded else None
            )
            place = (origin.location, origin.role) if origin else (None, Role.PRIMAL)
            if source is UNDEFINED or (isinstance(source, Var) and source in self.undefined):
                self.undefined.add(target)
            if source is not UNDEFINED:
                pairs.append(Line([target], self.part(source), *place))
        return Moves(pairs)

    def block(
        self, block: Block, ending: Ending, yields: Sequence[Operand] | None = None
    ) -> list[Node]:
        yields = block.yields if yields is None else yields
        nodes: list[Node] = []
        shown = [s for s in block.statements if s.blocks or s in self.spellings]
        for position, statement in enumerate(block.statements):
            is_last = shown[-1:] == [statement]
            if statement.op is control.IF and is_last and self.can_end_inside(statement, yields):
                return nodes + self.branch(statement, self.ending_inside(statement, yields, ending))
            nodes += self.statement(statement, block, position)
            if statement.op.name == "throw":
                return nodes
        return nodes + ending(yields)

    def can_end_inside(self, branch: Statement, yields: Sequence[Operand]) -> bool:
        passed = Counter(variables(yields))
        only_passed = all(self.uses[result] == passed[result] for result in branch.results)
        repeats_work = any(var in self.folded for var in passed)
        return bool(branch.results) and only_passed and not repeats_work

    def ending_inside(self, branch: Statement, yields: Sequence[Operand], ending: Ending) -> Ending:
        def end(given: Sequence[Operand]) -> list[Node]:
            values = dict(zip(branch.results, given))
            return ending([values.get(v, v) if isinstance(v, Var) else v for v in yields])

        return end

    def branch(self, statement: Statement, ending: Ending) -> list[Node]:
        first, second = (self.block(arm, ending) for arm in statement.blocks)
        return [Branch(self.part(statement.args[0]), (first, second))]

    def statement(self, statement: Statement, block: Block, position: int) -> list[Node]:
        op, results = statement.op, statement.results
        value: Operand = None
        if op in control.LOOPS:
            return self.loop(statement)
        if op is control.ATTEMPT:
            (tried,) = statement.blocks
            own = len(results) - len(tried.yields)
            body = self.block(tried, lambda given: [self.moves(results[own:], given)])
            return [Attempt(results[:own], statement.args, body)]
        if op is control.IF:
            nodes = self.branch(statement, lambda given: [self.moves(results, given)])
            if (value := _as_expression(nodes[0], statement)) is None:
                return nodes
        elif statement in self.spellings:
            value = self.expression(*self.spellings[statement])
        else:
            return []
        if len(results) == 1 and self.can_fold(statement, value, block, position):
            self.folded[results[0]] = value
            return []
        targets = results if self.is_used(statement) else []
        only_raises = not targets and statement.checked and op.effect is Effect.NONE
        return [Line(targets, value, statement.location, statement.role, only_raises)]

    def can_fold(
        self, statement: Statement, value: Expression, block: Block, position: int
    ) -> bool:
        result, op = statement.result, statement.op
        if op is lists.pop and statement.role is Role.PARTIAL and self.uses[result] == 1:
            user, later = self.last_user[result]
            following = block.statements[position + 1 : later + 1] if user is block else []
            # A call of several results gets a line of its own, so the pop runs, and runs once.
            return [s.op is CALL and len(s.results) > 1 for s in following] == [True]
        if result.name or not self.uses[result] or op is lists.new_list:
            return False
        if op is not control.IF and (control.is_control(statement) or op.effect is not Effect.NONE):
            return False
        inner = list(statement.walk())
        is_view = op.aliasing is Aliasing.VIEW and is_array(result)
        reads_memory = op is not DIM and any(var.mutable for var in value.reads)
        if is_view and not any(isinstance(part, Expression) for part in value.parts[1:]):
            reads_memory = op is not indexing.load
        # Even a view cannot move, if it is of an expression that cannot.
        operands = (v for s in inner for v in variables(s.args) if v in self.folded)
        is_pinned = (
            reads_memory or any(s.checked for s in inner) or not self.pinned.isdisjoint(operands)
        )
        if is_pinned:
            self.pinned.add(result)
        if not is_pinned and _is_trivial(statement, value):
            return True
        user, later = self.last_user[result]
        if self.uses[result] > 1 or user is not block or value.size > _LARGEST_EXPRESSION:
            return False
        if result.mutable and not is_view:
            return False
        if not is_pinned:
            return True
        if later - position > _FARTHEST_MOVE:
            return False
        passed = Block(statements=block.statements[position + 1 : later]).walk()
        if any(s.op.effect is not Effect.NONE for s in passed):
            return False
        # A slope such as 1 / x must not get to raise before log(x) has.
        arguments = set(variables(statement.args))
        return not statement.checked or not any(
            s.op in (arithmetic.divide, arithmetic.power)
            and arguments.intersection(variables(s.args))
            and s.role is not Role.PRIMAL
            for s in Block(statements=block.statements[position + 1 : later + 1]).walk()
        )

    def loop(self, statement: Statement) -> list[Node]:
        (body,) = statement.blocks
        skipped_args, skipped_params, _ = control.fixed_counts(statement.op)
        firsts, params = statement.args[skipped_args:], body.params[skipped_params:]
        start = self.moves(params, firsts)
        flag: Var | None = None
        head: Any
        index, (yields, stops) = None, _exit_first(statement)
        if statement.op is control.FOR:
            index, head = body.params[0], self.range(statement)
        elif statement in self.conditions:
            head, yields, stops = self.conditions[statement], [True, *yields[1:]], False
            head = self.with_parts(head)
        elif statement.args[0] is True:
            head = True
        else:
            head = flag = Var(Scalar(dtype_of(True)), "go_on")
            start.pairs += self.moves([flag], statement.args[:1]).pairs

        def ending(given: Sequence[Operand]) -> list[Node]:
            decision, moves = given[0], self.moves(params, given[1:])
            if not isinstance(decision, Var):
                return [moves] if bool(decision) != stops else [moves, Break()]
            test = self.part(decision)
            if flag or not set(params).isdisjoint(reads(test)):
                test = flag or Var(decision.type, "stop" if stops else "go_on")
                moves.pairs += self.moves([test], [decision]).pairs
            arms: tuple[list[Node], list[Node]] = ([Break()], []) if stops else ([], [Break()])
            return [moves] if flag else [moves, Branch(test, arms)]

        nodes = self.block(body, ending, yields)
        return [start, Loop(index, head, nodes), self.moves(statement.results, params)]

    def with_parts(self, part: Operand) -> Operand:
        if isinstance(part, Expression):
            return Expression(part.template, [self.with_parts(inner) for inner in part.parts])
        return self.part(part)

    def range(self, loop: Statement) -> Expression:
        bounds = loop.args[:3]
        if identity(bounds[2]) == identity(1):
            bounds = bounds[1:2] if identity(bounds[0]) == identity(0) else bounds[:2]
        template = f"range({holes(len(bounds))})"
        if loop.attrs.get("backwards"):
            template = f"reversed({template})"
        return self.expression(template, bounds)


def _exit_first(loop: Statement) -> tuple[list[Operand], bool]:
    """A loop's yields, and whether the first says to stop rather than to go on."""
    go_on, *rest = loop.blocks[0].yields
    negation = defined_by(go_on, arithmetic.logical_not)
    has_flag = loop.op is control.WHILE and loop.args[0] is not True
    return (
        ([negation.args[0], *rest], True) if negation and not has_flag else ([go_on, *rest], False)
    )


def _is_trivial(statement: Statement, value: Expression) -> bool:
    """Whether an expression reads better repeated than named: len(x), i + 1, 0.5 * h, x[1:]."""
    if statement.op is DIM:
        return value.size <= 2
    if statement.op is arithmetic.multiply and not is_array(statement.result):
        return value.size == 3 and len(value.reads) == 1
    is_index = (
        isinstance(type_of(statement.result), Scalar) and dtype_of(statement.result).kind == "i"
    )
    if statement.op in (arithmetic.add, arithmetic.subtract) and is_index:
        return value.size <= 4
    return statement.op is indexing.load and is_array(statement.result) and len(value.reads) == 1


def _as_expression(branch: Node, statement: Statement) -> Expression | None:
    """A branch that only chooses a value, as `and`, `or` or a conditional expression."""
    assert isinstance(branch, Branch)
    values = [
        arm[0].pairs[0].value
        for arm in branch.arms
        if len(arm) == 1 and isinstance(arm[0], Moves) and len(arm[0].pairs) == 1
    ]
    if len(statement.results) != 1 or len(values) != 2:
        return None
    (chosen, otherwise), test = values, branch.test
    if dtype_of(statement.args[0]).kind == "b":
        if otherwise is False:
            return Expression("{0} and {1}", [test, chosen])
        if chosen is True:
            return Expression("{0} or {1}", [test, otherwise])
    choice = Expression("{1} if {0} else {2}", [test, chosen, otherwise])
    return choice if choice.size <= _LARGEST_EXPRESSION else None
