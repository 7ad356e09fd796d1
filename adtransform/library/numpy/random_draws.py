"""Random draws that depend on a location and a scale.

Each rule makes the standard draw and moves it as the generator would have, so the numbers and
the generator's state are the same as without differentiation.
"""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from adtransform.primitives.base import Num, Rule, composite, is_constant


def _keep_if_constant(*parameters: Num) -> None:
    if is_constant(parameters):
        raise NotImplementedError("only a draw's location and scale can be differentiated")


def _double(parameter: Num) -> Num:
    return float(parameter) if np.ndim(parameter) == 0 else np.asarray(parameter, np.float64)


def _size(size: Any, *parameters: Num) -> Any:
    """The size to draw, which the parameters must broadcast to."""
    shaped = [np.asarray(parameter) for parameter in parameters if np.ndim(parameter)]
    if size is None:
        return np.shape(sum(shaped[1:], shaped[0])) if shaped else None
    for parameter in shaped:
        np.empty(size)[...] = parameter
    return size


def _scale(scale: Num) -> Num:
    scale = _double(scale)
    if np.any(np.signbit(scale) & ~np.isnan(scale)):
        raise ValueError("scale < 0")
    return scale


def _shifted(draw: Any, loc: Num = 0.0, scale: Num = 1.0, size: Any = None) -> Num:
    _keep_if_constant(loc, scale)
    loc, scale = _double(loc), _scale(scale)
    return loc + scale * draw(0.0, 1.0, _size(size, loc, scale))


def _scaled(draw: Any, scale: Num = 1.0, size: Any = None) -> Num:
    _keep_if_constant(scale)
    return _scale(scale) * draw(1.0, _size(size, scale))


def _gamma(draw: Any, shape: Num, scale: Num = 1.0, size: Any = None) -> Num:
    _keep_if_constant(scale)
    return _scale(scale) * draw(shape, 1.0, _size(size, shape, scale))


def _lognormal(draw: Any, mean: Num = 0.0, sigma: Num = 1.0, size: Any = None) -> Num:
    exponent = _shifted(draw, mean, sigma, size)
    return np.exp(exponent) if isinstance(exponent, np.ndarray) else float(np.exp(exponent))


def _legacy_uniform(draw: Any, low: Num = 0.0, high: Num = 1.0, size: Any = None) -> Num:
    _keep_if_constant(low, high)
    low, width = _double(low), _double(high) - _double(low)
    if not np.all(np.isfinite(width)):
        raise OverflowError("range exceeds valid bounds")
    return low + width * draw(0.0, 1.0, _size(size, width))


def _uniform(draw: Any, low: Num = 0.0, high: Num = 1.0, size: Any = None) -> Num:
    if np.any(_double(high) < _double(low)):
        raise ValueError("high - low < 0")
    return _legacy_uniform(draw, low, high, size)


def _define(name: str, move: Rule, *args: Any, standard: str = "", legacy: Any = None) -> None:
    """Give rules to a method of both kinds of generator, and to np.random's function."""

    def of_generator(rng: Any, *args: Any, **kwargs: Any) -> Num:
        return move(getattr(rng, standard), *args, **kwargs)

    def of_state(state: Any, *args: Any, **kwargs: Any) -> Num:
        return legacy(getattr(state, standard), *args, **kwargs)

    def of_module(*args: Any, **kwargs: Any) -> Num:
        return legacy(getattr(np.random, standard), *args, **kwargs)

    def drawn(rng: Any, p: Num, size: Any) -> Num:
        return getattr(rng, name)(*args, p, size) * rng.random()

    def seeded(p: Num) -> Num:
        np.random.seed(1)
        return drawn(np.random, p, None)

    standard, legacy = standard or name, legacy or move
    for owner, rule, sample in (
        (np.random.Generator, of_generator, lambda p: drawn(np.random.default_rng(1), p, (2, 5))),
        (np.random.RandomState, of_state, lambda s: drawn(np.random.RandomState(1), s, None)),
        (np.random, of_module, seeded),
    ):
        rule.__name__ = f"{owner.__name__}.{name}"
        composite(getattr(owner, name), samples=[sample])(rule)


for _name in ("normal", "laplace", "logistic", "gumbel"):
    _define(_name, _shifted, 0.5)
_define("exponential", _scaled)
_define("rayleigh", _scaled)
_define("gamma", _gamma, 2.5)
_define("lognormal", _lognormal, 0.5, standard="normal")
_define("uniform", _uniform, -0.5, legacy=_legacy_uniform)


@composite(random.Random.gauss, samples=[lambda s, r: random.Random(1).gauss(s, r)])
def _gauss(rng: Any, mu: Num = 0.0, sigma: Num = 1.0) -> Num:
    _keep_if_constant(mu, sigma)
    return mu + rng.gauss(0.0, 1.0) * sigma


@composite(random.Random.normalvariate, samples=[lambda s: random.Random(1).normalvariate(s, s)])
def _normalvariate(rng: Any, mu: Num = 0.0, sigma: Num = 1.0) -> Num:
    _keep_if_constant(mu, sigma)
    return mu + rng.normalvariate(0.0, 1.0) * sigma
