"""Plain Python programs with reference derivatives, in both modes and on both back ends."""

import copy
import dataclasses
import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from adtransform import DifferentiationError, derivative

FOLDER = Path(__file__).parent / "conformance"
sys.path += [str(FOLDER), *(str(FOLDER / name) for name in ("cases", "faults", "numerics"))]
kit = importlib.import_module("kit")
for path in sorted(FOLDER.glob("*/*.py")):
    importlib.import_module(path.stem)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NATIVE_BY_DEFAULT = {
    "arrays.broadcast_row",
    "arrays.slice_assignment",
    "arrays.sum_over_axes",
    "language.early_return_in_loop",
    "language.if_elif_else",
    "language.for_else",
    "pitfalls.alias_updated_in_place",
    "pitfalls.write_through_views",
    "programs.garch_likelihood",
    "programs.heated_plate",
    "programs.lennard_jones_energy",
    "programs.predator_prey_misfit",
}


def runs():
    for case in kit.CASES:
        for backend in ("numpy", "numba"):
            for mode in ("forward", "reverse"):
                is_sampled = case.name in NATIVE_BY_DEFAULT and mode == "reverse"
                marks = [] if backend == "numpy" or is_sampled else [pytest.mark.slow]
                name = f"{case.name}-{mode}-{backend}"
                yield pytest.param(case, mode, backend, id=name, marks=marks)


def assert_same_layout(got, case):
    """Arrays give output.shape + input.shape, and containers give the same container."""
    argument, value = case.args[case.wrt], case.function(*copy.deepcopy(case.args))
    if isinstance(value, tuple | list | dict) or dataclasses.is_dataclass(value):
        return
    shapes = [np.shape(value) + leaf.shape for leaf in kit.leaves(argument)]
    assert [leaf.shape for leaf in kit.leaves(got)] == shapes
    if not isinstance(argument, int | float | np.number | np.ndarray):
        assert type(got) is type(argument)
    elif np.asarray(argument).dtype == np.float32:
        assert np.asarray(got).dtype == np.float32


@pytest.mark.sampled(3)
@pytest.mark.parametrize(("case", "mode", "backend"), list(runs()))
def test_case(case, mode, backend):
    args = copy.deepcopy(case.args)
    try:
        got = derivative(case.function, wrt=case.wrt, mode=mode, backend=backend)(*args)
    except DifferentiationError:
        if case.may_refuse or (backend == "numba" and not case.native):
            return
        raise
    except Exception as error:
        if case.raises and isinstance(error, case.raises):
            return
        raise
    assert not case.raises, f"returned {got!r} where the function raises"
    np.testing.assert_array_equal(kit.flatten(args), kit.flatten(case.args))
    want = kit.reference(case)
    assert kit.agrees(kit.flatten(got), want, case.rtol), f"{kit.flatten(got)} is not {want}"
    assert_same_layout(got, case)


def test_the_default_native_sample_must_compile():
    assert {case.name for case in kit.CASES if case.native} >= NATIVE_BY_DEFAULT
