"""The graph of a linearised function, and the pattern that follows from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_OVER_BUDGET, _TOO_FULL = -1, -2


class Graph:
    """Each edge adds its source, times its site's scale and its slot's value, to its target.

    Node 0 is zero. The inputs come next and the outputs last, and every edge leads to a later
    node. Slot 0 holds 1, and a scale of NaN stands for a factor that is not recorded.
    """

    def __init__(
        self, edges: Any, nodes: int, inputs: int, results: Any, scales: Sequence[float]
    ) -> None:
        self.inputs, self.outputs, self.count = inputs, len(results), nodes + len(results)
        self.first_output = nodes
        copies = np.zeros((4, len(results)), edges.dtype)
        copies[0], copies[1] = np.arange(nodes, self.count), results
        dtype = np.int32 if max(self.count, edges[2].max(initial=0)) < 2**31 else np.int64
        edges = np.concatenate([edges, copies], axis=1, dtype=dtype, casting="same_kind")
        edges = edges.compress(edges[1] > 0, axis=1)
        targets, sources = edges[:2]
        is_fed = _reached(np.where(sources <= inputs, 0, sources), targets, self.count, 0)
        is_read = _reached(np.where(targets >= nodes, 0, targets), sources, self.count, 0)
        is_live = (is_fed[sources] | (sources <= inputs)) & (is_read[targets] | (targets >= nodes))
        self.targets, self.sources, self.slots, self.sites = edges.compress(is_live, axis=1)
        self.scales = np.array(scales)[self.sites]

    def bottleneck(self) -> tuple[int, int, int]:
        """Outputs, inputs and a site, such that each output depends on each input through it."""
        inner = self.targets[self.targets < self.first_output]
        if not len(inner):
            return 0, 0, 0
        entering = np.bincount(inner, minlength=self.count)
        leaving = np.bincount(self.sources, minlength=self.count) * (entering > 0)
        suspects = {*map(np.argmax, (entering, leaving, entering * leaving))}
        suspects.update(np.quantile(inner, [0.25, 0.5, 0.75], method="lower"))
        blocks = [
            (
                int(_reached(self.sources, self.targets, self.count, node)[-self.outputs :].sum()),
                int(
                    _reached(self.targets, self.sources, self.count, node)[: self.inputs + 1].sum()
                ),
                int(self.sites[np.argmax(self.targets == node)]),
            )
            for node in sorted(suspects)
        ]
        return max(blocks, key=lambda block: block[0] * block[1])

    def pattern(self, most: int, native: Callable[..., Any]) -> Any:
        """Which inputs reach which outputs, or None if that is more than `most` pairs.

        Going forwards is slow past a long recurrence into one output, and going backwards past one
        out of an input, so each gets a turn at a growing budget.
        """
        size = len(self.targets) + self.count
        backwards = self.count - self.sources, self.count - self.targets, self.outputs, self.inputs
        sweeps = [(self.targets, self.sources, self.inputs, self.outputs), backwards]
        budget = 16 * size
        while sweeps:
            for sweep in tuple(sweeps):
                targets, sources, leaves, roots = sweep
                order = np.argsort(targets, kind="stable")
                starts = np.searchsorted(targets[order], np.arange(self.count + 1))
                uses = np.bincount(sources, minlength=self.count)
                total, columns, lengths = native(reachable_leaves)(
                    starts,
                    sources[order].astype(np.int64),
                    uses,
                    leaves,
                    roots,
                    budget,
                    max(2 * most, size),
                )
                if total > most:
                    return None
                if total >= 0:
                    parts = np.ones(total, bool), columns, np.append(0, np.cumsum(lengths))
                    rows = sparse.csr_array(parts, shape=(roots, leaves))
                    return sparse.csc_array(rows[::-1, ::-1].T if sweep is backwards else rows)
                if total == _TOO_FULL:
                    sweeps = [each for each in sweeps if each is not sweep]
                if budget == 16 * size and np.prod(self.bottleneck()[:2]) > most:
                    return None
            budget *= 4
        return None


def _reached(sources: Any, targets: Any, count: int, start: Any) -> Any:
    links = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(count, count))
    found = np.zeros(count, bool)
    found[csgraph.breadth_first_order(links, start, return_predecessors=False)] = True
    return found


def reachable_leaves(
    starts: Any, sources: Any, uses: Any, leaves: int, roots: int, budget: int, most: int
) -> tuple[int, Any, Any]:
    """The leaves under each of the last `roots` nodes: their total, themselves and their counts.

    A node that is used once gets no list of its own, so a long sum takes linear time. The lists of
    the others share a pool, and leave it after their last use.
    """
    count, unread = len(uses), uses.copy()
    begins, lengths = np.zeros(count, np.int64), np.zeros(count, np.int64)
    pool, filled, work = np.empty(count + 2 * leaves, np.int32), 0, 0
    seen_by, stack = np.zeros(leaves + 1, np.int64), np.empty(count, np.int64)
    for node in range(leaves + 1, count):
        if uses[node] == 1 or starts[node] == starts[node + 1]:
            continue
        if filled + leaves > len(pool):
            filled = 0
            for old in range(leaves + 1, node):
                if unread[old] > 0 or old >= count - roots:
                    for k in range(lengths[old]):
                        pool[filled + k] = pool[begins[old] + k]
                    begins[old] = filled
                    filled += int(lengths[old])
            if filled > most:
                return _TOO_FULL, pool[:0], lengths[:0]
            larger = np.empty(2 * filled + count + 2 * leaves, np.int32)
            larger[:filled] = pool[:filled]
            pool = larger
        begins[node], stack[0], depth = filled, node, 1
        while depth > 0:
            depth -= 1
            at = stack[depth]
            for edge in range(starts[at], starts[at + 1]):
                source = sources[edge]
                if source <= leaves:
                    if seen_by[source] != node:
                        seen_by[source], pool[filled] = node, source
                        filled += 1
                elif uses[source] == 1:
                    stack[depth] = source
                    depth += 1
                else:
                    unread[source] -= 1
                    work += int(lengths[source])
                    for k in range(begins[source], begins[source] + lengths[source]):
                        if seen_by[pool[k]] != node:
                            seen_by[pool[k]], pool[filled] = node, pool[k]
                            filled += 1
        lengths[node] = filled - begins[node]
        if work > budget:
            return _OVER_BUDGET, pool[:0], lengths[:0]
    total = int(np.sum(lengths[count - roots :]))
    return total, pool[filled - total : filled] - 1, lengths[count - roots :]
