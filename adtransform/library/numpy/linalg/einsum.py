"""np.einsum, as a sequence of matrix products and sums of elementwise products.

Each axis has a one-character label. The cached functions see only labels, so the front end runs
them at compile time.
"""

from __future__ import annotations

import functools
import itertools
import string
from typing import Any

import numpy as np

from adtransform.library.numpy.linalg.products import contracted
from adtransform.primitives.base import Num, composite, constant, is_constant

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_ELLIPSIS_LABELS = "".join(map(chr, range(0x100, 0x140)))


@functools.cache
def _from_sublists(inputs: tuple[Any, ...], output: Any) -> str:
    def term(labels: tuple[Any, ...]) -> str:
        if any(label is not ... and not 0 <= label < len(_LETTERS) for label in labels):
            raise ValueError("subscript is not within the valid range [0, 52)")
        return "".join("..." if label is ... else _LETTERS[label] for label in labels)

    return ",".join(map(term, inputs)) + ("" if output is None else f"->{term(output)}")


@functools.cache
def _parsed(subscripts: str, ranks: tuple[int, ...]) -> tuple[tuple[str, ...], str]:
    """The labels of each operand's axes, and of the result's."""
    np.einsum(subscripts, *(np.ones((1,) * rank) for rank in ranks))  # raises if it is malformed
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    if not arrow:
        output = "..." + "".join(label for label in _LETTERS if given.count(label) == 1)

    def expanded(term: str, count: int) -> str:
        return term.replace("...", _ELLIPSIS_LABELS[:count][::-1])

    return tuple(map(expanded, terms, hidden)), expanded(output, max(hidden))


@functools.cache
def _among(labels: str, others: str) -> str:
    return "".join(label for label in dict.fromkeys(labels) if label in others)


@functools.cache
def _without(labels: str, others: str) -> str:
    return "".join(label for label in labels if label not in others)


@functools.cache
def _axes(labels: str, wanted: str) -> tuple[int, ...]:
    return tuple(map(labels.index, wanted))


@functools.cache
def _repeat(labels: str) -> tuple[int, ...]:
    """Two axes with the same label, if there are any."""
    pairs = itertools.combinations(range(len(labels)), 2)
    return next(((i, j) for i, j in pairs if labels[i] == labels[j]), ())


@functools.cache
def _next_pair(terms: tuple[str, ...], output: str) -> tuple[int, int, str]:
    """The operands to combine next, and the labels to keep. Ranks stand in for unknown sizes."""

    def kept(i: int, j: int) -> str:
        rest = "".join(term for k, term in enumerate(terms) if k not in (i, j))
        return _among(output + rest, terms[i] + terms[j])

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        return len(kept(*pair)), len(set(terms[pair[0]] + terms[pair[1]]))

    i, j = min(itertools.combinations(range(len(terms)), 2), key=cost)
    return i, j, kept(i, j)


def _reduced(a: Num, labels: str, needed: str) -> tuple[Num, str]:
    """Take the diagonals of one operand, and sum over the labels that nothing else needs."""
    if _repeat(labels):
        i, j = _repeat(labels)
        if a.shape[i] != a.shape[j]:
            raise ValueError("dimensions in an operand for a collapsing index don't match")
        diagonal = np.diagonal(a, 0, i, j)
        return _reduced(
            diagonal, labels[:i] + labels[i + 1 : j] + labels[j + 1 :] + labels[i], needed
        )
    unused = _without(labels, needed)
    return np.sum(a, axis=_axes(labels, unused)) if unused else a, _among(labels, needed)


def _aligned(a: Num, labels: str, wanted: str) -> Num:
    """`a`, shaped to broadcast against an array whose axes are `wanted`."""
    present = _among(wanted, labels)
    moved = a if present == labels else np.transpose(a, _axes(labels, present))
    if wanted.endswith(present):
        return moved
    return moved[tuple([slice(None) if label in labels else None for label in wanted])]


def _has_unit_axis(a: Num, axes: tuple[int, ...]) -> bool:
    return any([is_constant(a.shape[axis]) and a.shape[axis] == 1 for axis in axes])


def _combined(a: Num, left: str, b: Num, right: str, kept: str) -> tuple[Num, str]:
    batch, summed = _among(kept, _among(left, right)), _without(left, kept)
    rows, columns = _without(left, right), _without(right, left)
    a_summed, b_summed = _axes(left, summed), _axes(right, summed)
    is_matrix_product = (rows and columns) if batch else (rows or columns or len(summed) == 1)
    if (
        not summed
        or not is_matrix_product
        or _has_unit_axis(a, a_summed)
        or _has_unit_axis(b, b_summed)
    ):
        both = (
            _among(left + right if len(left) >= len(right) else right + left, left + right)
            if summed
            else kept
        )
        return _reduced(_aligned(a, left, both) * _aligned(b, right, both), both, kept)
    if rows and columns and _among(kept, rows + columns)[-1] in rows:
        return _combined(b, right, a, left, kept)  # so that the result's last axis is contiguous
    product = contracted(a, b, _axes(left, batch), _axes(right, batch), a_summed, b_summed)
    return product, batch + rows + columns


def _evaluated(operands: tuple[Num, ...], terms: tuple[str, ...], output: str) -> Num:
    if len(operands) == 1:
        return _aligned(operands[0], terms[0], output)
    i, j, kept = _next_pair(terms, output)
    product, labels = _combined(operands[i], terms[i], operands[j], terms[j], kept)
    return _evaluated(
        (product, *operands[:i], *operands[i + 1 : j], *operands[j + 1 :]),
        (labels, *terms[:i], *terms[i + 1 : j], *terms[j + 1 :]),
        output,
    )


@composite(
    np.einsum,
    samples=[
        lambda m, a: np.einsum("ij,jk", m, a),
        lambda m, a: np.einsum("ij, jk -> ki", m, a, optimize=True),
        lambda a: np.einsum("ii", a),
        lambda t: np.einsum("iji->ji", t),
        lambda t: np.einsum("...ij->j...", t),
        lambda u, a: np.einsum("i,ij,j", u, a, u),
        lambda t, a: np.einsum("bik,ij,bjl->kl", t, a, t),
        lambda t: np.einsum("kij,nkj->nki", t, t.transpose(1, 0, 2) ** 2),
        lambda t, m: np.einsum("...ij,...i->...j", t, m),
        lambda t, m: np.einsum("ijk,il->jkl", t, m),
        lambda s, u, v: np.einsum(",i,j->ji", s, u, v),
        lambda m, u: np.einsum("ij,jk", m[:, 0, None], np.outer(u, u)),
        lambda m, u: np.einsum(m, [..., 1], u, [1], [...]),
    ],
)
def _einsum(*arguments: Any, optimize: Any = False, dtype: Any = None, out: Num = None) -> Num:
    if isinstance(arguments[0], str):
        subscripts, given = constant(arguments[0]), arguments[1:]
    else:
        last = constant(arguments[-1]) if len(arguments) % 2 else None
        subscripts, given = _from_sublists(constant(arguments[1::2]), last), arguments[:-1:2]
    common = np.result_type(*[np.asarray(a) for a in given])
    if dtype is not None and not np.can_cast(common, dtype):
        raise TypeError("einsum cannot safely cast its operands to the given dtype")
    dtype = common if dtype is None else np.dtype(dtype)
    if dtype.kind not in "fc" and dtype != np.int64:
        raise NotImplementedError(f"einsum is not supported on {dtype}")
    terms, output = _parsed(subscripts, tuple([np.ndim(a) for a in given]))
    reduced = [
        _reduced(np.asarray(a, dtype), terms[k], "".join(terms[:k] + terms[k + 1 :]) + output)
        for k, a in enumerate(given)
    ]
    result = _evaluated(
        tuple([a for a, _ in reduced]), tuple([labels for _, labels in reduced]), output
    )
    if out is None:
        return result
    if out.shape != np.shape(result) or not np.can_cast(dtype, out.dtype):
        raise NotImplementedError("out must have the shape and dtype of the result")
    out[...] = result
    return out
