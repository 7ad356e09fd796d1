"""The multivariate normal distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from adtransform.library.numpy.linalg.triangular import substitution
from adtransform.library.scipy.special.errors import normal_density
from adtransform.primitives.arithmetic import where
from adtransform.primitives.base import Function, Num, composite

_Multivariate = type(stats.multivariate_normal)


@composite(
    _Multivariate.logpdf,
    samples=[
        lambda m, u, a: stats.multivariate_normal.logpdf(m, u, a),
        lambda u, s: stats.multivariate_normal.logpdf(u, mean=u * u, cov=s),
    ],
)
def _multivariate_logpdf(
    self: Any, x: Num, mean: Num = None, cov: Num = 1.0, allow_singular: bool = False
) -> Num:
    x, cov = np.asarray(x, np.float64), np.asarray(cov, np.float64)
    if allow_singular:  # SciPy then leaves out the eigenvalues below 2.2e-10 of the largest
        spectrum = np.linalg.eigvalsh(cov) if cov.ndim == 2 else cov
        if np.min(spectrum) <= 1e-9 * np.max(np.abs(spectrum)):
            raise NotImplementedError("a singular covariance is not supported")
    if np.ndim(mean) != 1 and (mean is not None or cov.ndim == 0):
        raise NotImplementedError("give the mean as a vector")
    count = len(cov) if mean is None else len(mean)
    # SciPy squeezes its result, whose rank would then depend on the lengths.
    if x.ndim == 0 or x.shape[-1] != count or any([length == 1 for length in x.shape[:-1]]):
        raise NotImplementedError("give one point as a vector, or several along the last axis")
    cov = cov if cov.ndim == 2 else np.eye(count) * cov
    factor = np.linalg.cholesky(cov)
    offsets = (x if mean is None else x - np.asarray(mean)).reshape(-1, count)
    distances = np.sum(np.square(substitution(factor, offsets.T, lower=True)), axis=0)
    scale = 0.5 * count * math.log(2.0 * math.pi) + np.sum(np.log(np.diagonal(factor)))
    return (-0.5 * distances - scale).reshape(x.shape[:-1])[()]


@composite(_Multivariate.pdf, samples=[lambda u, a: stats.multivariate_normal.pdf(u, cov=a)])
def _multivariate_pdf(
    self: Any, x: Num, mean: Num = None, cov: Num = 1.0, allow_singular: bool = False
) -> Num:
    return np.exp(_multivariate_logpdf(self, x, mean, cov, allow_singular))


def bivariate_probability(x: Any, y: Any, correlation: Any) -> Any:
    """That two standard normal variables with one correlation lie below x and y."""
    from scipy import stats

    points = np.stack([x, y], axis=-1)
    cov = [[1.0, correlation], [correlation, 1.0]]
    return np.reshape(stats.multivariate_normal.cdf(points, cov=cov), np.shape(x))[()]


def _bivariate_tangent(position: int, d: Num, result: Num, x: Num, y: Num, rho: Num) -> Num:
    own, other = (y, x) if position == 1 else (x, y)
    is_far, is_alone = np.isinf(own), np.isinf(other)
    spread, own = np.sqrt((1.0 - rho) * (1.0 + rho)), where(is_far, 0.0, own)
    given = (where(is_alone, 0.0, other) - rho * own) / spread
    if position == 2:
        factor = where(is_alone, 0.0, normal_density(given) / spread)
    else:
        factor = where(is_alone, 1.0 * (other > 0), special.ndtr(given))
    return d * where(is_far, 0.0, normal_density(own) * factor)


_bivariate = Function(
    bivariate_probability,
    shape=lambda x, y, rho: x if type(x) is tuple else (),
    dtype=lambda *dtypes: np.float64,
    jvp=_bivariate_tangent,
    raises=True,
)


_READS_UPPER = bool(stats.multivariate_normal.cdf([0, 0], cov=[[1, 0.9], [0, 1]]) > 0.3)


@composite(
    _Multivariate.cdf,
    samples=[lambda a: stats.multivariate_normal.cdf(a[1, 1:], a[0, 1:], a[:2, :2])],
)
def _multivariate_cdf(
    self: Any, x: Num, mean: Num = None, cov: Num = 1.0, *, lower_limit: Num = None
) -> Num:
    if isinstance(cov, stats.Covariance):
        raise NotImplementedError("give the covariance as a matrix")
    x, cov = np.asarray(x, np.float64), np.asarray(cov, np.float64)
    # In more dimensions SciPy's value is a random estimate.
    is_pair = cov.shape == (2, 2) and (mean is None or np.shape(mean) == (2,))
    if x.ndim not in (1, 2) or x.shape[-1] != 2 or len(x) == 1 or not is_pair:
        raise NotImplementedError("cdf is supported in two dimensions, with a covariance matrix")
    np.linalg.cholesky(cov)  # raises unless it is positive definite
    scales = np.sqrt(np.diagonal(cov))
    rho = (cov[0, 1] if _READS_UPPER else cov[1, 0]) / (scales[0] * scales[1])

    def below(corner: Num) -> Num:
        offsets = corner if mean is None else corner - np.asarray(mean)
        z = np.where(np.isinf(corner), corner, np.where(np.isinf(corner), 0.0, offsets) / scales)
        return _bivariate(z[..., 0][()], z[..., 1][()], rho)

    if lower_limit is None:
        return below(x)
    low, is_first = np.zeros_like(x) + lower_limit, np.array([True, False])
    sides = below(np.where(is_first, low, x)) + below(np.where(is_first, x, low))
    return below(x) + below(low) - sides


@composite(
    type(stats.multivariate_normal()).cdf,
    samples=[lambda s: stats.multivariate_normal([s, 0.0], np.eye(2) + s).cdf(np.ones(2))],
)
def _frozen_cdf(self: Any, x: Num, *, lower_limit: Num = None) -> Num:
    if self.allow_singular:
        raise NotImplementedError("a singular covariance is not supported")
    return _multivariate_cdf(None, x, self.mean, self.cov, lower_limit=lower_limit)
