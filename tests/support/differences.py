"""The independent reference that derivatives are compared with."""

import numpy as np


def flat(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return np.concatenate([np.zeros(0), *map(flat, tree)])
    return np.zeros(0) if tree is None else np.ravel(tree)


def copied(args):
    return [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]


def differences(function, args, wrt=0, step=1e-4):
    """Fourth-order central differences: a row for each output entry, a column for each input."""
    point = np.asarray(args[wrt], float)

    def at(position, offset):
        moved = point.copy()
        moved.flat[position] += offset
        given = copied(args)
        given[wrt] = moved if isinstance(args[wrt], np.ndarray) else float(moved)
        return flat(function(*given)) * 1.0

    columns = []
    for k, x in enumerate(point.flat):
        h = step * (max(abs(x), 0.1) if abs(x) > 1e-3 or x == 0 else abs(x))
        columns.append((8 * (at(k, h) - at(k, -h)) - (at(k, 2 * h) - at(k, -2 * h))) / (12 * h))
    return np.stack(columns, axis=1)


def assert_close(got, want, rtol=1e-6):
    got, want = flat(got), flat(want)
    assert got.shape == want.shape
    scale = np.max(np.abs(want[np.isfinite(want)]), initial=0.0)
    np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol * 0.1 * scale + 1e-9)
