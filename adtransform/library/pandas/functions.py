"""What NumPy's and SciPy's functions make of a Series. Those that are not listed are refused.

Many hand a Series back, index it by label or call its methods, so none is assumed to convert it.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import pandas as pd

from adtransform.library.pandas.series import Series, lifted, mapped, operate
from adtransform.primitives import arrays

# pandas answers these ufuncs with its operators.
_OPERATORS: tuple[tuple[Any, Any], ...] = (
    *((np.add, operator.add), (np.subtract, operator.sub), (np.multiply, operator.mul)),
    *((np.divide, operator.truediv), (np.floor_divide, operator.floordiv)),
    *((np.remainder, operator.mod), (np.power, operator.pow), (np.matmul, operator.matmul)),
    *((np.equal, operator.eq), (np.not_equal, operator.ne), (np.less, operator.lt)),
    *((np.less_equal, operator.le), (np.greater, operator.gt), (np.greater_equal, operator.ge)),
    *((np.bitwise_and, operator.and_), (np.bitwise_or, operator.or_)),
    *((np.bitwise_xor, operator.xor), (np.negative, operator.neg), (np.positive, operator.pos)),
)

# NumPy calls the Series' own method, which gives a Series or skips NaN.
_METHODS = (
    *("sum", "prod", "mean", "std", "var", "min", "max", "amin", "amax", "any", "all"),
    *("clip", "cumsum", "cumprod", "round", "around"),
)

# These make arrays of their arguments before anything else.
CONVERTING = tuple(
    """
    allclose append array array_equal asarray_chkfinite ascontiguousarray asfortranarray atleast_1d
    atleast_2d atleast_3d average bincount broadcast_arrays broadcast_to convolve copy corrcoef
    correlate count_nonzero cov cross delete diag diagflat diff digitize dot ediff1d einsum
    empty_like expand_dims extract flatnonzero flipud full full_like gradient histogram
    histogram_bin_edges inner insert interp isclose kron median meshgrid nan_to_num nancumprod
    nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    ones_like outer pad partition percentile polyadd polyder polyfit polyint polysub
    quantile ravel resize roll shape size sliding_window_view sort tensordot tile trapezoid tril
    triu unique unwrap vander vdot where zeros_like
    cdf isf logcdf logpdf logpmf logsf pdf pmf ppf sf log_softmax logsumexp softmax
    """.split()  # noqa: SIM905
)
CONVERTING_MODULES = (
    *("numpy.fft", "numpy.linalg", "numpy.random", "scipy.fft", "scipy.integrate", "scipy.linalg"),
    *("scipy.optimize", "scipy.signal", "scipy.sparse", "scipy.spatial"),
)


def _call_ufunc(ufunc: Any, *args: Any) -> Any:
    for known, function in _OPERATORS:
        if ufunc is known:
            return operate(function, *args) if ufunc.nin == 2 else function(lifted(args[0]))
    if ufunc.signature is not None:
        raise NotImplementedError("give this function the Series' to_numpy() instead")
    return mapped(ufunc, *args)


def _into(out: Any, where: Any, result: Any) -> Any:
    chosen = result.where(where, out)
    out[...] = chosen._numbers
    return Series(arrays.loose_view(chosen._numbers, out), chosen._labels)


def call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    name, module = function.__name__, getattr(function, "__module__", None) or ""
    if isinstance(function, np.ufunc):
        if not kwargs and function.nout == 1 and len(args) == function.nin:
            return _call_ufunc(function, *args)
        is_masked = len(kwargs) == 2 and "where" in kwargs and function.signature is None
        if is_masked and isinstance(kwargs.get("out"), np.ndarray) and len(args) == function.nin:
            return _into(kwargs["out"], kwargs["where"], mapped(function, *args))
    elif module == "numpy" and name in _METHODS:
        if args and isinstance(args[0], pd.Series) and len(args) <= (3 if name == "clip" else 2):
            spread = {"ddof": 0} if name in ("std", "var") else {}
            name = {"amin": "min", "amax": "max", "around": "round"}.get(name, name)
            return getattr(lifted(args[0]), name)(*args[1:], **{**spread, **kwargs})
    elif name in CONVERTING or module.startswith(CONVERTING_MODULES) or function is np.polyval:
        named = {key: _as_array(value) for key, value in kwargs.items()}
        return function(*[_as_array(arg) for arg in args], **named)
    raise NotImplementedError(f"{name} is not supported on this Series; give it its to_numpy()")


def _as_array(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, (pd.Series, pd.DataFrame)) else value
