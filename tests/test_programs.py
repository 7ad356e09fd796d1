"""Whole programs, written in their fields' own styles. Each has a CASE: a function and its call."""

import copy
import dataclasses
import importlib
from pathlib import Path

import numpy as np
import pytest
from differences import assert_close, differences, flat

from adtransform import jacobian

NAMES = sorted(path.stem for path in (Path(__file__).parent / "whole_programs").glob("*.py"))
SLOW = ("image_registration", "orbit_fit", "traffic_assignment")


def entries(tree):
    return flat(dataclasses.astuple(tree) if dataclasses.is_dataclass(tree) else tree)


def refilled(like, numbers):
    if dataclasses.is_dataclass(like):
        return type(like)(**refilled(vars(like), numbers))
    if isinstance(like, dict):
        return {key: refilled(value, numbers) for key, value in like.items()}
    if isinstance(like, tuple | list):
        return type(like)(refilled(item, numbers) for item in like)
    if isinstance(like, np.ndarray):
        return np.fromiter(numbers, float, like.size).reshape(like.shape)
    return float(next(numbers))


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in NAMES]
)
def test_program(name):
    function, point, *rest = importlib.import_module(f"whole_programs.{name}").CASE

    def on_vector(vector):
        return function(refilled(point, iter(vector)), *copy.deepcopy(rest))

    expected = differences(on_vector, [entries(point)])
    for mode in ("forward", "reverse"):
        derivative = jacobian(function, mode=mode, backend="numpy")
        assert_close(entries(derivative(point, *rest)), expected)
