"""One sparse derivative: finds its structure, notices when that changes, and fills it in."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from adtransform.runtime.sparse.colouring import Batch, coloured
from adtransform.runtime.sparse.elimination import Schedule
from adtransform.runtime.sparse.graphs import Graph
from adtransform.runtime.sparse.layouts import Layout, as_pattern

MOST_ENTRIES = 250_000_000
_MOST_STRUCTURES = 4
_ROUNDINGS = 1000  # by which a product may differ before a given pattern is blamed
Function = Callable[..., Any]


class Tracing:
    """Two programs that follow a function's tangents in step.

    graph:    gives the edges, and the node of each output.
    entries:  gives the values of the edges' slots, assembled by a schedule.
    deciding: the positions of the arguments whose contents the graph depends on, or None if it
              has to be traced on every call.
    places:   where each site of the graph is in the user's code.
    """

    def __init__(
        self,
        graph: Function,
        entries: Function,
        scales: Sequence[float],
        deciding: Sequence[int] | None,
        places: Sequence[Any] = (),
    ) -> None:
        self.graph, self.entries, self.scales, self.deciding = graph, entries, scales, deciding
        self.places, self.capacity = places, 0

    def trace(self, args: Sequence[Any], inputs: int) -> list[Any]:
        """The edges, the numbers of nodes and slots, and the nodes of each output."""
        capacity = self.capacity or 16 * inputs + 65_536
        edges, count, *rest = self.graph(*args, capacity)
        if count > capacity:
            edges, count, *rest = self.graph(*args, count)
        self.capacity = count + count // 4 + 1
        return [edges[:, :count], *rest]

    def keys(self, args: Sequence[Any]) -> tuple[Any, Any]:
        """The sizes and indices, which the structure follows; the floats, with which it grows."""
        firm: list[Any] = [
            (each.shape, each.ndim > 1 and each.strides)
            for each in args
            if type(each) is np.ndarray
        ]
        loose: list[Any] = [] if self.deciding is not None else [object()]
        for each in [args[position] for position in self.deciding or ()]:
            if sparse.issparse(each) and each.format in ("csr", "csc", "coo", "dia"):
                names = {"coo": ("row", "col"), "dia": ("offsets",)}
                indices = names.get(each.format, ("indices", "indptr"))
                firm += [each.shape, *[getattr(each, name).tobytes() for name in indices]]
                loose.append(each.data.tobytes())
            elif isinstance(each, (np.ndarray, np.generic)):
                (loose if each.dtype.kind in "fc" else firm).append(each.tobytes())
            elif isinstance(each, int):
                firm.append(each)
            else:
                loose.append(each if isinstance(each, (float, complex)) else object())
        return firm, loose


class Structure:
    """A pattern for some sizes and indices, and the ways to its entries."""

    def __init__(self, tracing: Tracing, key: Any, trace: list[Any]) -> None:
        self.tracing, self.key = tracing, key
        self.shapes = [np.shape(result) for result in trace[3:]]
        self.pattern: Any = None
        self.layout: Any = None
        self.schedule: Any = None
        self.trace: Any = None  # which the schedule is for, if another may come
        self.latest: tuple[Any, bool] = None, False  # a call's floats, and if it had that trace
        self.batches: list[Batch] | None = None
        self.is_unproven = False  # the pattern is the user's, and too sparse to be compared
        self.bottleneck = 0, 0, 0


class Matrices:
    """Called with what the function captures and then its point, it gives the blocks.

    tracings:  functions that make a `Tracing`. If the first raises, the next is used.
    push/pull: the function's products with a batch of seeds.
    inputs:    how many of the arguments each block of columns is for; `outputs` is for rows.
    """

    def __init__(
        self,
        tracings: Sequence[Callable[[], Tracing]],
        push: Function,
        pull: Function | None,
        *,
        inputs: Sequence[int],
        outputs: Sequence[int],
        dtypes: Sequence[Any],
        seed_dtypes: Sequence[Any],
        mode: str = "auto",
        is_symmetric: bool = False,
        given: Any = None,
    ) -> None:
        self.tracings, self.push, self.pull = list(tracings), push, pull
        self.inputs, self.outputs, self.dtypes = inputs, outputs, dtypes
        self.seed_dtypes, self.mode, self.is_symmetric = seed_dtypes, mode, is_symmetric
        self.given, self.point = given, slice(-sum(inputs), None)
        self.tracing: Tracing | None = None
        self.structures: list[Structure] = []

    def native(self, function: Function) -> Function:
        return function

    def error(self, reason: str, advice: str, site: int = 0) -> Exception:
        return ValueError(f"{reason}. {advice}")

    def __call__(self, *args: Any) -> list[Any]:
        structure, has_schedule = self.structure(args)
        data = self._assembled(structure, args) if has_schedule else None
        if data is None:
            data = self._by_colours(structure, args)
        if place := structure.layout.lacked(data):
            raise self.error(
                f"the derivative has an entry at {place}, which the given pattern lacks",
                "Add it, or use sparse=True to have the pattern found.",
            )
        blocks: list[Any] = structure.layout.matrices(data, self.dtypes)
        return blocks

    def structure(self, args: Sequence[Any]) -> tuple[Structure, bool]:
        """The one for this call, and whether its schedule holds."""
        tracing = self.tracing = self.tracing or self.tracings[0]()
        key, floats = tracing.keys(args)
        known = next((s for s in self.structures if s.tracing is tracing and s.key == key), None)
        if known and (latest := known.latest)[0] == floats:
            return self._used(known), latest[1]
        size = sum(np.size(each) for each in args[self.point])
        try:
            trace = tracing.trace(args, size)
        except (ArithmeticError, LookupError, ValueError, Warning):
            if len(self.tracings) == 1:
                raise
            trace = None
        if trace is None:  # an arm that is not taken could not have run
            following = self.tracings[-1]()
            following.trace(args, size)
            self.tracing, self.tracings = following, self.tracings[-1:]
            return self.structure(args)
        is_same = bool(known and known.trace and all(map(np.array_equal, trace, known.trace)))
        if not (known and is_same):
            found = self._detected(Structure(tracing, key, trace), trace, args, known)
            is_same = found is not known
            found.trace = trace if is_same and floats else found.trace
            self.structures = [each for each in self.structures if each is not known]
            known = found
        known.latest = floats, is_same and bool(known.schedule)
        return self._used(known), is_same and bool(known.schedule)

    def _used(self, structure: Structure) -> Structure:
        if not self.structures or self.structures[0] is not structure:
            others = [each for each in self.structures if each is not structure]
            self.structures = [structure, *others][:_MOST_STRUCTURES]
        return structure

    def _detected(
        self, new: Structure, trace: list[Any], args: Sequence[Any], known: Structure | None
    ) -> Structure:
        """`known` if it has room for this trace, and otherwise `new`, filled in."""
        edges, nodes, slots, *results = trace
        heights = _totals([np.size(result) for result in results], self.outputs)
        widths = _totals([np.size(each) for each in args[self.point]], self.inputs)
        shape, given = (sum(heights), sum(widths)), self.given
        if given is not None and given.shape != shape:
            reason = f"the given pattern has shape {given.shape}, and the derivative {shape}"
            raise self.error(reason, "It needs a row for each output and a column for each input.")
        ends = np.concatenate([edges[0, :0], *map(np.ravel, results)])
        graph = Graph(edges, nodes, shape[1], ends, new.tracing.scales)
        known = known if known and known.shapes == new.shapes else None
        most = MOST_ENTRIES if given is None else 4 * (given.nnz + sum(shape)) + 100_000
        schedule = None if known else Schedule(graph, slots, self.is_symmetric)
        if schedule and schedule.pattern is not None:
            new.schedule, pattern = schedule, schedule.pattern
        else:
            pattern = graph.pattern(most, self.native)
            if pattern is None and given is None:
                raise self._too_dense(graph)
            new.is_unproven = pattern is None
            pattern = as_pattern(given if pattern is None else pattern)
            pattern = pattern + pattern.T if self.is_symmetric else pattern
            if known:
                pattern, new.is_unproven = (
                    pattern + known.pattern,
                    new.is_unproven or known.is_unproven,
                )
                if pattern.nnz == known.pattern.nnz and new.is_unproven == known.is_unproven:
                    return known
            pattern = as_pattern(pattern)
        if pattern.nnz > min(16 * sum(shape), math.prod(shape) // 4):
            new.bottleneck = graph.bottleneck()
        new.pattern = pattern
        new.layout = Layout(pattern, pattern if given is None else given, heights, widths)
        return new

    def _too_dense(self, graph: Graph) -> Exception:
        rows, columns, site = graph.bottleneck()
        return self.error(
            f"the pattern has over {MOST_ENTRIES:,} entries: "
            f"{rows:,} outputs each depend on {columns:,} inputs through one line",
            "If most of them are zero, pass the pattern as sparse=. Otherwise use jvp or hvp.",
            site,
        )

    def _assembled(self, structure: Structure, args: Sequence[Any]) -> Any:
        """None if the function's own products have to say what the entries are."""
        plan = structure.schedule
        steps = plan.constants, plan.groups, plan.left, plan.right, plan.positions
        try:
            data, total, filled = structure.tracing.entries(*args, plan.size, plan.filled, *steps)
        except (ArithmeticError, LookupError, ValueError, Warning):
            return None
        return data if filled == plan.filled and math.isfinite(total) else None

    def batches(self, structure: Structure) -> list[Batch]:
        if structure.batches is None:
            structure.batches = coloured(
                structure.pattern, self.mode, self.is_symmetric, self.native
            )
        return structure.batches

    def _by_colours(self, structure: Structure, args: Sequence[Any]) -> Any:
        height, width = structure.pattern.shape
        data = np.empty(structure.pattern.nnz, np.result_type(np.float64, *self.dtypes))
        batches = self.batches(structure)
        for batch in batches:
            seeds = batch.seeds(width if batch.is_forward else height)
            product = self._product(structure, args, batch.is_forward, seeds)
            data[batch.entries] = product.ravel()[batch.places]
        if structure.is_unproven or not batches:
            self._check(structure, args, data)
        return data

    def _product(self, structure: Structure, args: Sequence[Any], forward: bool, seeds: Any) -> Any:
        point, width = args[self.point], seeds.shape[1]
        shapes = [*map(np.shape, point)] if forward else structure.shapes
        dtypes = self.seed_dtypes[: len(point)] if forward else self.seed_dtypes[len(point) :]
        pieces = np.split(seeds, np.cumsum([*map(math.prod, shapes)])[:-1])
        given = [
            piece.reshape(*shape, width).astype(dtype, copy=False)
            for piece, shape, dtype in zip(pieces, shapes, dtypes)
        ]
        function: Any = self.push if forward else self.pull
        parts = [part.reshape(-1, width) for part in function(*args, *given)]
        return parts[0] if len(parts) == 1 else np.concatenate([seeds[:0], *parts])

    def _check(self, structure: Structure, args: Sequence[Any], data: Any) -> None:
        """An entry that a pattern lacks shows in the product with a random direction."""
        pattern = structure.pattern
        matrix = sparse.csc_array((data, pattern.indices, pattern.indptr), shape=pattern.shape)
        direction = 1 + np.random.default_rng(0).random((pattern.shape[1], 1))
        product, sizes = self._product(structure, args, True, direction), abs(matrix) @ direction
        rounding = max(np.finfo(dtype).eps for dtype in self.seed_dtypes)
        typical = np.median(sizes[np.isfinite(sizes)]) if np.isfinite(sizes).any() else 0.0
        with np.errstate(invalid="ignore"):
            is_off = abs(product - matrix @ direction) > _ROUNDINGS * rounding * (sizes + typical)
        if is_off.any():
            raise self.error(
                f"the derivative has an entry that the given pattern lacks, "
                f"which shows in row {np.argmax(is_off)}",
                "Add it, or use sparse=True to have the pattern found.",
            )


def _totals(sizes: Sequence[int], counts: Sequence[int]) -> list[int]:
    ends = np.cumsum([0, *counts])
    return [sum(sizes[start:stop]) for start, stop in itertools.pairwise(ends)]


def sparse_derivative(
    tracings: Sequence[Any], push: Any, pull: Function | None, given: Any = None, **options: Any
) -> Matrices:
    """For generated source, which names its parts on every call and has them put together once."""
    if not hasattr(push, "matrices"):
        if given is not None:
            shape, indices, starts = given
            given = as_pattern(sparse.csc_array((np.ones(len(indices)), indices, starts), shape))
        makers: Any = [lambda parts=parts: Tracing(*parts) for parts in tracings]
        push.matrices = Matrices(makers, push, pull, given=given, **options)
    matrices: Matrices = push.matrices
    return matrices
