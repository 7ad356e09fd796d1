"""Checks that a pass left well-formed IR, and prints IR for people."""

from __future__ import annotations

from adtransform.errors import Location
from adtransform.ir import control
from adtransform.ir.nodes import UNDEFINED, Block, Operand, Statement, Var, type_of, variables
from adtransform.ir.types import Array, Type


class Malformed(AssertionError):
    def __init__(self, problem: str, location: Location | None) -> None:
        super().__init__(problem)
        self.location = location


def verify(function: Block) -> None:
    """Raise `Malformed` unless values are defined once, before use, and flow by kind."""
    defined: set[Var] = set()
    routines: dict[control.Label, Statement] = {}
    location = None

    def fail(problem: str) -> None:
        raise Malformed(f"{problem}\n{to_text(function)}", location)

    def define(new: list[Var], visible: set[Var]) -> None:
        if defined.intersection(new):
            fail(f"{new} defined twice")
        defined.update(new)
        visible.update(new)

    def use(operands: list[Operand], visible: set[Var], where: object) -> None:
        if not visible.issuperset(variables(operands)):
            fail(f"{where} reads a value that is not in scope: {operands}")

    def check(block: Block, visible: set[Var]) -> None:
        nonlocal location
        define(block.params, visible)
        for statement in block.statements:
            location = statement.location or location
            use(statement.args, visible, statement.op)
            if statement.op is control.ROUTINE:
                routines[statement.attrs["label"]] = statement
            for inner in statement.blocks:
                check(inner, visible)
            if not _counts_agree(statement, routines):
                fail(f"{statement.op} passes the wrong number of values")
            if any(result.definition is not statement for result in statement.results):
                fail(f"a result of {statement.op} points at another statement")
            define(statement.results, visible)
        use(block.yields, visible, "a yield")
        visible.difference_update(block.params, *(s.results for s in block.statements))

    check(function, set())
    for source, target in control.flows(function):
        if source is not UNDEFINED and _kind(type_of(source)) != _kind(target.type):
            fail(f"{type_of(source)} flows into {target}, which is {target.type}")


def _kind(type_: Type) -> object:
    return len(type_.shape) if isinstance(type_, Array) else type(type_)


def _counts_agree(statement: Statement, routines: dict[control.Label, Statement]) -> bool:
    if statement.op is control.RECURSE:
        first = routines[statement.attrs["label"]]
        has_results = len(statement.results) == len(first.results)
        return has_results and len(statement.args) == len(first.args)
    if statement.op not in (control.IF, *control.REPEATING):
        return True
    args, params, yields = control.fixed_counts(statement.op)
    return all(
        len(block.yields) - yields == len(statement.results)
        and len(block.params) - params == len(statement.args) - args
        for block in statement.blocks
    )


def to_text(function: Block) -> str:
    numbers: dict[Var, int] = {}

    def show(operand: Operand) -> str:
        if not isinstance(operand, Var):
            return str(getattr(operand, "__name__", None) or repr(operand))
        return f"%{operand.name or ''}.{numbers.setdefault(operand, len(numbers))}"

    def declare(values: list[Var]) -> str:
        return ", ".join(f"{show(value)}: {value.type}" for value in values)

    def lines(block: Block, indent: str) -> list[str]:
        text = [f"{indent}block({declare(block.params)}):"]
        for statement in block.statements:
            args = [*map(show, statement.args)]
            args += [f"{key}={show(value)}" for key, value in statement.attrs.items()]
            target = f"{declare(statement.results)} = " if statement.results else ""
            note = "  # may raise" if statement.checked else ""
            text.append(f"{indent}  {target}{statement.op}({', '.join(args)}){note}")
            for inner in statement.blocks:
                text += lines(inner, indent + "    ")
        return [*text, f"{indent}  yield {', '.join(map(show, block.yields))}"]

    return "\n".join(lines(function, "")) + "\n"
