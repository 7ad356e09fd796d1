"""What each command does. Their docstrings are the help text."""

from __future__ import annotations

import ast
import contextlib
import inspect
import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from adtransform import api
from adtransform.api import Derivative
from adtransform.checking import check_derivative
from adtransform.cli import output, targets
from adtransform.cli.targets import CommandError, Target
from adtransform.driver import cache as disk_cache
from adtransform.driver.assumptions import assumptions
from adtransform.driver.building.module import Export, build_module, require_dense
from adtransform.driver.explaining import explanation
from adtransform.driver.guessing.examples import class_of_method
from adtransform.driver.guessing.hints import parse_types
from adtransform.driver.native import lowered
from adtransform.errors import DifferentiationError
from adtransform.ir.identifiers import is_plain_name
from adtransform.ir.verify import to_text

Command = Callable[[Namespace], int]


def show(options: Namespace) -> int:
    """Print the generated code."""
    target = targets.find(options.target)
    with _bad_options():
        listings = [_listing(export, options) for export in _exports(target, options)]
    output.print_code("\n\n".join(listings))
    return 0


def build(options: Namespace) -> int:
    """Write the derivative as a module that does not need adtransform."""
    folder, path = Path.cwd(), Path(options.output)
    target = targets.find(options.target)
    with _bad_options():
        text, library = build_module(
            _exports(target, options), target.origin, path.stem * options.shared
        )
    os.chdir(folder)  # the user's file may have left it
    if not options.check:
        output.write_module(path, text, library)
    elif not output.is_current(path, text, library):
        state = "stale" if path.exists() else "missing"
        raise CommandError(f"{path} is {state}; run the same command without --check")
    return 0


def explain(options: Namespace) -> int:
    """Say which back end would run and why, and what goes on the tape."""
    target = targets.find(options.target)
    with _bad_options():
        exports = _exports(target, options)
    texts = [_explanation(export, target, options) for export in exports]
    print("\n\n".join(texts))
    return 0


def _explanation(export: Export, target: Target, options: Namespace) -> str:
    derivative = export.derivative
    assert isinstance(derivative, Derivative)
    if options.at:
        args, kwargs = _arguments(options.at, target, derivative.signature)
        with _bad_options():
            derivative.bind(args, kwargs)
        with targets.running_user_code(f"calling {export.name}"):
            try:
                return derivative.explain(*args, **kwargs)
            except DifferentiationError as error:
                raise CommandError(str(error)) from None
    with _bad_options():
        assumption = next(assumptions(derivative, export.stated, export.name))
        if derivative.sparse is not False:
            title = f"{export.name}: {derivative.description}"
            return f"{title}\nIts pattern follows the arguments. Give them with --at to see it."
        text = explanation(assumption.program, derivative.backend, None)
    return f"{text}\nThis is for {assumption}."


def check(options: Namespace) -> int:
    """Compare both modes with finite differences."""
    target, status = targets.find(options.target), 0
    for name, function in target.functions.items():
        with _bad_options():
            derivative = _derivative(function, options)
        args, kwargs = _arguments(options.at, target, derivative.primal_signature)
        with targets.running_user_code(f"calling {name}"):
            try:
                bound = derivative.primal_signature.bind(*args, **kwargs)
            except TypeError as error:
                raise CommandError(f"--at does not fit {name}: {error}") from None
            bound.apply_defaults()
            verdict = _verdict(derivative, bound)
        print(f"{name}: {verdict or 'forward and reverse mode agree with finite differences'}")
        status |= bool(verdict)
    return status


def cache(options: Namespace) -> int:
    """Describe or empty the disk cache of native code."""
    if options.action == "clear":
        disk_cache.clear()
    entries, size = disk_cache.summary()
    print(f"{disk_cache.directory()}: {entries} files, {size / 1e6:.2f} MB")
    return 0


@contextlib.contextmanager
def _bad_options() -> Iterator[None]:
    """The library reports options that make no sense as ValueError and TypeError."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (ValueError, TypeError) as error:
        raise CommandError(str(error)) from None


def _verdict(derivative: Derivative, bound: inspect.BoundArguments) -> str:
    try:
        check_derivative(derivative.primal, *bound.args, wrt=derivative.wrt, **bound.kwargs)
    except DifferentiationError as error:
        raise CommandError(str(error)) from None
    except AssertionError as error:
        return str(error) or "an assertion failed"
    return ""


def _wrt(texts: list[str]) -> api.Wrt:
    parts = [part.strip() for text in texts for part in re.split(r",(?![^\[]*\])", text)]
    chosen = [int(part) if re.fullmatch(r"-?\d+", part) else part for part in parts if part]
    return chosen[0] if len(parts) == len(chosen) == 1 else tuple(chosen)


def _derivative(function: Any, options: Namespace) -> Derivative:
    """A declared derivative keeps its own options, except those that the command gives."""
    names = ("kind", "mode", "order", "diagonal", "stacked", "sparse", "fold", "backend")
    given = {n: v for n in names if (v := getattr(options, n, None)) is not None}
    given |= {"wrt": _wrt(options.wrt)} if options.wrt else {}
    while isinstance(function, Derivative) and function.is_plain:
        function = function.primal
    kept: dict[str, Any] = {"wrt": 1 if class_of_method(function) else 0}
    if isinstance(function, Derivative):
        is_same = all(
            getattr(function, n) == given[n] for n in given.keys() & {"kind", "wrt", "order"}
        )
        inherited = [
            "wrt",
            "fold",
            "backend",
            *names[:6] * (given.get("kind", function.kind) == function.kind),
        ]
        kept = {name: getattr(function, name) for name in inherited + ["declaration"] * is_same}
        function = function.primal
    if given.get("sparse") and given.get("kind", kept.get("kind", "derivative")) == "derivative":
        given["kind"] = "jacobian"
    kind = given.get("kind", kept.get("kind", "derivative"))
    for name in sorted(given.keys() - {"kind", "wrt"} - getattr(api, kind).options):
        raise ValueError(f"--{name} does not apply to a {kind}")
    return api.make_derivative(function, **{**kept, **given})


def _exports(target: Target, options: Namespace) -> list[Export]:
    if options.name and len(target.functions) > 1:
        raise CommandError(f"--name needs one function, and {target.origin} has several")
    stated = parse_types(options.types, vars(target.module))
    derivatives = {name: _derivative(f, options) for name, f in target.functions.items()}
    parameters = {name for each in derivatives.values() for name in each.signature.parameters}
    exports = []
    for variable, derivative in derivatives.items():
        function, variable = target.functions[variable], variable.rpartition(".")[2]
        # `slope = gradient(f)` names the derivative, but a decorator leaves it f's name.
        is_named = isinstance(function, Derivative) and function.__name__ != variable
        is_named = is_named and function.description == derivative.description
        own = derivative.signature.parameters
        types = {p: kind for p, kind in stated.items() if p[0] in own or p[0] not in parameters}
        name = options.name or (variable if is_named else derivative.name)
        if not is_plain_name(name):
            raise CommandError(f"--name must be an identifier, not {name!r}")
        exports.append(Export(derivative, name, types))
    return exports


def _listing(export: Export, options: Namespace) -> str:
    assumption = next(assumptions(export.derivative, export.stated, export.name))
    program = assumption.program
    kernels, module = program.kernels, program.module
    if export.derivative.backend == "numba":
        require_dense(export)
        from adtransform.driver.for_numba import numba_source  # Numba takes a while to import

        code = lowered(program, optimistic=True)
        kernels, module = code.kernels, numba_source(code).module
    if options.ir:
        text = "\n".join(f"# {kernel.name}\n{to_text(kernel.block)}" for kernel in kernels)
    elif options.ast:
        text = ast.dump(ast.parse(module.source), indent=2) + "\n"
    else:
        text = module.source
    kinds = "".join(c if c.isprintable() else " " for c in str(assumption))
    # In a file's first line, "encoding: float" would declare how the file is encoded.
    return f"# For {re.sub('(?<=coding)(?=[:=])', ' ', kinds)}\n{text}"


def _arguments(
    texts: list[str], target: Target, signature: inspect.Signature
) -> tuple[list[Any], dict[str, Any]]:
    text = ", ".join(part.strip().rstrip(",") for part in texts)
    try:
        call = compile(f"(lambda *args, **kwargs: (args, kwargs))({text})", "--at", "eval")
    except SyntaxError:
        raise CommandError(f"cannot read --at {text!r}; write it like '[1.0, 2.0], k=3'") from None
    with targets.running_user_code("evaluating --at"):
        args, kwargs = eval(call, {"np": np, "nan": np.nan, "inf": np.inf, **vars(target.module)})

    def as_meant(value: Any, name: str | None) -> Any:
        parameter = signature.parameters.get(name or "")
        if type(value) is not list or (parameter and "list" in str(parameter.annotation).lower()):
            return value
        with contextlib.suppress(ValueError):  # ragged lists stay lists
            if (array := np.array(value)).dtype.kind in "iuf":
                return array
        return value

    names = iter(signature.parameters)
    return (
        [as_meant(value, next(names, None)) for value in args],
        {name: as_meant(value, name) for name, value in kwargs.items()},
    )
