"""The transforms, and the derivatives that they return."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import types
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np

from adtransform.driver import callbacks, pickling
from adtransform.driver.dispatch import Dispatcher, _is_running
from adtransform.driver.explaining import explanation
from adtransform.driver.program import Program
from adtransform.driver.signatures import (
    declared_signature,
    identifier,
    label_of,
    own_signature,
    selector_for,
    with_tangents,
)
from adtransform.errors import DifferentiationError
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.defaults import locate_defaults
from adtransform.frontend.core.hints import Variant
from adtransform.frontend.rounding import taylor_model
from adtransform.frontend.transforms.local_derivatives import Maker
from adtransform.frontend.transforms.requests import Problem
from adtransform.primitives.journals import has_effects
from adtransform.runtime.callers import is_interruption
from adtransform.runtime.changes import Changes

Function: TypeAlias = Callable[..., Any]
Wrt: TypeAlias = int | str | Sequence[int | str]
Mode: TypeAlias = Literal["auto", "forward", "reverse"]
Backend: TypeAlias = Literal["auto", "numpy", "numba"]

_SUFFIXES = {kind: kind for kind in ("jvp", "vjp", "hvp", "compiled")} | {"estimate_error": "error"}
_TITLES = {
    "compiled": "Compiled form",
    "derivative": "Derivative",
    "gradient": "Gradient",
    "value_and_gradient": "Value and gradient",
    "jacobian": "Jacobian",
    "hessian": "Hessian",
    "jvp": "Value and Jacobian-vector product",
    "vjp": "Value and pullback",
    "hvp": "Hessian-vector product",
    "estimate_error": "Rounding error",
}


def hastened(callback: Function, backend: Backend) -> Function:
    """For generated code: one of its functions that a solver calls, on this back end."""
    return callbacks.hastened(callback, backend, compiled)


class Derivative(Dispatcher):
    """A derivative of `primal`. It compiles itself for each new kind of argument that it meets."""

    copies_arguments, hasten = True, staticmethod(hastened)

    def __init__(
        self,
        primal: Function,
        kind: str = "derivative",
        wrt: Wrt = 0,
        *,
        order: int = 1,
        mode: Mode = "auto",
        backend: Backend = "auto",
        fold: bool = True,
        diagonal: bool = False,
        stacked: bool = False,
        model: Function = taylor_model,
        declaration: Function | None = None,
    ) -> None:
        super().__init__()
        if not callable(primal):
            raise TypeError(f"{kind} needs a function, not {type(primal).__name__!r}")
        _require_one_of("mode", mode, ("auto", "forward", "reverse"))
        _require_one_of("backend", backend, ("auto", "numpy", "numba"))
        if isinstance(order, bool) or not isinstance(order, int) or order < 0:
            raise ValueError(f"order must be a non-negative integer, not {order!r}")
        self.primal, self.kind, self.wrt, self.order, self.mode = primal, kind, wrt, order, mode
        self.backend, self.fold, self.diagonal, self.declaration = (
            backend,
            fold,
            diagonal,
            declaration,
        )
        self.model, self.stacked = model, stacked
        self.primal_signature = own_signature(primal)
        self.is_tuple = not isinstance(wrt, int | str) and isinstance(wrt, Sequence)
        chosen = list(wrt) if isinstance(wrt, Sequence) and self.is_tuple else [wrt]
        self.selectors = tuple(selector_for(self.primal_signature, each) for each in chosen)
        if not (chosen or self.is_plain) or len(set(self.selectors)) < len(chosen):
            raise ValueError(f"wrt={wrt!r} must name each thing once")
        labels = [label_of(selector) for selector in self.selectors]
        self.signature, self.tangent_names = self.primal_signature, ()
        if kind in ("jvp", "hvp"):
            self.signature, self.tangent_names = with_tangents(
                self.signature, self.selectors, labels
            )
        if declaration:
            self.signature = declared_signature(declaration, self.signature)
        self.defaults = locate_defaults(self.signature, declaration, primal)

        subject = identifier(getattr(primal, "__name__", type(primal).__name__))
        degree = 2 if kind == "hessian" else order
        prefix = "d" if degree == 1 else f"d{degree}"
        suffix = _SUFFIXES.get(kind) or "_".join(prefix + identifier(label) for label in labels)
        self.name = identifier(declaration.__name__) if declaration else f"{subject}_{suffix}"
        title = _TITLES[kind] if order == 1 else f"Derivative of order {order}"
        title = f"Diagonal of the {title}" if diagonal else title
        title = f"Stacked {title}" if stacked else title
        respect = f" with respect to {', '.join(labels)}" * bool(labels)
        self.description = f"{title} of {subject}{respect}."
        named = declaration or primal
        self.__name__ = getattr(named, "__name__", subject)
        self.__qualname__ = getattr(named, "__qualname__", subject)
        self.__module__ = getattr(named, "__module__", None) or __name__
        has_own_doc = declaration or self.is_plain
        self.__doc__ = (has_own_doc and named.__doc__) or self.description
        self.__signature__ = self.signature

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    else:
        # As a property it costs no frame of its own, which is a fifth of a short call.
        __call__ = property(operator.attrgetter("_enter"))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<Derivative {self.name}: {self.description.rstrip('.')}>"

    def __reduce__(self) -> tuple[Any, ...]:
        names = ("order", "mode", "backend", "fold", "diagonal", "model", "declaration")
        options = {"primal": self.primal, "kind": self.kind, "wrt": self.wrt}
        options |= {name: getattr(self, name) for name in (*names, "stacked")}
        options |= {} if self.sparse is False else {"sparse": self.sparse}
        anchor = None
        if pickling.by_name(self) is self:  # a decorator made it, and took its function's name
            anchor = self._anchor
            twin = options["declaration" if self.declaration else "primal"] = self._named_function
            for name in ("__code__", "__defaults__", "__kwdefaults__") * inspect.isfunction(twin):
                setattr(twin, name, getattr(self.declaration or self.primal, name))
        identity = (anchor,) if type(self) is Derivative else (anchor, type(self))
        return _revived, identity, (options, pickling.pack([self, self.declaration]))

    def __setstate__(self, state: tuple[dict[str, Any], pickling.Luggage]) -> None:
        if not vars(self):
            pickling.unpack(state[1])
            type(self).__init__(self, **state[0])

    @functools.cached_property
    def _anchor(self) -> Function:
        """If this is pickled by name then the derivative is too, since its module is there."""
        anchor = types.FunctionType((lambda: None).__code__, {})
        anchor.__module__, anchor.__qualname__ = self.__module__, f"{self.__qualname__}._anchor"
        return anchor

    @functools.cached_property
    def _named_function(self) -> Function:
        """The decorated function, under a name that leads to it."""
        function = self.declaration or self.primal
        if not isinstance(function, types.FunctionType):
            return function
        twin = types.FunctionType(
            function.__code__,
            function.__globals__,
            None,
            function.__defaults__,
            function.__closure__,
        )
        functools.update_wrapper(twin, function)
        twin.__dict__ = dict(vars(function))
        twin.__qualname__ = f"{self.__qualname__}._named_function"
        return twin

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """Numba asks for this when it meets the derivative in code that it is compiling."""
        import numba

        from adtransform.driver.from_numba import jitted

        self._jitted = jitted(self)  # its type does not keep it alive
        return numba.typeof(self._jitted)

    def cfunc(self, *example_args: Any) -> Any:
        """A C function for arguments like these, as a Numba `CFunc`: see `.address` and `.ctypes`.

        An array is passed as a pointer to its elements in C order, then its lengths as int64.
        A result that is one number is returned, or NaN if the function would raise. For any
        other result there are two more parameters, `double *out` and `int64_t room`. It is stored
        there flat, and the return value is how many numbers it has, or -1 for an exception.
        """
        from adtransform.driver.from_numba import c_function

        return c_function(self, example_args)

    def source(self, *example_args: Any, **example_kwargs: Any) -> str:
        """The generated Python for arguments like these.

        With none, it is for the last call's, else the annotations, else what the body suggests.
        """
        program = self._program_for(example_args, example_kwargs)
        if refusal := program.certain_refusal():
            raise refusal
        return program.module.source

    def explain(self, *example_args: Any, **example_kwargs: Any) -> str:
        """Which back end runs and why, and what goes on the tape. Arguments are as for `source`."""
        self.catch_up()
        program = self._program_for(example_args, example_kwargs)
        if refusal := program.certain_refusal():
            raise refusal
        runner = next((each for each in self._runners if each.general is program), None)
        return explanation(runner.program if runner else program, self.backend, runner)

    def sparsity(self, *args: Any, **kwargs: Any) -> Any:
        """The pattern of a Jacobian or Hessian at these arguments, as a boolean `csc_array`."""
        return _as_patterns(self._sparse_form(*args, **kwargs))

    @functools.cached_property
    def _sparse_form(self) -> Derivative:
        if self.sparse is not False:
            return self
        names = ("order", "mode", "backend", "diagonal", "stacked", "declaration")
        options = {name: getattr(self, name) for name in names}
        return SparseDerivative(self.primal, self.kind, self.wrt, sparse=True, **options)

    def _repr_html_(self) -> str | None:
        from pygments import formatters, highlight, lexers

        try:
            source = self.source()
        except DifferentiationError:  # a call will say why
            return None
        return highlight(source, lexers.PythonLexer(), formatters.HtmlFormatter(noclasses=True))

    def _program_for(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Program:
        if not args and not kwargs:
            if self._runners:
                return self._runners[0].general
            from adtransform.driver.assumptions import assumed_program

            return assumed_program(self)
        arguments = self.bind(args, kwargs)
        known = self.known_runner(arguments)
        return known[0].general if known else self.program(arguments)


def _as_patterns(blocks: Any) -> Any:
    if isinstance(blocks, tuple):
        return tuple(map(_as_patterns, blocks))
    blocks.data = np.ones(blocks.nnz, bool)
    return blocks


class SparseDerivative(Derivative):
    """A Jacobian or Hessian that is a `scipy.sparse.csc_array`."""

    def __init__(self, *args: Any, sparse: Any, **options: Any) -> None:
        from adtransform.sparse.calls import given_pattern  # SciPy takes a while to import

        super().__init__(*args, **options)
        if (
            self.kind not in ("derivative", "jacobian", "hessian")
            or self.order != 1
            or self.diagonal
        ):
            raise ValueError("only a whole jacobian or hessian can be sparse")
        self.sparse = sparse is True or given_pattern(sparse)
        self.description = f"Sparse {self.description}"

    def sparse_matrices(self, cx: Context, problem: Problem) -> Any:
        from adtransform.sparse.calls import call_matrices

        return call_matrices(cx, self, problem, _compiled_once)

    def first_variant(self, is_live: bool) -> Variant:
        """Its program only hands values on, so it is the one that native code is made from."""
        is_first = is_live and not self._runners
        return replace(super().first_variant(is_live), shares_calls=False, short_axes=is_first)

    def _stays_in_python(self, program: Program) -> bool:
        return True

    def _shared_under(self) -> Hashable:
        return self.sparse is True and (key := super()._shared_under()) and (key, "sparse")

    def source(self, *example_args: Any, **example_kwargs: Any) -> str:
        if not example_args and not example_kwargs:
            from adtransform.driver.assumptions import assumed_program

            return assumed_program(self).module.source
        return self.program(self.bind(example_args, example_kwargs)).module.source

    def explain(self, *example_args: Any, **example_kwargs: Any) -> str:
        """The pattern and its colours, for the last call. Given arguments, it makes a call."""
        from adtransform.sparse.explaining import described

        if example_args or example_kwargs:
            self(*example_args, **example_kwargs)
        lines = described(self._runners[0].program if self._runners else None)
        return "\n".join([f"{self.name}: {self.description}", *lines])


def make_derivative(*args: Any, sparse: Any = False, **options: Any) -> Derivative:
    if sparse is False or sparse is None:
        return Derivative(*args, **options)
    return SparseDerivative(*args, sparse=sparse, **options)


class CompiledFunction(Derivative):
    """`primal` itself, compiled. A call that its program cannot finish is left to `primal`."""

    _is_refused: Callable[..., Any] | None = None  # the guard of a program that only refuses

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._is_refused and self._is_refused(*self.bind(args, kwargs)) is not None:
            return self.primal(*args, **kwargs)
        try:
            result = self._enter(*args, **kwargs)
        except Exception as error:
            if not self._may_start_over(error, args, kwargs):
                raise
        else:
            return result.apply() if type(result) is Changes else result
        return self.primal(*args, **kwargs)

    def _may_start_over(
        self, error: Exception, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> bool:
        """Only `primal` knows what it changes before it raises. It may run if nothing has yet."""
        is_handed_on = isinstance(self._enter, CompiledFunction) or (
            self._calls_itself and _is_running(self.primal)
        )
        is_refusal = isinstance(error, DifferentiationError)
        if is_handed_on or is_interruption(error) or (is_refusal and self.backend == "numba"):
            return False
        try:
            known = self.known_runner(self.bind(args, kwargs))
        except TypeError:
            return True  # for its own message
        # Effects can make another program fit, so the one that ran last has a say too.
        programs = [runner.general for runner in (*(known or ())[:1], *self._runners[:1])]
        if not any(p.hints.has_acted or has_effects(p.translation.block) for p in programs):
            if known and known[0].general.certain_refusal():
                self._is_refused = known[0].guard
            return bool(known)
        places = (program.translation.lost_change for program in programs)
        if not is_refusal and (place := next(filter(None, places), None)):
            raise DifferentiationError(
                f"the function raised {type(error).__name__} after side effects, "
                "so any changes to its arguments and globals are not made",
                place,
                "Catch the exception inside the function, or call it without compiled.",
            ) from error
        return False

    def __repr__(self) -> str:
        return f"<compiled function {self.__name__}>"

    def explain(self, *example_args: Any, **example_kwargs: Any) -> str:
        try:
            return super().explain(*example_args, **example_kwargs)
        except DifferentiationError as refusal:
            if self.backend == "numba" or not (example_args or example_kwargs or self._runners):
                raise
            reason = f"the function as it is written, because {refusal}"
            return f"{self.name}: {self.description}\nBack end: {reason}"


def _revived(anchor: Function | None, cls: type[Derivative] = Derivative) -> Derivative:
    if anchor is not None and pickling.by_name(anchor) is anchor:
        module = sys.modules[anchor.__module__]
        derivative: Derivative = operator.attrgetter(anchor.__qualname__.rpartition(".")[0])(module)
        return derivative
    return cls.__new__(cls)


def _require_one_of(option: str, value: str, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise ValueError(f"{option} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


class Transform(Maker):
    """Makes a `Derivative` when called on a function, and a decorator when called with options."""

    def __init__(self, kind: str, options: Sequence[str], doc: str) -> None:
        self.__name__, self.__doc__ = kind, doc
        self.options = {"backend", "fold", *options}

    @overload
    def __call__(
        self, function: Function, /, wrt: Wrt = 0, *, order: int = 1, mode: Mode = "auto",
        diagonal: bool = False, model: Function = ..., backend: Backend = "auto", fold: bool = True,
        stacked: bool = False, sparse: Any = False,
    ) -> Derivative: ...  # fmt: skip

    @overload
    def __call__(
        self, /, *, of: Function | None = None, wrt: Wrt = 0, order: int = 1, mode: Mode = "auto",
        diagonal: bool = False, model: Function = ..., backend: Backend = "auto", fold: bool = True,
        stacked: bool = False, sparse: Any = False,
    ) -> Callable[[Function], Derivative]: ...  # fmt: skip

    def __call__(
        self,
        function: Function | None = None,
        /,
        wrt: Wrt = 0,
        *,
        of: Function | None = None,
        **options: Any,
    ) -> Any:
        for name in options.keys() - self.options:
            raise TypeError(f"{self.__name__}() has no option {name!r}")
        if function is None:
            return functools.partial(self, wrt=wrt, of=of, **options)
        declaration = None if of is None else function
        return make_derivative(
            function if of is None else of, self.__name__, wrt, declaration=declaration, **options
        )

    def __repr__(self) -> str:
        return f"<transform adtransform.{self.__name__}>"


class Compiler(Maker):
    """`function` itself through this compiler, with its signature, values and effects."""

    __name__ = "compiled"

    @overload
    def __call__(self, function: Function, /, backend: Backend = "auto") -> CompiledFunction: ...

    @overload
    def __call__(
        self, /, *, backend: Backend = "auto"
    ) -> Callable[[Function], CompiledFunction]: ...

    def __call__(self, function: Function | None = None, /, backend: Backend = "auto") -> Any:
        if function is None:
            return functools.partial(self, backend=backend)
        return CompiledFunction(function, "compiled", (), backend=backend)

    def __repr__(self) -> str:
        return "<transform adtransform.compiled>"


compiled = Compiler()
_compiled_once = functools.cache(compiled)
derivative = Transform(
    "derivative", ["order", "mode"], "The derivative, of shape output.shape + input.shape."
)
gradient = Transform("gradient", ["mode"], "The derivative of a function that returns one number.")
value_and_gradient = Transform(
    "value_and_gradient", ["mode"], "The value and the gradient, from one run."
)
jacobian = Transform(
    "jacobian", ["mode", "stacked", "sparse"], "As derivative, or as one matrix, or a sparse one."
)
hessian = Transform(
    "hessian", ["mode", "diagonal", "sparse"], "The second derivative, or only its diagonal."
)
jvp = Transform(
    "jvp", [], "The value and its change along a tangent, which follows each wrt argument."
)
vjp = Transform(
    "vjp", [], "The value, and a function from its cotangent to that of the wrt argument."
)
hvp = Transform("hvp", [], "The Hessian times a tangent, which follows each wrt argument.")
estimate_error = Transform(
    "estimate_error", ["model"], "The rounding error in the result: `.total`, and `.by_variable`."
)
