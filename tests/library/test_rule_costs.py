"""Rules whose method changes with the size of their arguments, or was chosen for its cost."""

import tracemalloc

import numpy as np
import pytest
from differences import assert_close, differences
from scipy import integrate, linalg

import adtransform
from adtransform import gradient, jvp, value_and_gradient
from adtransform.library.numpy.linalg.triangular import solve_triangle

backends = pytest.mark.parametrize(
    "backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)]
)


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def positive(*shape):
    return random(*shape, shape[-1]) / shape[-1] + 4 * np.eye(shape[-1])


def computed(function, backend):
    """`function` as the rules compute it."""
    return adtransform.derivative(function, order=0, backend=backend)


def peak_bytes(derivative, *args):
    derivative(*args)
    tracemalloc.start()
    try:
        derivative(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def slope_along(function, x, direction, step=1e-5):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(
    ("a", "b"),
    [((5,), (5,)), ((75,), (75,)), ((75,), (75, 3)), ((75,), (2, 75, 130)), ((2, 40), (40, 130))],
)
def test_substitution_by_blocks(a, b, lower):
    a, b = (np.tril if lower else np.triu)(positive(*a)), random(*b)
    assert_close(solve_triangle(a, b, lower), np.linalg.solve(a, b), rtol=1e-12)


FACTORS = {
    "lower": lambda a: np.linalg.cholesky(a),
    "upper": lambda a: linalg.cholesky(a),
    "stack": lambda a: np.linalg.cholesky(np.stack([a, a.T])),
    "complex": lambda a: np.linalg.cholesky(a + 1j * np.tril(a * a, -1)).imag * 1e3,
    "solved": lambda a: np.linalg.solve(np.linalg.cholesky(a), a[0]),
    "positive": lambda a: linalg.solve(a, a[0] ** 2, assume_a="pos"),
    "qr": lambda a: np.linalg.qr(a).Q,
}


@backends
@pytest.mark.parametrize("name", FACTORS)
def test_factorisations_to_second_order_on_both_sides_of_the_block_size(name, backend):
    factorise = FACTORS[name]

    def loss(a):
        return np.sum(np.sin(factorise(a) + 0.5))

    first, pushed = gradient(loss, backend=backend), jvp(loss, backend=backend)
    forward = jvp(first, backend="numpy")
    reverse = gradient(lambda a, d: pushed(a, d)[1], backend="numpy")
    for order in (7, 75):
        a, d = positive(order), np.cos(random(order, order) * 9) / order
        slope = slope_along(loss, a, d)
        assert_close([np.sum(first(a) * d), pushed(a, d)[1]], [slope, slope])
        curvature = slope_along(first, a, d)
        assert_close(forward(a, d)[1], curvature)
        assert_close(reverse(a, d), curvature)


@pytest.mark.parametrize("name", ["lower", "upper", "qr"])
def test_a_factor_is_not_inverted(name):
    factorise = FACTORS[name]
    assert "inv" not in gradient(lambda a: np.sum(factorise(a) ** 3)).source(positive(3))


def test_a_positive_system_does_not_differentiate_its_factor():
    source = gradient(lambda a: np.sum(linalg.solve(a, a[0], assume_a="pos"))).source(positive(3))
    assert source.count("cholesky(") == 1
    assert "pullback" not in source


def test_the_curvature_of_a_determinant_takes_quadratic_memory():
    a = positive(100) / 4
    curvature = jvp(gradient(lambda a: np.linalg.det(a)), backend="numpy")
    assert peak_bytes(curvature, a, a) < 30 * a.nbytes


PRODUCTS = {
    "rows": (lambda a, b: a[:, :, None, :] @ b, (4, 3, 5), (5, 2)),
    "columns": (lambda a, b: a @ b[..., None], (2, 5), (4, 3, 5)),
    "stack on the left": (lambda a, b: a @ b, (4, 3, 5), (5, 2)),
    "narrow stack on the right": (lambda a, b: a @ b, (3, 5), (4, 5, 2)),
    "wide stack on the right": (lambda a, b: a @ b, (3, 2), (4, 2, 5)),
    "vector": (lambda a, b: a @ b, (2, 4, 3, 5), (5,)),
    "shared stack": (lambda a, b: a @ b, (4, 3, 2, 5), (3, 5, 2)),
    "crossed": (lambda a, b: a[:, None] @ b[None], (4, 2, 5), (3, 5, 2)),
    "crossed and wide": (lambda a, b: a[:, None] @ b, (4, 3, 2), (3, 2, 5)),
    "stretched": (lambda a, b: a @ b, (4, 1, 2, 5), (3, 5, 2)),
}


@backends
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_with_a_shared_operand(name, backend):
    multiply, *shapes = PRODUCTS[name]

    def loss(a, b):
        return np.sum(np.sin(multiply(a, b)))

    args, slopes = [random(*shape) for shape in shapes], gradient(loss, wrt=(0, 1), backend=backend)
    for wrt, found in enumerate(slopes(*args)):
        assert found.shape == shapes[wrt]
        assert_close(found, differences(loss, args, wrt))
    first = gradient(loss, backend="numpy")
    for mode in ("forward", "reverse"):
        second = adtransform.jacobian(first, wrt=1, mode=mode, backend="numpy")
        assert_close(second(*args), differences(first, args, 1))
    longer = int(len(shapes[1]) > len(shapes[0]))
    args[longer] = args[longer][:0]
    assert not any(found.any() for found in slopes(*args))


@pytest.mark.parametrize(
    "multiply", [lambda m, x: x[:, None, :] @ m, lambda m, x: m @ x[:, :, None]]
)
def test_a_shared_matrix_has_one_cotangent_not_one_for_each_row(multiply):
    slopes, x = gradient(lambda m, x: np.sum(multiply(m, x) ** 2), backend="numpy"), random(500, 64)
    assert peak_bytes(slopes, random(64, 64), x) < 8 * x.nbytes


@pytest.mark.parametrize("thin_first", [True, False])
def test_a_chain_of_products_starts_from_its_thin_end(thin_first):
    def loss(a, b, c):
        return np.sum(np.linalg.multi_dot([a, b, c]) ** 2)

    square, thin = random(200, 200), random(200, 2)
    args = (thin.T, square, square) if thin_first else (square, square, thin)
    slopes = gradient(loss, wrt=0 if thin_first else 2, backend="numpy")
    assert peak_bytes(slopes, *args) < square.nbytes / 2


def samples(length):
    """Distinct, tied, ordered and partly missing."""
    x = random(length)
    return [x, np.round(x), np.sort(x), np.sort(x)[::-1].copy(), np.where(x > 1, np.nan, x)]


@backends
def test_sorting_is_stable_at_every_length(backend):
    sort = computed(lambda x: (np.sort(x), np.argsort(x, kind="stable") * 1.0), backend)
    for x in (x for length in (0, 1, 2, 16, 17, 33, 100, 1000) for x in samples(length)):
        np.testing.assert_array_equal(sort(x), (np.sort(x), np.argsort(x, kind="stable")))


def test_ties_in_an_unstable_sort_do_not_send_the_call_to_python():
    times = np.round(3 * random(200))
    slopes = gradient(lambda x, times: x[np.argsort(times)] @ np.arange(len(x)), backend="numba")
    np.testing.assert_array_equal(slopes(random(200), times), np.argsort(np.argsort(times)))
    assert slopes._runners[0].seconds_in_python == 0


@backends
@pytest.mark.parametrize("columns", [(), (3,)])
def test_a_median_is_selected_as_a_stable_sort_would(columns, backend):
    slopes = value_and_gradient(lambda x: np.sum(np.nanmedian(x, axis=0)), backend=backend)
    for x in (x for length in (30, 999, 3000) for x in samples(length)):
        x = x.reshape(-1, *columns)
        order, count = np.argsort(x, 0, kind="stable"), np.sum(x == x, 0, keepdims=True)
        ranks = np.argsort(order, 0)
        value, found = slopes(x)
        assert_close(value, np.sum(np.nanmedian(x, axis=0)), rtol=1e-14)
        wanted = 0.5 * (ranks == (count - 1) // 2) + 0.5 * (ranks == count // 2)
        np.testing.assert_array_equal(found, wanted)


def test_a_solver_takes_a_median_for_a_kink():
    def area(p):
        return integrate.quad(lambda t: np.median(np.array([t, p, 9.0])), 0, 1)[0]

    assert_close(gradient(area, backend="numpy")(0.4), 0.4)


def test_quantiles_do_not_sort(monkeypatch):
    slopes, x = gradient(lambda x: np.sum(np.percentile(x, [5, 95])), backend="numpy"), random(999)
    wanted = slopes(x)
    for name in ("sort", "argsort"):
        monkeypatch.delattr(np, name)
    np.testing.assert_array_equal(slopes(x), wanted)


@backends
@pytest.mark.parametrize("side", ["left", "right"])
def test_searches_at_every_length(side, backend):
    def search(v, a):
        return np.searchsorted(a, v, side) + np.searchsorted(a, v[0, 0], side) / 1000

    compiled = computed(search, backend)
    v = np.concatenate([*samples(100), [np.inf, -np.inf]]).reshape(2, -1)
    for a in (np.sort(a) for length in (0, 1, 2, 3, 7, 8, 9, 100) for a in samples(length)):
        np.testing.assert_array_equal(compiled(v, a), search(v, a))


@backends
def test_the_first_extreme_or_nan_is_found(backend):
    def find(x):
        return np.array([np.argmax(x), np.argmin(x)], float)

    compiled = computed(find, backend)
    for x in (*samples(50), np.array([np.nan, 1, np.nan]), np.full(3, -np.inf)):
        np.testing.assert_array_equal(compiled(x), find(x))


@backends
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_equal_bins_take_the_values_at_their_edges_as_numpy_does(dtype, backend):
    def totals(weights, x):
        return np.histogram(x, 37, (-0.3, 1.1), weights=weights)[0]

    edges = np.linspace(-0.3, 1.1, 38, dtype=dtype)
    inner = [edges, np.nextafter(edges, 9), np.nextafter(edges, -9)]
    x = np.concatenate([*inner, [np.nan, np.inf, -np.inf, 1e30, -1e30]]).astype(dtype)
    weights = np.where(np.isfinite(x), np.arange(len(x)), np.nan)
    np.testing.assert_array_equal(computed(totals, backend)(weights, x), totals(weights, x))
    slopes = gradient(lambda w, x: np.sum(totals(w, x)), backend=backend)
    np.testing.assert_array_equal(slopes(weights, x), (x >= edges[0]) & (x <= edges[-1]))
    assert "np.searchsorted" not in slopes.source(weights, x)


@backends
@pytest.mark.parametrize("increasing", [True, False])
def test_a_vandermonde_matrix_of_any_size(increasing, backend):
    def powers(x, count):
        return np.vander(x, count, increasing)

    pushed, x = jvp(powers, backend=backend), np.append(random(18), 0.0)
    for count in (0, 1, 2, 5):
        value, change = pushed(x, np.ones(19), count)
        np.testing.assert_array_equal(value, powers(x, count))
        assert_close(change, slope_along(lambda x, n=count: powers(x, n), x, 1.0))


@backends
def test_sums_over_segments_need_no_loop_in_python(backend):
    def loss(x, starts):
        return np.sum(np.sin(np.add.reduceat(x, starts, axis=1)))

    slopes, x = gradient(loss, backend=backend), random(2, 7)
    for starts in ([0, 2, 6], [3], [4, 1, 1, 5, 0], []):
        args = x, np.array(starts, int)
        assert_close(slopes(*args), differences(loss, args))
    assert "for " not in slopes.source(*args)
    for outside in (-1, 7):
        with pytest.raises(IndexError):
            slopes(x, np.array([outside]))


def test_padding_scatters_only_its_margins():
    source = gradient(lambda x: np.sum(np.pad(x, 2, "reflect") ** 2)).source(random(9))
    assert "np.concatenate" in source


def test_inserting_sorts_only_the_places(monkeypatch):
    slopes = gradient(lambda x: np.sum(np.insert(x, [7, 2], 1.0) ** 2), backend="numpy")
    slopes(x := random(50))
    lengths, argsort = [], np.argsort
    monkeypatch.setattr(np, "argsort", lambda a, **k: lengths.append(len(a)) or argsort(a, **k))
    assert_close(slopes(x), 2 * x)
    assert max(lengths, default=0) <= 2
