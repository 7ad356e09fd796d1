"""Norms and distances of huge and tiny vectors. Each is homogeneous, so its slopes at a scale
follow from those at scale 1, wherever the library's own value neither overflows nor underflows."""

import math

import numpy as np
import pytest
from scipy import linalg
from scipy.spatial import distance

import adtransform

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

POINT = np.array([0.75, -1.0, 0.375, 2.0])
SCALES = {
    np.float64: (-990, -560, -500, -300, 300, 500, 560, 990),
    np.float32: (-100, -60, -35, 35, 60, 100),
}
HOMOGENEOUS = {
    "norm": lambda v: np.linalg.norm(v),
    "rows": lambda v: np.sum(np.linalg.norm(v.reshape(2, 2), axis=1)),
    "cubic": lambda v: np.linalg.norm(v, 3),
    "harmonic": lambda v: np.linalg.norm(v, -1.5),
    "complex": lambda v: np.linalg.norm(v[:2] + 1j * v[2:]),
    "modulus": lambda v: np.sum(np.abs(v[:2] + 1j * v[2:])),
    "spectral": lambda v: np.linalg.norm(v.reshape(2, 2), 2),
    "nuclear": lambda v: np.linalg.norm(v.reshape(2, 2), "nuc"),
    "scipy": lambda v: linalg.norm(v),
    "euclidean": lambda v: distance.euclidean(v[:2], v[2:]),
    "weighted": lambda v: distance.euclidean(v[:2], v[2:], w=[0.5, 2.0]),
    "pdist": lambda v: distance.pdist(v.reshape(2, 2))[0],
    "minkowski": lambda v: distance.cdist(v[None, :2], v[None, 2:], "minkowski", p=3)[0, 0],
    "hypot": lambda v: math.hypot(v[0], v[1], v[2], v[3]),
    "dist": lambda v: math.dist(v[:2], v[2:]),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", SCALES)
@pytest.mark.parametrize("name", HOMOGENEOUS)
def test_slopes_do_not_depend_on_the_scale(name, dtype, backend):
    function, point = HOMOGENEOUS[name], POINT.astype(dtype)
    slopes = adtransform.gradient(function, backend=backend)
    curvature = adtransform.hvp(function, backend=backend)
    tangent, close = point[::-1].copy(), 1000 * float(np.finfo(dtype).eps)
    tried = 0
    for scale in (2.0**power for power in SCALES[dtype]):
        if function(point * scale) / scale == pytest.approx(function(point), rel=close):
            np.testing.assert_allclose(slopes(point * scale), slopes(point), atol=close)
            got = curvature(point * scale, tangent) * scale
            np.testing.assert_allclose(got, curvature(point, tangent), atol=close)
            tried += 1
    assert tried
