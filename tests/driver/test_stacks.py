"""Sums over stacks of small matrices, which native code takes a row or a block at a time."""

import numpy as np
import pytest
from spies import calls_of

from adtransform import value_and_gradient
from adtransform.analysis import extents
from adtransform.lower import threads
from adtransform.optimize.loops import blocking, rows

rng = np.random.default_rng(0)
POINTS, CELLS = rng.normal(size=(30, 3)), rng.integers(-30, 30, (40, 4))
FRAMES, WEIGHTS = rng.normal(size=(40, 4, 3)), rng.random(40)


def strain(points, cells, frames, weights):
    deformation = np.eye(3) + np.einsum("eai,eaj->eij", points[cells], frames)
    return weights @ (np.sum(deformation**2, axis=(1, 2)) + np.linalg.det(deformation))


def likelihood(factors, residuals):
    covariance = factors @ factors.mT + np.eye(factors.shape[-1])
    solved = np.linalg.solve(covariance, residuals[:, :, None])[:, :, 0]
    return np.sum(np.sum(solved * residuals, axis=1) + np.linalg.inv(covariance)[:, 0, 1])


@pytest.mark.parametrize(
    ("function", "args", "cutter"),
    [
        (strain, (POINTS, CELLS, FRAMES, WEIGHTS), "rows"),
        *(
            pytest.param(
                likelihood,
                (rng.normal(size=(20, n, n)), rng.normal(size=(20, n))),
                cutter,
                marks=pytest.mark.slow,
            )
            for n, cutter in [(2, "rows"), (20, "blocks")]
        ),
    ],
)
def test_they_agree_with_numpy(function, args, cutter, monkeypatch, tmp_path):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(extents, "WORK_FOR_A_THREAD", 0.01)
    monkeypatch.setattr(threads, "_WORK_PER_PRIVATE_ELEMENT", 0.01)
    used = {
        "rows": calls_of(monkeypatch, rows._RowCutter, "loop"),
        "blocks": calls_of(monkeypatch, blocking._Blocker, "replace"),
    }
    native, plain = (value_and_gradient(function, backend=each) for each in ("numba", "numpy"))
    for got, want in zip(native(*args), plain(*args)):
        np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-11)
    assert [name for name, calls in used.items() if calls] == [cutter]


@pytest.mark.slow
def test_errors_are_numpys():
    slope = value_and_gradient(strain, backend="numba")
    with pytest.raises(IndexError):
        slope(POINTS, CELLS + 30, FRAMES, WEIGHTS)
    with pytest.raises(ValueError, match="match"):
        slope(POINTS, CELLS, FRAMES, WEIGHTS[1:])
    assert slope(POINTS, CELLS[:0], FRAMES[:0], WEIGHTS[:0])[0] == 0


def test_a_stencil_that_was_compiled_for_long_arrays_still_takes_short_ones():
    def shifted(x, steps):
        for _ in range(steps):
            x = x * np.concatenate(([1.0], x[:-1]))
        return np.sum(x)

    native, plain = (value_and_gradient(shifted, backend=each) for each in ("numba", "numpy"))
    for length in (20, 9, 1):
        x = 1 + rng.random(length)
        np.testing.assert_allclose(native(x, 2)[1], plain(x, 2)[1])
