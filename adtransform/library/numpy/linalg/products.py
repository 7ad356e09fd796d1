"""Products of vectors, matrices and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.library.numpy.creation import into
from adtransform.library.numpy.shapes import axis_number
from adtransform.primitives.base import Num, composite, constant, is_constant


def conjugate(a: Num) -> Num:
    """In a rule: the complex conjugate, which for real values leaves no trace in the output."""
    return np.conj(a) if np.iscomplexobj(a) else a


def real_part(a: Num) -> Num:
    return np.real(a) if np.iscomplexobj(a) else a


def arranged(a: Num, *groups: tuple[int, ...]) -> Num:
    """In a rule: `a` with an axis for each group of its axes. An empty group has length 1."""
    order = tuple([axis for group in groups for axis in group])
    moved = a if order == tuple(range(a.ndim)) else np.transpose(a, order)
    if all([len(group) == 1 for group in groups]):
        return moved
    lengths = []
    for group in groups:
        length = a.shape[group[0]] if group else 1
        for axis in group[1:]:
            length *= a.shape[axis]
        lengths.append(length)
    return np.reshape(moved, tuple(lengths))


def _other_axes(a: Num, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple([axis for axis in tuple(range(a.ndim)) if axis not in axes])


@composite(np.matmul, np.linalg.matmul, samples=[lambda t, m: np.matmul(t, m)])
def _matmul(a: Num, b: Num, /, out: Num = None) -> Num:
    return into(out, np.asarray(a) @ np.asarray(b))


@composite(
    np.dot,
    method="dot",
    samples=[
        lambda s, u: np.dot(s, u),
        lambda m, u: m.dot(u),
        lambda m, t: np.dot(m, t),
        lambda t, m: np.dot(t, m) * np.dot(t, m[:, 0])[..., None],
    ],
)
def _dot(a: Num, b: Num, out: Num = None) -> Num:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        product = np.asarray(a) * np.asarray(b)
    elif np.ndim(a) <= 2 and np.ndim(b) <= 2:
        product = np.matmul(a, b)
    else:
        product = np.tensordot(a, b, (-1, -min(np.ndim(b), 2)))
    if out is not None and (out.dtype != product.dtype or min(np.ndim(a), np.ndim(b)) == 0):
        raise NotImplementedError("out must have the dtype of the product of two arrays")
    return into(out, product)


@composite(
    np.vdot, samples=[lambda m, t: np.vdot(m, t[0]), lambda v, p: np.vdot(v + 1j * p, p).imag]
)
def _vdot(a: Num, b: Num) -> Num:
    return conjugate(_flattened(a)) @ _flattened(b)


def _flattened(a: Num) -> Num:
    return np.asarray(a) if np.ndim(a) == 1 else np.ravel(a)


@composite(
    np.vecdot,
    np.linalg.vecdot,
    samples=[lambda m, u: np.vecdot(m, u), lambda u: np.linalg.vecdot(u, u**2)],
)
def _vecdot(a: Num, b: Num, /, *, axis: int = -1) -> Num:
    a, b = np.asarray(a), np.asarray(b)
    if np.result_type(a, b).kind not in "fc":
        raise NotImplementedError("vecdot is only supported on floating-point arrays")
    if a.ndim == 1 == b.ndim and axis in (0, -1):
        return conjugate(a) @ b
    if a.shape[axis_number(axis, a.ndim)] != b.shape[axis_number(axis, b.ndim)]:
        raise ValueError("vecdot: the vectors have different lengths")
    return np.sum(conjugate(_axis_last(a, axis)) * _axis_last(b, axis), axis=-1)


def _axis_last(a: Num, axis: int) -> Num:
    axis = axis_number(axis, a.ndim)
    return a if axis == a.ndim - 1 else np.transpose(a, (*_other_axes(a, (axis,)), axis))


if hasattr(np, "matvec"):  # NumPy 2.2

    @composite(
        np.matvec, samples=[lambda t, m: np.matvec(t, m[:, :2]), lambda m, t: np.matvec(m.T, t)]
    )
    def _matvec(a: Num, x: Num, /) -> Num:
        a, x = np.asarray(a), np.asarray(x)
        if a.ndim < 2:
            raise ValueError("matvec: the first operand must be a matrix")
        if x.ndim > 1 and a.ndim == 2:
            return np.dot(x, a.T)
        return a @ x if x.ndim == 1 else (a @ x[..., None])[..., 0]

    @composite(np.vecmat, samples=[lambda m, t: np.vecmat(m, t)])
    def _vecmat(x: Num, a: Num, /) -> Num:
        return np.matvec(np.asarray(a).mT, conjugate(np.asarray(x)))


@composite(
    np.inner,
    samples=[lambda v, p: np.inner(v, p), lambda m, a: np.inner(m, a), lambda s, u: np.inner(s, u)],
)
def _inner(a: Num, b: Num, /) -> Num:
    if np.ndim(a) == 0 or np.ndim(b) <= 1:
        return np.dot(a, b)
    return np.tensordot(a, b, (-1, -1))


@composite(np.outer, samples=[lambda u, m: np.outer(u, m)])
def _outer(a: Num, b: Num, out: Num = None) -> Num:
    return into(out, _flattened(a)[:, None] * _flattened(b))


@composite(np.linalg.outer, samples=[lambda u, v: np.linalg.outer(u, v)])
def _outer_of_vectors(a: Num, b: Num, /) -> Num:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return np.outer(a, b)


@composite(
    np.tensordot,
    np.linalg.tensordot,
    samples=[
        lambda t, m: np.tensordot(t, m.T),
        lambda t, m: np.tensordot(t, m, axes=([1, 0], [1, 0])),
        lambda t, u: np.tensordot(u, t, (0, 1)),
        lambda m, u: np.tensordot(m, u, 0),
        lambda m: np.tensordot(m, m),
    ],
)
def _tensordot(a: Num, b: Num, axes: Any = 2) -> Num:
    a, b, axes = np.asarray(a), np.asarray(b), constant(axes)
    if not isinstance(axes, tuple):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    left, right = _summed_axes(a, axes[0]), _summed_axes(b, axes[1])
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return np.asarray(contracted(a, b, (), (), left, right))


def _summed_axes(a: Num, axes: Any) -> tuple[int, ...]:
    listed = axes if isinstance(axes, tuple) else (axes,)
    return tuple([axis_number(axis, a.ndim) for axis in listed])


def contracted(
    a: Num,
    b: Num,
    a_batch: tuple[int, ...],
    b_batch: tuple[int, ...],
    a_summed: tuple[int, ...],
    b_summed: tuple[int, ...],
) -> Num:
    """In a rule: one matrix product, whose axes are the batch, the rest of a and the rest of b."""
    if len(a_summed) > 1:  # merging the axes would hide a mismatch
        for left, right in zip(a_summed, b_summed):
            if a.shape[left] != b.shape[right]:
                raise ValueError("shape-mismatch for sum")
    a_free, b_free = _other_axes(a, a_batch + a_summed), _other_axes(b, b_batch + b_summed)
    rows = (a_free,) if a_free or a_batch else ()
    columns = (b_free,) if b_free or b_batch else ()
    stacked_a = arranged(a, *[(axis,) for axis in a_batch], *rows, a_summed)
    stacked_b = arranged(b, *[(axis,) for axis in b_batch], b_summed, *columns)
    product = stacked_a @ stacked_b
    if all([len(group) == 1 for group in rows + columns]):
        return product
    free = [a.shape[axis] for axis in a_free] + [b.shape[axis] for axis in b_free]
    return np.reshape(product, (*product.shape[: len(a_batch)], *free))


@composite(
    np.kron,
    samples=[lambda m, a: np.kron(m, a), lambda u, m: np.kron(u, m), lambda s, u: np.kron(s, u)],
)
def _kron(a: Num, b: Num) -> Num:
    rank = max(np.ndim(a), np.ndim(b))
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.asarray(a) * np.asarray(b)
    a, b = np.array(a, copy=None, ndmin=rank), np.array(b, copy=None, ndmin=rank)
    blocks = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return np.reshape(blocks, tuple([m * n for m, n in zip(a.shape, b.shape)]))


@composite(
    np.cross,
    samples=[
        lambda u, v: np.cross(u, v[:3]),
        lambda m, u: np.cross(m, u),
        lambda t: np.cross(t, t[::-1] ** 2, axis=1),
        lambda t, u: np.cross(t, u, axisa=1, axisc=0),
    ],
)
def _cross(
    a: Num, b: Num, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Num:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = _axis_last(np.asarray(a), axisa), _axis_last(np.asarray(b), axisb)
    if _is_planar(a) and _is_planar(b):
        return _component(a, 0) * _component(b, 1) - _component(a, 1) * _component(b, 0)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        if a.shape[-1] not in (2, 3) or b.shape[-1] not in (2, 3):
            raise ValueError("incompatible dimensions for cross product")
        raise NotImplementedError("np.cross of 2-vectors is deprecated; write out x0*y1 - x1*y0")
    ax, ay, az = _component(a, 0), _component(a, 1), _component(a, 2)
    bx, by, bz = _component(b, 0), _component(b, 1), _component(b, 2)
    components = [ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx]
    return np.array(components) if a.ndim == 1 == b.ndim else np.stack(components, axis=axisc)


def _is_planar(a: Num) -> bool:
    return is_constant(a.shape[-1]) and bool(a.shape[-1] == 2)


def _component(a: Num, k: int) -> Num:
    return a[k] if a.ndim == 1 else a[..., k]


@composite(np.linalg.cross, samples=[lambda m, u: np.linalg.cross(m, u)])
def _cross_in_space(a: Num, b: Num, /, *, axis: int = -1) -> Num:
    if np.shape(a)[axis] != 3 or np.shape(b)[axis] != 3:
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return np.cross(a, b, axis=axis)


@composite(
    np.linalg.multi_dot,
    samples=[
        lambda m, a, u: np.linalg.multi_dot([m, a, a, u]),
        lambda m, a: np.linalg.multi_dot((m, a, m.T)),
        lambda m, a: np.linalg.multi_dot((a, a, m.T)),
    ],
)
def _multi_dot(arrays: Any) -> Num:
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1])
    if (
        any([np.ndim(a) != 2 for a in arrays[1:-1]])
        or max(np.ndim(arrays[0]), np.ndim(arrays[-1])) > 2
    ):
        raise np.linalg.LinAlgError("Array must be two-dimensional")
    # Starting from a vector keeps every step a matrix-vector product.
    if np.ndim(arrays[0]) == 1 or np.ndim(arrays[-1]) == 1:
        return _chained(arrays, np.ndim(arrays[-1]) == 1)
    sizes = [np.size(a) for a in arrays]
    if np.shape(arrays[-1])[1] * sum(sizes[:-1]) < len(arrays[0]) * sum(sizes[1:]):
        return _chained(arrays, True)
    return _chained(arrays, False)


def _chained(arrays: Any, from_right: bool) -> Num:
    product = arrays[-1] if from_right else arrays[0]
    for a in arrays[-2::-1] if from_right else arrays[1:]:
        product = np.matmul(a, product) if from_right else np.matmul(product, a)
    return product
