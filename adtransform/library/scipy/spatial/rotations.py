"""SciPy's rotations, as unit quaternions with the scalar part last.

A rotation that varies is an instance of the class here. A real one lends its quaternions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy
from scipy.spatial.transform import Rotation

from adtransform.primitives.base import Num, Rule, constant, standby

_VERSION = tuple(int(part) for part in scipy.__version__.split(".")[:2])
_ORTHOGONALIZES = _VERSION >= (1, 15)
_HAS_ANY_SHAPE = _VERSION >= (1, 17)  # and is written in Python
_TILTED = Rotation.from_rotvec([0.3, -0.2, 0.5])


def _reals(given: Num, *core: int) -> Num:
    """An argument whose last axes must have these lengths."""
    if np.iscomplexobj(given):
        raise NotImplementedError("a rotation takes real numbers")
    array = np.asarray(given, np.float64)
    if array.ndim < len(core) or array.shape[array.ndim - len(core) :] != core:
        raise ValueError(f"expected an array whose shape ends in {core}")
    if array.ndim > len(core) + 1 and not _HAS_ANY_SHAPE:
        raise ValueError("expected one item, or a sequence of them")
    return array


def _quaternions(rotation: Any) -> Num:
    if hasattr(rotation, "quaternions"):
        return rotation.quaternions
    if _HAS_ANY_SHAPE:  # its methods would be calls to Python, which may do anything
        return rotation._quat[0] if rotation._single else rotation._quat
    return rotation.as_quat()


def _square(v: Num) -> Num:
    return np.sum(v * v, axis=-1, keepdims=True)


def _joined(vector: Num, scalar: Num) -> Num:
    return np.concatenate([vector, scalar], axis=-1)


def _unit(q: Num) -> Num:
    square = _square(q)
    if not np.all(square > 0):
        raise ValueError("Found zero norm quaternions in `quat`.")
    return q / np.sqrt(square)


def _product(p: Num, q: Num) -> Num:
    (u, a), (v, b) = (p[..., :3], p[..., 3:]), (q[..., :3], q[..., 3:])
    return _joined(a * v + b * u + np.cross(u, v), a * b - np.sum(u * v, axis=-1, keepdims=True))


def _series(x: Num, *coefficients: float) -> Num:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _exponential(v: Num) -> Num:
    # Near zero, series in the squared angle have the derivatives that its root lacks.
    square = _square(v)
    is_small = square < 1e-2
    angle = np.sqrt(np.where(is_small, 1.0, square))
    sine = _series(square, 1 / 2, -1 / 48, 1 / 3840, -1 / 645120, 1 / 185794560)
    cosine = _series(square, 1.0, -1 / 8, 1 / 384, -1 / 46080, 1 / 10321920)
    return _joined(
        v * np.where(is_small, sine, np.sin(angle / 2) / angle),
        np.where(is_small, cosine, np.cos(angle / 2)),
    )


def _canonical(q: Num) -> Num:
    """Of q and -q, that whose first entry other than 0 is positive, in the order w, x, y, z."""
    leading = q[..., 2:3]
    for k in (1, 0, 3):
        leading = np.where(q[..., k : k + 1] != 0, q[..., k : k + 1], leading)
    return np.where(leading < 0, -q, q)


def _logarithm(q: Num) -> Num:
    q = _canonical(q)
    v, w, square = q[..., :3], q[..., 3:], _square(q[..., :3])
    is_small = square < 1e-3
    length = np.sqrt(np.where(is_small, 1.0, square))
    arcsine = _series(square, 1.0, 1 / 6, 3 / 40, 5 / 112, 35 / 1152, 63 / 2816)
    return 2 * v * np.where(is_small, arcsine, np.arctan2(length, w) / length)


def _matrices(q: Num) -> Num:
    x, y, z, w = q[..., 0], q[..., 1], q[..., 2], q[..., 3]
    entries = [
        *(x * x - y * y - z * z + w * w, 2 * (x * y - z * w), 2 * (x * z + y * w)),
        *(2 * (x * y + z * w), y * y - x * x - z * z + w * w, 2 * (y * z - x * w)),
        *(2 * (x * z - y * w), 2 * (y * z + x * w), z * z - x * x - y * y + w * w),
    ]
    return np.stack(entries, axis=-1).reshape((*q.shape[:-1], 3, 3))


def _nearest_orthogonal(m: Num) -> Num:
    """By Newton's iteration, which is smooth where singular values are equal, as an SVD is not."""
    settled = 0
    for _ in range(100):
        cofactors = np.cross(np.roll(m, -1, axis=-2), np.roll(m, -2, axis=-2))
        determinant = np.sum(m[..., :1, :] * cofactors[..., :1, :], axis=-1, keepdims=True)
        if not np.all(determinant > 0):
            raise ValueError("Non-positive determinant in rotation matrix")
        scale = np.cbrt(determinant)
        previous, m = m, (m / scale + cofactors / (scale * scale)) / 2
        # Once the value has converged, each step doubles the orders of derivative that have.
        settled += int(np.all(np.abs(m - previous) < 1e-9))
        if settled == 3:
            break
    return m


def _axes(seq: str) -> tuple[int, ...]:
    """Those of Euler angles. Capitals, which mean intrinsic ones, stand for the same axes."""
    letters = tuple(constant(seq))
    if not (all([c in "xyz" for c in letters]) or all([c in "XYZ" for c in letters])):
        raise ValueError("Expected axes from 'xyz' or from 'XYZ'")
    if not 1 <= len(letters) <= 3 or any([a == b for a, b in pairwise(letters)]):
        raise ValueError("Expected up to 3 axes, of which consecutive ones differ")
    return tuple(["xyz".index(c.lower()) for c in letters])


def _euler_angles(q: Num, axes: tuple[int, ...]) -> Num:
    """Extrinsic ones, by the method of Bernardes and Viollet."""
    i, j, last = axes
    k = 3 - i - j
    sign = (i - j) * (j - k) * (k - i) // 2
    a, b, c, d = q[..., 3], q[..., i], q[..., j], q[..., k] * sign
    if last != i:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = 2 * np.arctan2(np.hypot(c, d), np.hypot(a, b))
    if np.any((middle <= 1e-7) | (middle >= np.pi - 1e-7)):
        raise NotImplementedError("Euler angles have no derivative in gimbal lock")
    mean, half_gap = np.arctan2(b, a), np.arctan2(d, c)
    if last == i:
        angles = np.stack([mean - half_gap, middle, mean + half_gap], axis=-1)
    else:
        angles = np.stack([mean - half_gap, middle - np.pi / 2, sign * (mean + half_gap)], axis=-1)
    return angles + 2 * np.pi * (1.0 * (angles < -np.pi) - (angles > np.pi))


def _apply(self: Any, vectors: Num, inverse: bool = False) -> Num:
    matrices, vectors = _matrices(_quaternions(self)), _reals(vectors, 3)
    matrices = matrices if inverse else np.swapaxes(matrices, -1, -2)
    if matrices.ndim == 2:
        return vectors @ matrices
    return np.sum(vectors[..., None] * matrices, axis=-2)


def _compose(self: Any, other: Any) -> Any:
    if not isinstance(self, Rotation) or not isinstance(other, Rotation):
        raise NotImplementedError("a rotation can only be multiplied by another")
    return _Rotation(_unit(_product(_quaternions(self), _quaternions(other))))


def _power(self: Any, n: Num) -> Any:
    if np.ndim(n) != 0:
        raise NotImplementedError("the power must be a number")
    q = _quaternions(self)
    powered = _exponential(n * _logarithm(q))
    # For these two powers SciPy keeps the sign of the quaternion.
    return _Rotation(np.where((abs(n) == 1) & (q[..., 3:] < 0), -powered, powered))


class _Rotation:
    stands_for = Rotation
    made_from = ("quaternions", "normalize")
    apply, __mul__, __pow__ = _apply, _compose, _power

    def __init__(self, quaternions: Num) -> None:
        self.quaternions, self.normalize = quaternions, False

    @property
    def single(self) -> bool:
        return bool(self.quaternions.ndim == 1)

    def __rmul__(self, other: Any) -> Any:
        return _compose(other, self)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self.single:
            raise TypeError("Single rotation has no len().")
        return len(self.quaternions)

    def __getitem__(self, index: Any) -> _Rotation:
        if self.single:
            raise TypeError("Single rotation is not subscriptable.")
        if isinstance(index, tuple):
            raise NotImplementedError("index a rotation along one axis")
        return _Rotation(self.quaternions[index].copy())

    def __iter__(self) -> Iterator[_Rotation]:
        for k in range(len(self)):
            yield self[k]

    def as_quat(self, canonical: bool = False, *, scalar_first: bool = False) -> Num:
        q = _canonical(self.quaternions) if canonical else self.quaternions.copy()
        return np.roll(q, 1, axis=-1) if scalar_first else q

    def as_matrix(self) -> Num:
        return _matrices(self.quaternions)

    def as_rotvec(self, degrees: bool = False) -> Num:
        vectors = _logarithm(self.quaternions)
        return np.rad2deg(vectors) if degrees else vectors

    def as_mrp(self) -> Num:
        q = np.where(self.quaternions[..., 3:] < 0, -self.quaternions, self.quaternions)
        return q[..., :3] / (1 + q[..., 3:])

    def as_euler(self, seq: str, degrees: bool = False, *, suppress_warnings: bool = False) -> Num:
        axes, step = _axes(seq), 1 if seq.islower() else -1
        if len(axes) != 3:
            raise ValueError("Expected 3 axes")
        angles = _euler_angles(self.quaternions, axes[::step])[..., ::step]
        return np.rad2deg(angles) if degrees else angles

    def inv(self) -> _Rotation:
        return _Rotation(_joined(-self.quaternions[..., :3], self.quaternions[..., 3:]))

    def magnitude(self) -> Num:
        return np.linalg.norm(_logarithm(self.quaternions), axis=-1)

    def mean(self, weights: Num = None) -> _Rotation:
        q = np.atleast_2d(self.quaternions)
        weights = np.ones(len(q)) if weights is None else np.asarray(weights, np.float64)
        if q.ndim > 2 or weights.shape != (len(q),) or len(q) == 0 or np.any(weights < 0):
            raise NotImplementedError(
                "give a sequence of rotations, each with a weight of 0 or more"
            )
        return _Rotation(np.linalg.eigh((weights * q.T) @ q)[1][:, -1])


def _constructor(name: str, sample: Rule) -> Callable[[Rule], Rule]:
    """Before SciPy 1.17 these were class methods, which are called through their functions."""

    def decorate(rule: Rule) -> Rule:
        function = getattr(Rotation, name)
        if not hasattr(function, "__func__"):
            return standby(function, samples=[sample])(rule)

        def of_class(cls: type, *args: Any, **options: Any) -> Any:
            return rule(*args, **options)

        of_class.__name__ = name
        return standby(function.__func__, samples=[sample])(of_class)

    return decorate


@_constructor("from_quat", lambda v: Rotation.from_quat(v[1:], scalar_first=True).as_mrp())
def _from_quat(quat: Num, *, scalar_first: bool = False) -> _Rotation:
    q = _unit(_reals(quat, 4))
    return _Rotation(np.roll(q, -1, axis=-1) if scalar_first else q)


@_constructor("from_rotvec", lambda u: Rotation.from_rotvec(u).as_quat())
def _from_rotvec(rotvec: Num, degrees: bool = False) -> _Rotation:
    vectors = _reals(rotvec, 3)
    return _Rotation(_exponential(np.deg2rad(vectors) if degrees else vectors))


@_constructor("from_mrp", lambda m: Rotation.from_mrp(m).inv().as_quat())
def _from_mrp(mrp: Num) -> _Rotation:
    p = _reals(mrp, 3)
    return _Rotation(_joined(2 * p, 1 - _square(p)) / (1 + _square(p)))


@_constructor("from_euler", lambda s: Rotation.from_euler("y", s).as_quat())
def _from_euler(seq: str, angles: Num, degrees: bool = False) -> _Rotation:
    axes, angles = _axes(seq), np.asarray(angles)
    if len(axes) == 1 and angles.ndim < (1 if _HAS_ANY_SHAPE else 2):
        angles = angles[..., None]
    angles = _reals(angles, len(axes))
    halves, q = (np.deg2rad(angles) if degrees else angles) / 2, None
    for k, axis in enumerate(axes):
        half = halves[..., k : k + 1]
        turn = _joined(np.sin(half) * np.eye(3)[axis], np.cos(half))
        q = turn if q is None else _product(turn, q) if seq.islower() else _product(q, turn)
    return _Rotation(q)


@_constructor("from_matrix", lambda a: Rotation.from_matrix(a).as_quat()[0])
def _from_matrix(matrix: Num, *, assume_valid: bool = False) -> _Rotation:
    m = _reals(matrix, 3, 3)
    m = _nearest_orthogonal(m) if _ORTHOGONALIZES and not assume_valid else m
    diagonal, mirrored = np.diagonal(m, axis1=-2, axis2=-1), np.swapaxes(m, -1, -2)
    trace = np.sum(diagonal, axis=-1, keepdims=True)
    # Each row of this table is a multiple of the quaternion. The largest is the most accurate.
    skew = (m - mirrored)[..., np.array([2, 0, 1]), np.array([1, 2, 0])]
    upper = _joined(m + mirrored + (1 - trace[..., None]) * np.eye(3), skew[..., None])
    table = np.concatenate([upper, _joined(skew, 1 + trace)[..., None, :]], axis=-2)
    row = np.argmax(_joined(diagonal, trace), axis=-1, keepdims=True)[..., None]
    return _Rotation(_unit(np.take_along_axis(table, row, axis=-2)[..., 0, :]))


@_constructor(
    "concatenate", lambda u: Rotation.concatenate([_TILTED, Rotation.from_mrp(u)]).as_quat()
)
def _concatenate(rotations: Any) -> _Rotation:
    if isinstance(rotations, Rotation):
        return _Rotation(_quaternions(rotations).copy())
    return _Rotation(np.concatenate([np.atleast_2d(_quaternions(each)) for each in rotations]))


standby(Rotation.apply, samples=[lambda m: _TILTED.apply(m, inverse=True)])(_apply)
standby(Rotation.__mul__, samples=[lambda u: (_TILTED * Rotation.from_mrp(u)).as_quat()])(_compose)
standby(Rotation.__pow__, samples=[lambda s: (_TILTED**s).as_quat()])(_power)
