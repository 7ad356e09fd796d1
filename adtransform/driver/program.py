"""A derivative, specialised on the kinds of its arguments and of the globals that it reads."""

from __future__ import annotations

import copy
import itertools
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from adtransform.autodiff.residuals import Taping
from adtransform.care.limits import has_limits
from adtransform.driver import pipeline
from adtransform.driver.gpu.arrays import for_gpu
from adtransform.driver.kernels import Kernel, hidden_inputs, kernels, written_inputs
from adtransform.driver.pipeline import Care
from adtransform.driver.turns import Lazy, compiling
from adtransform.emit.python import Module, emit_module
from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.core.hints import Hints
from adtransform.frontend.core.paths import Input
from adtransform.frontend.transforms.requests import Request
from adtransform.frontend.translate import definition_site
from adtransform.frontend.tying import translate_tied
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Attrs, Block, Statement, is_array, variables
from adtransform.ir.switches import is_on
from adtransform.ir.types import Array
from adtransform.primitives import verbatim
from adtransform.primitives.base import Rule
from adtransform.primitives.journals import has_effects
from adtransform.runtime.callers import is_interruption


@contextmanager
def reporting_faults(location: Location | None) -> Iterator[None]:
    """Whatever goes wrong inside the compiler is a refusal, at the nearest line that is known."""
    try:
        yield
    except (DifferentiationError, MemoryError):
        raise
    except Exception as fault:
        if is_interruption(fault):
            raise
        summary = traceback.format_exception_only(fault)[0].partition("\n")[0]
        raise DifferentiationError(
            f"a fault in adtransform keeps it from translating this ({summary[:120]})",
            getattr(fault, "location", None) or location,
            "Please report it. A rule from custom_jvp for this function gets round it.",
        ) from fault


class Program:
    """The IR and the source. `Runner` runs them."""

    def __init__(
        self,
        request: Request,
        arguments: Mapping[str, Any],
        name: str,
        docstring: str,
        fold: bool = True,
        hints: Hints | None = None,
        is_for_native: bool = False,
    ) -> None:
        self.request, self.name, self.docstring, self.fold = request, name, docstring, fold
        self.hints = hints or Hints()
        with compiling(), reporting_faults(definition_site(request)):
            self.translation = translation = translate_tied(request, arguments, self.hints)
            self.written = [
                each for each in written_inputs(translation) if isinstance(each.var.type, Array)
            ]
            if (
                self.hints.variant.is_live
                and not self.is_repeatable
                and has_limits(translation.block)
            ):
                translation.keep_journal()
            self.may_be_hasty = self.can_fall_back and is_on("haste")
            if not is_for_native:
                self.kernels  # noqa: B018  # a refusal comes now, rather than in a call
        self.hidden = hidden_inputs(request, translation)

    @Lazy
    def kernels(self) -> list[Kernel]:
        """The NumPy code's."""
        with compiling(), reporting_faults(definition_site(self.request)):
            return self.differentiated(hasty=self.may_be_hasty)

    @Lazy
    def is_repeatable(self) -> bool:
        """Whether a call can be given up at any point, and started again."""
        return not (has_effects(self.translation.block) or self._writes_globals)

    @property
    def _writes_globals(self) -> bool:
        return any(each.path.argument is None for each in self.written)

    @property
    def can_fall_back(self) -> bool:
        """Whether careful code can take over a call, or a call of its pullback."""
        is_live, translation = self.hints.variant.is_live, self.translation
        is_journaled = is_live and bool(translation.journal) and not self._writes_globals
        can_rerun = self.is_repeatable or (is_journaled and not translation.pullback)
        is_reachable = is_live or not translation.pullback
        return can_rerun and is_reachable and self.request.kind != "estimate_error"

    @property
    def is_for_gpu(self) -> bool:
        return self.translation.cx.inputs.is_for_gpu

    def careful(self) -> Program:
        """The same derivative, with no NaN that only comes of haste."""
        twin = copy.copy(self)
        vars(twin).pop("module", None)
        with compiling(), reporting_faults(self.translation.cx.outermost):
            twin.may_be_hasty, twin.kernels = False, self.differentiated()
        return twin

    def differentiated(
        self,
        prepare: Sequence[pipeline.Pass] = (),
        taping: Taping = Taping.LISTS,
        hasty: bool = False,
    ) -> list[Kernel]:
        care = Care.HASTY if hasty else Care.CAREFUL if self.can_fall_back else Care.ALONE
        count = len(self.translation.inputs)
        found = [
            kernel.with_block(
                *pipeline.differentiate(
                    kernel.block,
                    self.read_rule,
                    self.fold,
                    prepare,
                    taping,
                    care,
                    may_trap=self.hints.trapping,
                )
            )
            for kernel in self.interfaces
        ]
        assert count == len(self.translation.inputs), "rules read nothing of the user's"
        return found

    def read_rule(
        self,
        out: Builder,
        rule: Rule,
        args: Sequence[Any],
        attrs: Attrs,
        slope_of: Statement | None = None,
    ) -> Any:
        """A rule's names for its parameters would mean nothing in the generated code."""
        hints = {var: var.hint for var in variables(args)}
        result = self.translation.read_rule(out, rule, args, attrs, slope_of)
        for var, hint in hints.items():
            var.hint = hint
        return result

    @property
    def interfaces(self) -> list[Kernel]:
        """The kernels as they were translated."""
        return kernels(self.request, self.translation, self.name, self.docstring)

    @Lazy
    def module(self) -> Module:
        """The derivative as plain Python and NumPy."""
        with compiling(), reporting_faults(self.translation.cx.outermost):
            kernels = map(for_gpu, self.kernels) if self.is_for_gpu else self.kernels
            return emit_module([kernel.as_function() for kernel in kernels])

    def pairs_that_must_not_overlap(self) -> list[tuple[Input, Input]]:
        """Each array has its own copy and its own shadow, which is wrong if two were one."""
        inputs = self.translation.inputs
        arrays = [each for each in inputs if is_array(each.var) and each.conversion == "{}"]
        pairs = itertools.combinations(arrays, 2)
        return [(a, b) for a, b in pairs if a in self.written or b in self.written]

    def certain_refusal(self) -> DifferentiationError | None:
        """The error that every call would give, unless the function itself raised first."""
        return next(filter(None, (refusal_in(kernel.block) for kernel in self.kernels)), None)

    def dynamic_site(self) -> DifferentiationError | None:
        """An error for the first line whose types are only learnt by running it."""
        site = next(
            (
                s
                for s in self.translation.block.walk_with_subprograms()
                if s.op is verbatim.classify
            ),
            None,
        )
        if site is None:
            return None
        return DifferentiationError(
            "the type of this value is only known at run time, which needs the compiler",
            site.location,
            "Compute the value outside and pass it as an argument, or wrap it in float() or int().",
        )


def refusal_in(block: Block) -> DifferentiationError | None:
    throws = (statement for statement in block.statements if statement.op is verbatim.throw)
    refusal: DifferentiationError | None = next((s.attrs.get("refusal") for s in throws), None)
    return refusal
