"""The parts that find a pattern and its entries when the graph is deep."""

import numpy as np
import pytest
from scipy import sparse

from adtransform import hessian, jacobian
from adtransform.runtime.sparse import elimination
from adtransform.runtime.sparse.colouring import coloured
from adtransform.runtime.sparse.graphs import Graph
from adtransform.runtime.sparse.layouts import as_pattern


def as_it_is(function):
    return function


def arrow(n):
    matrix = np.eye(n)
    matrix[-1], matrix[:, -1] = 1, 1
    return matrix


def recovered(matrix, mode, is_symmetric):
    pattern = as_pattern(matrix)
    data, batches = np.full(pattern.nnz, np.nan), coloured(pattern, mode, is_symmetric, as_it_is)
    for batch in batches:
        side = matrix if batch.is_forward else matrix.T
        data[batch.entries] = (side @ batch.seeds(side.shape[1])).ravel()[batch.places]
    found = sparse.csc_array((data, pattern.indices, pattern.indptr), matrix.shape)
    np.testing.assert_array_equal(found.toarray(), matrix)
    return sum(batch.width for batch in batches)


@pytest.mark.parametrize("seed", range(20))
def test_colours_give_every_entry(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.random((50, 50)) * (rng.random((50, 50)) < rng.choice([0.02, 0.1, 0.9]))
    matrix[rng.integers(50, size=seed % 3)] = 1.5
    matrix[:, rng.integers(50, size=seed % 4)] = 2.5
    recovered(matrix[:37], ["auto", "forward", "reverse"][seed % 3], False)
    recovered(matrix, "auto", False)
    recovered(matrix + matrix.T, "forward", True)


def test_a_dense_row_and_a_dense_column_cost_few_colours():
    assert recovered(arrow(200), "auto", False) == 3
    assert recovered(arrow(200), "forward", True) == 2
    assert recovered(np.ones((2, 200)), "auto", False) == 2


@pytest.mark.parametrize("seed", range(10))
def test_reachability_is_that_of_the_graph(seed):
    rng, inputs, nodes = np.random.default_rng(seed), 30, 400
    targets = rng.integers(inputs + 1, nodes, 600)
    edges = np.zeros((4, 600), np.int64)
    edges[0], edges[1] = targets, np.maximum(targets - rng.integers(1, 60, 600), 0)
    results, reach = rng.integers(nodes, size=25), np.eye(nodes, inputs, k=-1, dtype=bool)
    for target, source in sorted(zip(*edges[:2])):
        reach[target] |= reach[source]
    pattern = Graph(edges, nodes, inputs, results, [1.0]).pattern(10**6, as_it_is)
    np.testing.assert_array_equal(pattern.toarray(), reach[results])


def filtered(x):
    a, b = 0.0, 1.0
    for value in x:
        a, b = np.sin(a * value) + 0.5 * b, np.cos(b) - a * value
    return np.array([a, b])


def bordered(x):
    return np.append(x[:-1] ** 2 * x[-1], np.sum(np.sin(x)))


@pytest.mark.parametrize(
    ("transform", "f", "colours"),
    [
        (jacobian, filtered, "2 in reverse mode"),
        (jacobian, bordered, "2 in forward mode and 1 in reverse mode"),
        (hessian, lambda x: np.sum(bordered(x)[:-1] ** 2), "2 in forward mode, using symmetry"),
    ],
)
def test_derivatives_by_colours(transform, f, colours, monkeypatch):
    monkeypatch.setattr(elimination, "_MOST_EDGES", 0)
    x, slopes = np.cos(np.arange(300.0)), transform(f, sparse=True, backend="numpy")
    np.testing.assert_allclose(slopes(x).toarray(), transform(f, backend="numpy")(x), atol=1e-13)
    assert f"Colours: {colours}." in slopes.explain()
    assert "read from products" in slopes.explain()
