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
