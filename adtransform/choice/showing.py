"""`source()`, for `future_loss` and its derivatives."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from adtransform.choice.copying import Copier
from adtransform.driver import pipeline
from adtransform.driver.kernels import Kernel
from adtransform.emit.names import unused_name
from adtransform.emit.python import emit_module
from adtransform.frontend import extension
from adtransform.frontend.extension import (
    Builtin,
    Context,
    Reifier,
    Translation,
    Unreachable,
    Value,
    tree_of,
)
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Spelling, Var, numeric_type, variables
from adtransform.ir.types import refreshed

Parameter = inspect.Parameter


def source_of(
    cx: Context,
    proposal: Value,
    function: Builtin,
    transforms: Sequence[str],
    examples: Sequence[Value],
) -> str:
    """Python for `function` on arguments like `examples`, or else like the proposal.

    What the program computed before the choice becomes keyword parameters.
    """
    tangents = sum(kind in ("jvp", "hvp") for kind in transforms)
    examples = examples or [proposal] * (1 + tangents)
    names: list[str] = []
    for position in range(len(examples)):
        names.append(unused_name("d_answer" if position else "answer", names))
    trees = [tree_of(cx, example) for example in examples]
    sources: dict[Var, tuple[str, Spelling]] = {}
    for name, tree in zip(names, trees):
        for value, spelling in zip(tree.values(), tree.spellings("{0}")):
            sources[Var(refreshed(numeric_type(value)), hint=name)] = name, (spelling, [])
    leaves, reifier = iter(list(sources)), Reifier(cx)

    def run() -> str:
        return reifier.text(function.run(*(tree.rebuild(cx, leaves) for tree in trees)))

    path = extension.explore(cx, run, list(sources))
    if path.refusal:
        raise path.refusal
    block = path.scope.block
    if not path.finishes:
        return _raising(cx, function, examples)
    block.yields = list(variables(reifier.operands))
    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    for var in block.free_variables():
        names.append(unused_name(var.name or var.hint or "earlier", names))
        sources[var] = names[-1], ("{0}", [])

    # With parameters of its own, the optimiser cannot look through them at the outer function.
    copier = Copier(Builder(), outside=set())
    sources = dict(zip(copier.cloned(list(sources)), sources.values()))
    copier.out = Builder(list(sources))
    block, result = copier.run(block), (path.value, reifier.operands)
    found = pipeline.differentiate(block, Translation(block, result, cx).read_rule, fold=True)
    title = " of the ".join([*reversed(transforms), "loss that the rest of the program incurs."])
    name = "_".join(["future_loss", *transforms])
    kernel = Kernel(name, title.capitalize(), parameters, block, sources, result).with_block(*found)
    read = dict.fromkeys(sources[param][0] for param in kernel.block.params)
    earlier = [each for each in read if each not in names[: len(examples)]]
    parameters += [Parameter(each, Parameter.KEYWORD_ONLY) for each in earlier]
    return emit_module([kernel.as_function()]).source


def _raising(cx: Context, function: Builtin, examples: Sequence[Value]) -> str:
    """Calling a function that never returns gives its error, or learns the types that it needs."""
    function.run(*examples)
    raise Unreachable
