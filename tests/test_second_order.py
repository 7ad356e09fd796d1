"""Second derivatives of the whole programs, against differences of their gradients."""

import copy
import dataclasses

import numpy as np
import pytest
from test_conformance import kit

from adtransform import derivative, gradient

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
MODES = ("forward", "reverse")
PROGRAMS = [
    case
    for case in kit.CASES
    if case.name.startswith("programs.")
    and isinstance(case.function(*copy.deepcopy(case.args)), float)
]


def as_matrix(hessian, argument):
    """Each input's block has the structure of the gradient, with that input's axes last."""
    blocks, sizes = list(kit.leaves(hessian)), [leaf.size for leaf in kit.leaves(argument)]
    shaped = iter(blocks)
    return np.block([[next(shaped).reshape(rows, n).T for rows in sizes] for n in sizes]).T


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        pytest.param(inner, outer, marks=[] if inner == outer == "reverse" else [pytest.mark.slow])
        for inner in MODES
        for outer in MODES
    ],
)
@pytest.mark.parametrize("case", PROGRAMS, ids=lambda case: case.name)
def test_hessian_of_a_program(case, inner, outer):
    first = gradient(case.function, wrt=case.wrt, mode=inner, backend="numpy")
    second = derivative(first, wrt=case.wrt, mode=outer, backend="numpy")
    got = as_matrix(second(*case.args), case.args[case.wrt])
    want = kit.differences(dataclasses.replace(case, function=first))
    assert kit.agrees(got.ravel(), want.ravel(), 1e-5)


PAIRS = [(inner, outer) for inner in MODES for outer in MODES]
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("inner", "outer"), PAIRS)
def test_a_nan_that_is_not_selected_has_no_curvature(inner, outer, backend):
    def f(x):
        return np.where(x > 0, np.exp(2 * np.log(x)), 0.0)

    second = derivative(derivative(f, mode=inner), mode=outer, backend=backend)
    np.testing.assert_allclose(second(np.array([0.7, -1.3])).ravel(), [2, 0, 0, 0, 0, 0, 0, 0])


@pytest.mark.parametrize(("inner", "outer"), PAIRS)
@pytest.mark.parametrize("selected", [False, True])
def test_a_computed_zero_does_not_hide_curvature(inner, outer, selected):
    def square(x):
        root = np.where(x > -1, np.cbrt(x), 0.0) if selected else np.cbrt(x)
        return root[0] ** 6

    second = derivative(derivative(square, mode=inner), mode=outer, backend="numpy")
    assert np.isnan(second(np.zeros(1))).all()
