"""Turn a shallow graph into the few sums of products that give its matrix's entries.

Eliminating a node joins each edge into it to each edge out of it. Once only edges from inputs to
outputs are left, they are the entries. The arithmetic is planned here, once, and `assembled` does
it on each call.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from adtransform.runtime.sparse.graphs import Graph

# Past these, sending colours through the function is faster.
_WORK_PER_EDGE = 4
_PATHS_PER_EDGE = 16
_MOST_EDGES = 30_000_000
_FEW_EDGES = 50_000  # so few that trying costs little
_MOST_ROUNDS = 60


def assembled(
    values: Any, filled: int, constants: Any, groups: Any, left: Any, right: Any, positions: Any
) -> Any:
    """The entries, from the first `filled` of `values`. The rest of it is room to work in."""
    values[0] = 1.0
    values[len(values) - len(constants) :] = constants
    at = 0
    for group in range(len(groups)):
        count, width = int(groups[group, 0]), int(groups[group, 1])
        terms = slice(at, at + count * width)
        if width == 1:
            sums = values[left[terms]] * values[right[terms]]
        else:
            a, b = left[terms].reshape(count, width), right[terms].reshape(count, width)
            sums = np.sum(values[a] * values[b], axis=1)
        values[filled : filled + count] = sums
        at, filled = at + count * width, filled + count
    return values[positions]


class Schedule:
    """`pattern`, and the arguments of `assembled` for its entries. None if that would not pay."""

    def __init__(self, graph: Graph, filled: int, is_symmetric: bool) -> None:
        self.graph, self.filled, self.size = graph, filled, filled
        self.pattern: Any = None
        self._groups: list[tuple[Any, Any]] = []  # slots, and the slots or scales that they meet
        if len(graph.targets) <= _MOST_EDGES and not np.isnan(graph.scales).any():
            edges = _without_chains(graph)
            is_worth_trying = len(edges[0]) <= _FEW_EDGES or _is_shallow(graph, *edges[:2])
            if is_worth_trying and (edges := self._eliminated(edges, is_symmetric)):
                self._finish(edges, is_symmetric)
        del self.graph, self._groups

    def _eliminated(self, edges: Any, is_symmetric: bool) -> Any:
        graph, finished = self.graph, []
        budget = _WORK_PER_EDGE * len(graph.targets) + 10_000
        noise = np.random.default_rng(0).random(graph.count)
        for _ in range(_MOST_ROUNDS):
            is_done = _is_entry(graph, edges[0], edges[1])
            finished.append(
                [part[is_done & _is_wanted(graph, edges, is_symmetric)] for part in edges]
            )
            if is_done.all():
                return [np.concatenate(parts) for parts in zip(*finished)]
            edges = self._merged(*[part[~is_done] for part in edges])
            targets, sources, slots, scales = edges
            entering = np.bincount(targets, minlength=graph.count)
            leaving = np.bincount(sources, minlength=graph.count)
            # Those that add fewest edges go first, and no two neighbours go together.
            cost = entering * leaving - entering - leaving + noise
            goes = entering * leaving > 0
            is_inner = goes[targets] & goes[sources]
            goes[np.where(cost[targets] > cost[sources], targets, sources)[is_inner]] = False
            outward = np.flatnonzero(goes[sources])
            counts = entering[sources[outward]]
            budget -= counts.sum()
            if budget < 0:
                return None
            inward = _ranges((np.cumsum(entering) - entering)[sources[outward]], counts)
            outward = np.repeat(outward, counts)
            is_wanted = _is_wanted(graph, (targets[outward], sources[inward]), is_symmetric)
            inward, outward = inward[is_wanted], outward[is_wanted]
            products = self._products(slots[inward], slots[outward])
            joined = targets[outward], sources[inward], products, scales[inward] * scales[outward]
            stays = ~(goes[targets] | goes[sources])
            edges = [np.concatenate([old[stays], new]) for old, new in zip(edges, joined)]
        return None

    def _new_slots(self, left: Any, right: Any) -> Any:
        """For the sum of products in each row."""
        self._groups += [(left, right)] * bool(len(left))
        self.size += len(left)
        return np.arange(self.size - len(left), self.size)

    def _products(self, a: Any, b: Any) -> Any:
        slots, needs_one, size = a + b, (a > 0) & (b > 0), self.size
        a, b = a[needs_one], b[needs_one]
        pairs, inverse = np.unique(np.maximum(a, b) * size + np.minimum(a, b), return_inverse=True)
        slots[needs_one] = self._new_slots(*np.divmod(pairs[:, None], size))[inverse]
        return slots

    def _merged(self, targets: Any, sources: Any, slots: Any, scales: Any) -> Any:
        """With parallel edges added up, in the order of their targets and then their sources."""
        count = self.graph.count
        pairs, inverse = np.unique(targets * count + sources, return_inverse=True)
        terms = sparse.csr_array((scales, (inverse, slots)), shape=(len(pairs), self.size))
        firsts, widths = terms.indptr[:-1], np.diff(terms.indptr)
        slots, scales = terms.indices[firsts].astype(np.int64), terms.data[firsts]
        sums = np.flatnonzero(widths > 1)
        sums = sums[np.argsort(widths[sums], kind="stable")]
        for rows in np.split(sums, np.flatnonzero(np.diff(widths[sums])) + 1) if len(sums) else ():
            each = firsts[rows, None] + np.arange(widths[rows[0]])
            slots[rows], scales[rows] = self._new_slots(terms.indices[each], terms.data[each]), 1.0
        return *np.divmod(pairs, count), slots, scales

    def _finish(self, edges: Any, is_symmetric: bool) -> None:
        graph, (targets, sources, slots, scales) = self.graph, edges
        columns, rows, slots, scales = self._merged(sources, targets, slots, scales)
        rows, columns = rows - graph.first_output, columns - 1
        is_scaled, is_constant = (slots > 0) & (scales != 1), slots == 0
        slots[is_scaled] = self._new_slots(slots[is_scaled, None], scales[is_scaled, None])
        given = [right.ravel() for _, right in self._groups if right.dtype.kind == "f"]
        self.constants = np.unique(np.concatenate([scales[is_constant], *given]))
        slots[is_constant] = self._slots_of(scales[is_constant])
        lefts = [left.ravel() for left, _ in self._groups]
        rights = [self._slots_of(right).ravel() for _, right in self._groups]
        self.left, self.right = (
            np.concatenate([slots[:0], *parts]).astype(np.uint32) for parts in (lefts, rights)
        )
        self.groups = np.array([left.shape for left, _ in self._groups], np.int64).reshape(-1, 2)
        self.size += len(self.constants)
        if is_symmetric:
            is_off = rows != columns
            rows, columns = np.append(rows, columns[is_off]), np.append(columns, rows[is_off])
            slots = np.append(slots, slots[is_off])
        entries = sparse.csc_array((slots, (rows, columns)), shape=(graph.outputs, graph.inputs))
        self.positions = entries.data.astype(np.uint32)
        entries.data = np.ones(len(slots), bool)
        self.pattern = entries

    def _slots_of(self, factors: Any) -> Any:
        is_scale = factors.dtype.kind == "f"
        return self.size + np.searchsorted(self.constants, factors) if is_scale else factors


def _is_entry(graph: Graph, targets: Any, sources: Any) -> Any:
    return (targets >= graph.first_output) & (sources <= graph.inputs)


def _is_wanted(graph: Graph, edges: Any, is_symmetric: bool) -> Any:
    """Of a symmetric matrix, only the lower triangle is."""
    targets, sources = edges[:2]
    is_above = _is_entry(graph, targets, sources) & (targets - graph.first_output < sources - 1)
    return ~(is_above & is_symmetric)


def _without_chains(graph: Graph) -> Any:
    """The edges, less the nodes that only pass on a multiple of themselves, as in a long sum."""
    targets, sources, slots, scales = graph.targets, graph.sources, graph.slots, graph.scales
    is_sole = np.bincount(sources, minlength=graph.count)[sources] == 1
    passes = is_sole & (slots == 0) & (sources > graph.inputs)
    heirs, shares = np.arange(graph.count), np.ones(graph.count)
    heirs[sources[passes]], shares[sources[passes]] = targets[passes], scales[passes]
    while (heirs[heirs] != heirs).any():
        heirs, shares = heirs[heirs], shares * shares[heirs]
    targets, stays = targets[~passes], ~passes
    sources, slots = sources[stays].astype(np.int64), slots[stays].astype(np.int64)
    return heirs[targets], sources, slots, scales[stays] * shares[targets]


def _is_shallow(graph: Graph, targets: Any, sources: Any) -> bool:
    """Whether there are few paths from the inputs, and all are short."""
    paths: Any = np.zeros(graph.count)
    budget = _PATHS_PER_EDGE * len(targets)
    paths[: graph.inputs + 1] = 1
    for _ in range(_MOST_ROUNDS // 2):
        paths = np.bincount(targets, paths[sources], graph.count)
        budget -= paths.sum()
        if budget < 0 or not paths[: graph.first_output].any():
            break
    return budget >= 0 and not paths[: graph.first_output].any()


def _ranges(starts: Any, lengths: Any) -> Any:
    """Runs of consecutive integers, one after another."""
    return np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
