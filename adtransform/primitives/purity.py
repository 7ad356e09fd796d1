"""The library functions that are known only to compute their results.

Anything that is not named here may do anything. An option that hands one of these a place to
write, such as `out` or `overwrite_a`, is noticed in `effects.py`.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys

_REDUCTIONS = "all any argmax argmin cumprod cumsum max mean min prod std sum var"
_NUMPY_TRANSFORMS = """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft
    irfft2 irfftn rfft rfft2 rfftfreq rfftn"""
_ARRAY_METHODS = f"""{_REDUCTIONS} argpartition argsort astype choose clip compress conj conjugate
    copy diagonal dot flatten item nonzero ravel repeat reshape round searchsorted squeeze swapaxes
    take tolist trace transpose"""
_SPARSE_METHODS = """astype conj copy count_nonzero diagonal dot mean multiply nonzero power sum
    toarray tocoo tocsc tocsr todense todia tolil trace transpose"""
_TABLE_METHODS = f"""{_REDUCTIONS} abs astype copy corr count cov diff dropna fillna head isna
    median notna quantile shift tail to_list to_numpy tolist unique"""
_DISTRIBUTION_METHODS = """cdf entropy interval isf logcdf logpdf logpmf logsf mean median pdf pmf
    ppf sf stats std support var"""
_SPARSE_CLASSES = " ".join(
    f"{form}_{kind}"
    for form in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
)
_POLYNOMIALS = "Chebyshev Hermite HermiteE Laguerre Legendre Polynomial"
_INTERPOLATORS = """Akima1DInterpolator BPoly BSpline BarycentricInterpolator CubicHermiteSpline
    CubicSpline InterpolatedUnivariateSpline PPoly PchipInterpolator RBFInterpolator
    RectBivariateSpline RegularGridInterpolator UnivariateSpline interp1d"""


def _methods(classes: str, methods: str) -> str:
    return " ".join(f"{cls}.{method}" for cls in classes.split() for method in methods.split())


# Classes whose instances hold only data, and change only when a program changes them.
DATA_CLASSES = {
    "numpy": "ndarray matrix memmap poly1d recarray",
    "numpy.ma": "MaskedArray core.MaskedConstant",
    "numpy.polynomial": _POLYNOMIALS,
    "fractions": "Fraction",
    "decimal": "Decimal",
    "pandas": """Categorical DataFrame DatetimeIndex Index MultiIndex RangeIndex Series Timedelta
        Timestamp core.indexing._iLocIndexer core.indexing._LocIndexer""",
    "scipy.interpolate": _INTERPOLATORS,
    "scipy.sparse": _SPARSE_CLASSES,
    "scipy.special": "orthopoly1d _orthogonal.orthopoly1d",
    "scipy.stats": """_distn_infrastructure.rv_continuous_frozen
        _distn_infrastructure.rv_discrete_frozen _multivariate.multivariate_normal_frozen""",
}

FUNCTIONS = {
    "builtins": """abs all any ascii bin bool bytes chr complex dict divmod enumerate float format
        frozenset getattr hex int isinstance issubclass len list max min oct ord pow range repr
        reversed round set slice sorted str sum tuple zip complex.conjugate float.conjugate
        float.fromhex float.hex float.is_integer int.bit_count int.bit_length""",
    "operator": """abs add and_ attrgetter concat contains countOf eq floordiv ge getitem gt index
        indexOf invert is_ is_not itemgetter le lshift lt matmul mod mul ne neg not_ or_ pos pow
        rshift sub truediv truth xor""",
    "itertools": "combinations combinations_with_replacement permutations product",
    "decimal": "Decimal",
    "fractions": "Fraction Fraction.limit_denominator",
    "inspect": "getfullargspec isclass isfunction ismethod signature",
    "re": f"""compile escape findall fullmatch match search split sub
        {_methods("Pattern", "findall fullmatch match search split sub")}""",
    "statistics": """fmean geometric_mean harmonic_mean mean median mode pstdev pvariance quantiles
        stdev variance""",
    "textwrap": "dedent fill indent shorten wrap",
    "typing": "cast get_args get_origin",
    "numpy": f"""{_REDUCTIONS} allclose amax amin angle append arange argpartition argsort argwhere
        around array array2string array_equal array_equiv array_repr array_split array_str
        asanyarray asarray asarray_chkfinite ascontiguousarray asfortranarray asmatrix astype
        atleast_1d atleast_2d atleast_3d average bartlett bincount blackman block bmat
        broadcast_arrays broadcast_shapes broadcast_to can_cast choose clip column_stack common_type
        compress concatenate convolve copy corrcoef correlate count_nonzero cov cross
        cumulative_prod cumulative_sum datetime64 delete diag diag_indices diag_indices_from
        diagflat diagonal diff digitize dot dsplit dstack dtype ediff1d einsum einsum_path empty
        empty_like expand_dims extract eye finfo fix flatnonzero flip fliplr flipud
        format_float_positional format_float_scientific fromiter full full_like geomspace gradient
        hamming hanning histogram histogram2d histogram_bin_edges histogramdd hsplit hstack i0
        identity iinfo imag indices inner insert interp intersect1d isclose iscomplex iscomplexobj
        isdtype isfortran isin isneginf isposinf isreal isrealobj isscalar issubdtype iterable ix_
        kaiser kron lexsort linspace logspace matrix matrix_transpose may_share_memory median
        meshgrid min_scalar_type mintypecode moveaxis nan_to_num nanargmax nanargmin nancumprod
        nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum
        nanvar ndarray ndim ndindex nonzero ones ones_like outer packbits pad partition percentile
        piecewise poly poly1d polyadd polyder polydiv polyfit polyint polymul polysub polyval
        promote_types ptp quantile ravel ravel_multi_index real real_if_close repeat require reshape
        resize result_type roll rollaxis roots rot90 round searchsorted select setdiff1d setxor1d
        shape shares_memory sinc size sort sort_complex split squeeze stack swapaxes take
        take_along_axis tensordot tile timedelta64 trace transpose trapezoid tri tril tril_indices
        tril_indices_from trim_zeros triu triu_indices triu_indices_from union1d unique unique_all
        unique_counts unique_inverse unique_values unpackbits unravel_index unstack unwrap vander
        vdot vsplit vstack where zeros zeros_like lib.array_utils.normalize_axis_index
        lib.array_utils.normalize_axis_tuple lib.stride_tricks.sliding_window_view
        {_methods("emath", "arccos arcsin arctanh log log10 log2 logn power sqrt")}
        {_methods("ndarray generic matrix", _ARRAY_METHODS)} floating.is_integer
        {_methods("poly1d", "__call__ deriv integ")} dtype.newbyteorder
        {_methods("ufunc", "accumulate outer reduce reduceat")}""",
    "numpy.fft": _NUMPY_TRANSFORMS,
    "numpy.linalg": """cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul
        matrix_norm matrix_power matrix_rank matrix_transpose multi_dot norm outer pinv qr slogdet
        solve svd svdvals tensordot tensorinv tensorsolve trace vecdot vector_norm""",
    "numpy.ma": f"""MaskedArray array average filled getdata getmask getmaskarray isMaskedArray
        masked_equal masked_invalid masked_where
        {_methods("MaskedArray", f"{_ARRAY_METHODS} compressed count filled")}""",
    "numpy.polynomial": f"""{_POLYNOMIALS} chebyshev.chebpts1 chebyshev.chebpts2
        {_methods(_POLYNOMIALS, "__call__ convert deriv integ roots")} """
    + " ".join(
        f"{module}.{prefix}{job}"
        for module, prefix in zip(
            ("chebyshev", "hermite", "hermite_e", "laguerre", "legendre", "polynomial"),
            ("cheb", "herm", "herme", "lag", "leg", "poly"),
        )
        for job in ("der", "fit", "fromroots", "gauss", "int", "mul", "roots", "val", "vander")
    ),
    "pandas": f"{_methods('DataFrame Series', _TABLE_METHODS)} Index.get_loc Index.to_numpy isna",
    "scipy._lib._array_api": """array_namespace is_cupy is_dask is_jax is_lazy_array is_marray
        is_numpy is_torch xp_device xp_result_type""",
    "scipy.constants": "convert_temperature precision unit value",
    "scipy.fft": f"{_NUMPY_TRANSFORMS} dct dctn dst dstn idct idctn idst idstn next_fast_len",
    "scipy.integrate": """cumulative_simpson cumulative_trapezoid newton_cotes romb simpson
        trapezoid""",
    "scipy.interpolate": f"""{_INTERPOLATORS} griddata interpn lagrange make_interp_spline
        pchip_interpolate splev splint splrep
        {_methods(_INTERPOLATORS, "__call__ antiderivative derivative ev integral integrate")}""",
    "scipy.linalg": """bandwidth block_diag cho_factor cho_solve cho_solve_banded cholesky
        cholesky_banded circulant companion convolution_matrix cosm det dft eig eig_banded eigh
        eigh_tridiagonal eigvals eigvalsh expm fiedler fractional_matrix_power hadamard hankel
        helmert hessenberg hilbert inv invhilbert ishermitian issymmetric khatri_rao ldl leslie logm
        lstsq lu lu_factor lu_solve norm null_space orth pascal pinv pinvh polar qr rq schur sinm
        solve solve_banded solve_circulant solve_continuous_are solve_continuous_lyapunov
        solve_discrete_are solve_discrete_lyapunov solve_sylvester solve_toeplitz solve_triangular
        solveh_banded sqrtm svd svdvals toeplitz""",
    "scipy.ndimage": """binary_dilation binary_erosion convolve convolve1d correlate correlate1d
        gaussian_filter gaussian_filter1d label laplace map_coordinates maximum_filter median_filter
        minimum_filter rotate shift sobel uniform_filter uniform_filter1d zoom""",
    "scipy.optimize": "linear_sum_assignment nnls",
    "scipy.signal": f"""argrelextrema argrelmax argrelmin bessel bilinear butter cheby1 cheby2 chirp
        cont2discrete convolve convolve2d correlate correlate2d decimate detrend ellip fftconvolve
        filtfilt find_peaks firwin freqs freqz get_window hilbert iirfilter iirnotch lfilter
        lfilter_zi medfilt oaconvolve periodogram resample savgol_coeffs savgol_filter sawtooth
        sosfilt sosfilt_zi sosfiltfilt square ss2tf tf2ss unit_impulse welch zpk2tf
        {_methods("windows", "bartlett blackman boxcar gaussian hamming hann kaiser tukey")}""",
    "scipy.sparse": f"""{_SPARSE_CLASSES} block_array block_diag bmat diags diags_array eye
        eye_array find hstack identity issparse kron kronsum spdiags tril triu vstack
        {_methods(_SPARSE_CLASSES, _SPARSE_METHODS)}""",
    "scipy.sparse.linalg": "norm spsolve",
    "scipy.spatial.distance": """cdist chebyshev cityblock cosine euclidean mahalanobis minkowski
        pdist sqeuclidean squareform""",
    "scipy.special": """bernoulli chebyt chebyu comb factorial factorial2 genlaguerre h1vp h2vp
        hermite hermitenorm ivp jacobi jn_zeros jnp_zeros jvp kvp laguerre lambertw legendre
        log_softmax logsumexp multigammaln perm polygamma roots_chebyt roots_genlaguerre
        roots_hermite roots_hermitenorm roots_jacobi roots_laguerre roots_legendre sinc softmax
        softplus spherical_in spherical_jn spherical_kn spherical_yn yvp zeta""",
    "scipy.stats": f"""entropy gmean hmean iqr kurtosis median_abs_deviation rankdata sem skew
        zscore rv_continuous.__call__ rv_discrete.__call__ multivariate_normal.__class__.__call__
        {_methods("rv_continuous rv_discrete multivariate_normal.__class__", _DISTRIBUTION_METHODS)}
        {_methods(DATA_CLASSES["scipy.stats"], _DISTRIBUTION_METHODS)}""",
}

# These return something new each time, but neither write nor keep their arguments.
_DRAWS = """beta binomial bytes chisquare choice dirichlet exponential f gamma geometric gumbel
    hypergeometric integers laplace logistic lognormal logseries multinomial multivariate_normal
    negative_binomial noncentral_chisquare noncentral_f normal pareto permutation poisson power rand
    randint randn random random_sample rayleigh standard_cauchy standard_exponential standard_gamma
    standard_normal standard_t triangular uniform vonmises wald weibull zipf
    betavariate choices expovariate gammavariate gauss getrandbits lognormvariate normalvariate
    paretovariate randrange sample vonmisesvariate weibullvariate"""
DRAWING_METHODS = frozenset(_DRAWS.split())
DRAWING_FUNCTIONS = {
    "numpy.random": "Generator MT19937 PCG64 RandomState default_rng ranf sample seed",
    "time": "monotonic monotonic_ns perf_counter perf_counter_ns process_time sleep time time_ns",
}


@functools.cache
def _resolved(module: str, names: str) -> dict[int, object]:
    found = {}
    for name in names.split():
        with contextlib.suppress(AttributeError):  # not in this version, or not of this class
            member = operator.attrgetter(name)(sys.modules[module])
            found[id(member)] = member
    return found


def is_listed(value: object, table: dict[str, str], package: str) -> bool:
    """`package` is the top-level one that `value` comes from."""
    modules = (m for m in table if m.partition(".")[0] == package.lstrip("_") and m in sys.modules)
    return any(id(value) in _resolved(module, table[module]) for module in modules)
