"""The check that every rule passes: its value, both modes, and second order."""

import inspect

import numpy as np
import pytest
from differences import assert_close, copied, differences, flat
from exact_functions import BRIEF

import adtransform
from adtransform.primitives import base
from adtransform.primitives.elementwise import Elementwise

# A sample's parameters name its inputs. It is differentiated with respect to each inexact one.
INPUTS = {
    "s": 0.7,
    "r": 1.9,
    "u": np.array([0.5, -1.1, 0.8]),
    "v": np.array([0.7, -1.3, 2.1, 0.4, -0.6]),
    "p": np.array([0.9, 1.7, 0.3, 2.4, 1.2]),
    "m": np.array([[0.6, -1.2, 0.3], [1.4, 0.8, -0.5]]),
    "a": np.array([[2.0, 0.4, -0.3], [0.7, 1.5, 0.2], [-0.1, 0.6, 3.1]]),
    "t": np.sin(np.arange(1.0, 13.0)).reshape(2, 3, 2),
    "index": np.array([3, 0, 3, 1]),
    "n": 3,
}


def calling(function, arity):
    return [
        lambda x: function(x),
        lambda x, y: function(x, y),
        lambda x, y, z: function(x, y, z),
        lambda x, y, z, w: function(x, y, z, w),
    ][arity - 1]


def cases():
    rules = base.registered()
    for rule, samples in base.SAMPLES.items():
        for k, sample in enumerate(samples):
            args = [INPUTS[name] for name in inspect.signature(sample).parameters]
            name = f"{rule.__module__.rpartition('.')[2]}.{rule.__name__.strip('_')}-{k}"
            yield pytest.param(sample, args, id=name)
    for function, rule in rules:
        if isinstance(rule, Elementwise) and rule.samples:
            sample = calling(function, len(rule.samples[0]))
            if function is rule.math_function:
                yield pytest.param(sample, rule.samples[0], id=f"math.{function.__name__}")
            else:
                for k, point in enumerate(rule.samples):
                    args = [np.array([x, x]) if isinstance(x, float) else x for x in point]
                    yield pytest.param(sample, args, id=f"elementwise.{rule.name}-{k}")


CASES = list(cases())


def inexact(args):
    return [k for k, arg in enumerate(args) if np.asarray(arg).dtype.kind == "f"]


def tangent_for(value):
    return np.cos(1.0 + np.arange(np.size(value))).reshape(np.shape(value))[()]


def check_first_order(sample, args, backend):
    want = sample(*copied(args))
    for wrt in inexact(args):
        slopes, tangent = differences(sample, args, wrt), tangent_for(args[wrt])
        pushed = adtransform.jvp(sample, wrt=wrt, backend=backend)
        value, change = pushed(*args[: wrt + 1], tangent, *args[wrt + 1 :])
        assert_close(value, want, rtol=1e-12)
        assert isinstance(want, tuple | list | dict) or np.shape(value) == np.shape(want)
        assert_close(change, slopes @ flat(tangent))
        reverse = adtransform.derivative(sample, wrt=wrt, mode="reverse", backend=backend)
        assert_close(reverse(*args), slopes)


@pytest.mark.sampled(11)
@pytest.mark.parametrize(("sample", "args"), CASES)
def test_value_and_both_modes(sample, args):
    check_first_order(sample, args, "numpy")


def has_curvature_checked_elsewhere(case):
    """In test_digits.py, or once for all minimisers in test_minimisers.py."""
    home, _, name = case.id.rpartition("-")[0].partition(".")
    return name in BRIEF if home == "elementwise" else home == "minima" and name != "nnls"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "args"), [case for case in CASES if not has_curvature_checked_elsewhere(case)]
)
def test_second_order(sample, args, request):
    """A rule's first sample goes through both modes, and the others take them in turn."""
    number = request.node.callspec.id.partition("-")[2]
    modes = ["forward", "reverse"]
    for wrt in inexact(args):
        first = adtransform.derivative(sample, wrt=wrt, mode="reverse", backend="numpy")
        curvature = differences(first, args, wrt)
        for mode in modes if number in ("", "0") else [modes[int(number) % 2]]:
            second = adtransform.derivative(first, wrt=wrt, mode=mode, backend="numpy")
            assert_close(second(*args), curvature, rtol=1e-5)


def test_every_differentiable_rule_has_samples():
    # These work on containers and objects, so test_language_*.py cover them.
    modules = ("builtin", "mappings", "protocols", "standard")
    exempt = [f"adtransform.library.python.{name}" for name in modules]
    missing = {
        rule.name if isinstance(rule, Elementwise) else f"{rule.__module__}.{rule.__name__}"
        for _, rule in base.registered()
        if (
            rule.partials and not rule.samples
            if isinstance(rule, Elementwise)
            else rule.__module__ not in exempt and not base.SAMPLES.get(rule)
        )
    }
    # These need constant orders. The second derivatives of gammainc and betainc run their rules.
    assert missing == {"gammainc_in_shape", "betainc_in_shapes"}
