"""A translation as the functions that a user calls: with the user's signature and containers."""

from __future__ import annotations

import inspect
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.driver.pipeline import Haste
from adtransform.emit.names import unused_name
from adtransform.emit.python import Function
from adtransform.frontend.core.paths import Input
from adtransform.frontend.transforms.requests import Request
from adtransform.frontend.translate import PULLBACK, Translation
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Operand,
    Spelling,
    Symbol,
    Var,
    is_array,
    variables,
)
from adtransform.ir.types import PY_BOOL, Opaque
from adtransform.primitives import arrays, verbatim
from adtransform.runtime import helpers

Parameter = inspect.Parameter


@dataclass
class Kernel:
    """IR on numbers and arrays, and how those are had from the arguments and make the result."""

    name: str
    docstring: str
    parameters: list[Parameter]
    block: Block
    # For each parameter of the block: the name that it is read from, and how, with {0} for that.
    sources: dict[Var, tuple[str, Spelling]]
    result: Spelling  # its variables stand for the block's yields, in order
    symbol: Symbol | None = None
    decorators: Sequence[Spelling] = ()
    calls_python: bool = False  # its native form takes its objects as one list, by address
    haste: Haste = Haste.NONE
    flags_nan: bool = False  # its native form returns one more value: whether the rest hold a NaN
    misfits: Sequence[Spelling] = ()  # tests on the variables of `sources`

    @property
    def is_hasty(self) -> bool:
        return bool(self.haste)

    def with_block(self, block: Block, haste: Haste) -> Kernel:
        """The same interface on transformed IR, less the parameters that this no longer reads."""
        used = set(Block([], block.statements, block.yields).free_variables())
        params = [param for param in self.sources if param in used]
        return replace(self, block=Block(params, block.statements, block.yields), haste=haste)

    def result_from(self, values: Sequence[Operand]) -> Spelling:
        template, operands = self.result
        remaining = iter(values)
        return template, [next(remaining) if isinstance(x, Var) else x for x in operands]

    def pass_keys_round(self) -> None:
        """Have the result read for itself the inputs that it holds, such as a dict's keys."""
        template, operands = self.result_from(self.block.yields)
        kept, texts = list[tuple[Operand, Operand]](), []
        for operand, original in zip(operands, self.result[1]):
            if is_reference(operand) and operand in self.sources:
                root, (source, _) = self.sources[operand]
                texts.append(f"({source.replace('{0}', root)})")
            else:
                texts.append(f"{{{len(kept)}}}")
                kept.append((original, operand))
        if len(kept) < len(operands):
            template = re.sub(r"\{(\d+)\}", lambda hole: texts[int(hole[1])], template)
            self.result = template, [original for original, _ in kept]
            self.block.yields = [value for original, value in kept if isinstance(original, Var)]

    def as_function(self) -> Function:
        """For the emitter: unpack the arguments, run the block, and pack the result."""
        by_name = {parameter.name: Var(Opaque(), parameter.name) for parameter in self.parameters}
        out = Builder(list(by_name.values()))
        copier = Rewriter(out)
        measured = [var for _, operands in self.misfits for var in operands]
        for param in dict.fromkeys([*self.block.params, *measured]):
            name, (template, constants) = self.sources[param]
            if template == "{0}":
                copier.env[param] = by_name[name]
                if param.type == Opaque(object):  # it may be an input under its own type too
                    continue
                by_name[name].type = param.type
            else:
                (copier.env[param],) = verbatim.extract.emit(
                    out, (template, [by_name[name], *constants]), [param.type]
                )
                copier.env[param].name = param.name
            copier.env[param].mutable = param.mutable  # so that no read is printed after a write
        _check_lengths(out, [(test, copier.values(of)) for test, of in self.misfits])
        template, operands = self.result_from(copier.inline(self.block))
        items = re.fullmatch(r"\(((\{\d+\}, ){2,})\)", template)
        if template != "{0}" and not items:
            operands = list(verbatim.compute.emit(out, (template, operands), [Opaque()]))
        defaults = [p.default for p in self.parameters if p.default is not p.empty]
        holes = [f"{{{k}}}" for k in range(len(self.parameters) + len(defaults))]
        signature = declaration(
            self.parameters, holes[: len(self.parameters)], holes[len(self.parameters) :]
        )
        return Function(
            self.name,
            out.finish(operands),
            self.docstring,
            signature,
            defaults,
            self.decorators,
            self.symbol,
        )


def _check_lengths(out: Builder, misfits: Sequence[Spelling]) -> None:
    """The guards see to this in a call, but the source may be copied and run without them."""
    operands = list(dict.fromkeys(var for _, of in misfits for var in of))
    tests = (test.format(*(f"{{{operands.index(v)}}}" for v in of)) for test, of in misfits)
    if failure := " or ".join(dict.fromkeys(tests)):
        failed = verbatim.compute.emit(out, (failure, operands), [PY_BOOL])
        with out.block() as refusal:
            verbatim.raise_error(out, ValueError, "this code was generated for other shapes")
        out.add(control.IF, failed, [], [refusal, Block()])


class _Text(str):
    def __repr__(self) -> str:
        return str(self)


def declaration(
    parameters: Sequence[Parameter], names: Sequence[str], defaults: Sequence[str]
) -> str:
    """The text between a def's parentheses, with the given source for names and defaults."""
    remaining = iter(defaults)
    plain = [
        Parameter(
            f"_{k}_", p.kind, default=p.empty if p.default is p.empty else _Text(next(remaining))
        )
        for k, p in enumerate(parameters)
    ]
    return re.sub(
        r"\b_(\d+)_\b", lambda match: names[int(match[1])], str(inspect.Signature(plain))[1:-1]
    )


def passing(parameters: Sequence[Parameter]) -> str:
    """The text of a call that hands each parameter on."""
    forms = {
        Parameter.VAR_POSITIONAL: "*{0}",
        Parameter.KEYWORD_ONLY: "{0}={0}",
        Parameter.VAR_KEYWORD: "**{0}",
    }
    return ", ".join(forms.get(p.kind, "{0}").format(p.name) for p in parameters)  # type: ignore[call-overload]


def hidden_inputs(request: Request, translation: Translation) -> dict[str, Input]:
    """The globals and captured values that the code reads, by the names that it takes them as."""
    hidden: dict[str, Input] = {}
    for each in translation.inputs:
        if each.path.argument is None:
            taken = [*request.signature.parameters, *hidden, "journal"]
            hidden[unused_name(each.var.name or "value", taken)] = each
    return hidden


def _silencers(translation: Translation) -> list[Spelling]:
    cx, found = translation.cx, list[Spelling]()
    if errors := ", ".join(f"{kind}='ignore'" for kind in sorted(cx.silenced.errors)):
        found.append((f"np.errstate({errors})", ()))
    return found + [("{0}({1}, {2})", [helpers.ignoring, *each]) for each in cx.silenced.warnings]


def kernels(request: Request, translation: Translation, name: str, docstring: str) -> list[Kernel]:
    """The derivative, after its pullback if it has one."""
    parameters = list(request.signature.parameters.values())
    hidden = hidden_inputs(request, translation)
    roots = {each.var: key for key, each in hidden.items()}
    sources: dict[Var, tuple[str, Spelling]] = {}
    for each in translation.inputs:
        position = each.path.argument
        root, path = (
            (roots[each.var], "{0}")
            if position is None
            else (parameters[position].name, each.path.relative())
        )
        sources[each.var] = root, (each.conversion.replace("{}", path), [])
    if translation.journal:
        sources[translation.journal] = "journal", ("{0}", [])
    extra = [
        Parameter(key, Parameter.KEYWORD_ONLY)
        for key in [*hidden, *["journal"] * bool(translation.journal)]
    ]
    parameters = sorted([*parameters, *extra], key=lambda parameter: parameter.kind)
    quiet = _silencers(translation)
    block = Block(list(sources), translation.block.statements, translation.block.yields)
    found = [
        Kernel(name, docstring, parameters, block, sources, translation.result, decorators=quiet)
    ]
    found[0].misfits = translation.misfits
    if pullback := translation.pullback:
        names: list[str] = []
        for var in pullback.block.params[: pullback.captured]:
            names.append(unused_name(var.name or var.hint or "saved", [*names, "d_value"]))
        spellings: list[tuple[str, tuple[str, list[Any]]]]
        spellings = [(key, ("{0}", [])) for key in names]
        spellings += [("d_value", (text, [helpers.as_cotangent])) for text in pullback.seeds]
        found.insert(
            0,
            Kernel(
                f"{name}_pullback",
                f"The cotangent that {name} returns a function for.",
                [Parameter(key, Parameter.POSITIONAL_OR_KEYWORD) for key in [*names, "d_value"]],
                pullback.block,
                dict(zip(pullback.block.params, spellings)),
                pullback.result,
                PULLBACK,
                quiet,
            ),
        )
    return found


def written_inputs(translation: Translation) -> list[Input]:
    """The arrays from outside that the function writes, or that it writes its own copies of."""
    block, aliases = translation.block, Aliases(translation.block)
    sources: dict[Var, list[Var]] = defaultdict(list)
    pending = []
    for statement in block.walk():
        if statement.op is arrays.snapshot:
            sources[statement.result] = variables(statement.args)
            is_written = statement.attrs.get("argument") and aliases.is_written(statement.result)
            pending += [statement.result] if is_written else []
        elif statement.op in (control.FORWARD, control.REVERSE):
            for param, arg in zip(statement.blocks[0].params, statement.args):
                sources[param] = variables([arg])
        elif statement.op.aliasing is Aliasing.VIEW and is_array(statement.result):
            sources[statement.result] = variables(statement.args[:1])
    for var in pending:
        pending += sources.pop(var, [])
    originals = set(pending)
    return [e for e in translation.inputs if e.var in originals or aliases.is_written(e.var)]
