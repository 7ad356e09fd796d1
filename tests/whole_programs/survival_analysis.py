"""Biostatistics: a Weibull regression with censoring and priors, on scipy.stats."""

import numpy as np
from scipy import stats
from scipy.special import expit


def unpack(vector, shapes):
    out, start = {}, 0
    for name, shape in shapes.items():
        size = int(np.prod(shape))
        out[name] = vector[start : start + size].reshape(shape)
        start += size
    return out


def log_posterior(vector, covariates, times, died):
    p = unpack(vector, {"beta": (covariates.shape[1],), "log_shape": (), "cure": ()})
    shape, cured = np.exp(p["log_shape"]), expit(p["cure"])
    scale = np.exp(covariates.dot(p["beta"]))
    density = stats.weibull_min.logpdf(times, shape, scale=scale) + np.log1p(-cured)
    survival = np.log(cured + (1 - cured) * stats.weibull_min.sf(times, shape, scale=scale))
    prior = stats.norm(0, 2.5).logpdf(p["beta"]).sum() + stats.gamma.logpdf(shape, a=2)
    return np.where(died, density, survival).sum() + prior


_rng = np.random.default_rng(6)
CASE = (
    log_posterior,
    np.array([0.3, -0.2, 0.1, -1.0]),
    _rng.normal(size=(7, 2)),
    _rng.gamma(2, 1, 7),
    _rng.random(7) < 0.6,
)
