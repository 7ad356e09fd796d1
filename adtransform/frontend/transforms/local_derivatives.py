"""Derivatives that are made inside a differentiated function, like `gradient(lambda y: x * y)`."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Raised, evaluate_now
from adtransform.frontend.core.kinds import Compiled
from adtransform.frontend.core.values import Builtin, Closure, Function, Method, Value, is_static
from adtransform.frontend.transforms import requests
from adtransform.signatures import signature_of

Parameter = inspect.Parameter


class Maker(Compiled):
    """A transform: it makes a Request from a function and options."""

    __name__: str
    __call__: Callable[..., Any]


class _Stub:
    """Stands for a symbolic function while its Request is made."""

    def __init__(self, signature: inspect.Signature) -> None:
        self.__signature__ = signature

    def __call__(self, *args: Any) -> None: ...


# Given a function, the transforms that made it (innermost first) and example arguments.
Show = Callable[[Builtin, Sequence[str], Sequence[Value]], Value]


class Showable(Builtin):
    """A function with a `source` method. Only the layers above can print, so they give `show`."""

    def __init__(
        self, run: Callable[..., Value], show: Show | None, transforms: Sequence[str] = ()
    ) -> None:
        super().__init__(run)
        self.show, self.transforms = show, transforms
        if show:
            self.attributes["source"] = Builtin(lambda *args: show(self, transforms, args))


class _LocalDerivative(Showable):
    def __init__(
        self, cx: Context, maker: Maker, function: Value, options: Mapping[str, Value]
    ) -> None:
        super().__init__(
            lambda *args, **kwargs: requests.apply(cx, self.request(len(args)), args, kwargs),
            function.show if isinstance(function, Showable) else None,
            [*function.transforms, maker.__name__] if isinstance(function, Showable) else [],
        )
        self.maker, self.function, self.options = maker, function, options

    def request(self, count: int) -> requests.Request:
        """For a call with `count` positional arguments."""
        wrt = self.options.get("wrt", 0)
        tangents = (len(wrt) if isinstance(wrt, tuple) else 1) * (
            self.maker.__name__ in ("jvp", "hvp")
        )
        stub = _Stub(_signature(self.function, count - tangents))
        request: requests.Request = evaluate_now(self.maker, stub, **self.options)
        request.primal = self.function
        return request


def _signature(function: Value, count: int) -> inspect.Signature:
    if isinstance(function, _LocalDerivative):
        return function.request(count).signature
    if isinstance(function, Method):
        whole = _signature(function.function, count + 1)
        return whole.replace(parameters=list(whole.parameters.values())[1:])
    if (
        isinstance(function, Closure)
        and not function.node.args.vararg
        and not function.node.args.kwarg
    ):
        arguments = function.node.args
        names = [param.id for param in arguments.posonlyargs + arguments.args]
        defaults = {**dict(zip(names[::-1], function.defaults[::-1])), **function.keyword_defaults}
        kinds = dict.fromkeys(names, Parameter.POSITIONAL_OR_KEYWORD)
        kinds |= {param.id: Parameter.KEYWORD_ONLY for param in arguments.kwonlyargs}
        return inspect.Signature(
            [Parameter(n, k, default=defaults.get(n, Parameter.empty)) for n, k in kinds.items()]
        )
    real = function.real if isinstance(function, Function) else function
    if isinstance(real, requests.Request):
        return real.signature
    if isinstance(real, types.FunctionType):
        return signature_of(real)
    positional = [Parameter(f"x{k}", Parameter.POSITIONAL_ONLY) for k in range(count)]
    return inspect.Signature([*positional, Parameter("keywords", Parameter.VAR_KEYWORD)])


def make(cx: Context, maker: Maker, args: Sequence[Value], options: Mapping[str, Value]) -> Value:
    if len(args) > 2:
        raise Raised(TypeError(f"{maker.__name__}() takes a function and wrt, and then keywords"))
    options = {**dict(zip(["wrt"], args[1:])), **options}
    if not is_static(tuple(options.values())):
        cx.need_constant("the options of a derivative must be known in advance", *options.values())
    if not args:
        return Builtin(lambda function: make(cx, maker, [function], options))
    if maker.__name__ == "compiled":
        return args[0]
    return _LocalDerivative(cx, maker, args[0], options)
