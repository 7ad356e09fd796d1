"""One function for each table of docs/performance.md."""

from __future__ import annotations

import collections
import functools
import importlib
import importlib.util
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks import latency, measuring, tools
from benchmarks.measuring import Measurement, in_new_process, require_agreement
from benchmarks.report import ABSENT, Table, duration, megabytes, ratio
from benchmarks.tools import PEERS, Task, with_adtransform, with_jax


class Options(NamedTuple):
    pattern: str
    peers: tuple[str, ...]
    quick: bool

    def measure(self, prepare: Callable[..., Any], *args: Any) -> Measurement:
        return measuring.measure(prepare, *args, quick=self.quick)

    def sizes(self, sizes: Sequence[Any]) -> Sequence[Any]:
        return sizes[:1] if self.quick else sizes

    def jax(self, task: Task, *transforms: str) -> Measurement | None:
        """The fastest of JAX's ways, if it is among the peers."""
        if "jax" not in self.peers:
            return None
        found = [self.measure(with_jax, task, transform) for transform in transforms]
        return min(found, key=lambda each: each.seconds)


def _inputs(module: str) -> Any:
    return importlib.import_module(f"benchmarks.{module}").INPUTS


def _time(measurement: Measurement | None) -> str:
    return duration(measurement.seconds) if measurement else ABSENT


def _costs(ours: Measurement, peer: Measurement | None, title: str = "JAX") -> dict[str, str]:
    both = [ours, peer] if peer else [ours]
    return {
        f"First call (ours, {title})": ", ".join(duration(m.first_seconds) for m in both),
        f"Memory (ours, {title})": ", ".join(megabytes(m.peak_bytes) for m in both),
    }


def _versus(ours: Measurement, peer: Measurement | None, title: str = "JAX") -> dict[str, str]:
    require_agreement(ours, *filter(None, [peer]))
    return {
        "adtransform": _time(ours),
        title: _time(peer),
        "Speed-up": ratio(peer.seconds / ours.seconds) if peer else ABSENT,
        **_costs(ours, peer, title),
    }


def _measure_peers(task: Task, kind: str, options: Options) -> dict[str, Measurement]:
    found = {}
    for name in options.peers:
        peer = PEERS[name]
        if (peer.is_eager and kind == "loop") or (
            name == "handwritten" and not task.rewritten("numba")
        ):
            continue
        try:
            found[name] = options.measure(peer.prepare, task)
        except Exception as error:
            if not peer.is_eager:  # the others have a form of their own, which must work
                raise
            print(f"{peer.title} cannot run {task.name}: {error!r}", file=sys.stderr)
    return found


def gradients(module: str, table: Table, options: Options) -> None:
    """Gradients under default options, against the fastest peer."""
    has_handwritten = importlib.util.find_spec(f"benchmarks.{module}_numba")
    columns = [name for name in options.peers if name != "handwritten" or has_handwritten]
    groups = collections.defaultdict(list)
    for name, (kind, sizes) in _inputs(module).items():
        for size, args in zip(("small", "large"), options.sizes(sizes)):
            if options.pattern not in (label := f"{name}, {size}"):
                continue
            with table.attempt(label):
                task = Task(module, name, args)
                ours = options.measure(with_adtransform, task)
                peers = _measure_peers(task, kind, options)
                require_agreement(ours, *peers.values())
                rivals = [m.seconds for peer, m in peers.items() if peer != "handwritten"]
                if rivals:
                    speed_up = min(rivals) / ours.seconds
                    groups[f"{kind}/{size}"].append(speed_up)
                    table.bars.setdefault(name, {})[size] = speed_up
                table.row(
                    {
                        "Workload": label,
                        "Kind": kind,
                        "adtransform": _time(ours),
                        **{PEERS[peer].title: _time(peers.get(peer)) for peer in columns},
                        "Speed-up": ratio(speed_up) if rivals else ABSENT,
                        **_costs(ours, peers.get("jax")),
                    }
                )
    if groups:
        means = [f"{k} {ratio(statistics.geometric_mean(v))}" for k, v in sorted(groups.items())]
        worst = ratio(min(map(min, groups.values())))
        table.note(f"Geometric means of the speed-up: {', '.join(means)}. The worst is {worst}.")


def taylor(table: Table, options: Options) -> None:
    """The cost of each mode, in compiled evaluations of the function."""
    for terms in options.sizes([600, 6_000, 60_000, 600_000]):
        if options.pattern not in (label := f"taylor_reciprocal, {terms:,} terms"):
            continue
        with table.attempt(label):
            task = Task("workloads", "taylor_reciprocal", (1e-5, terms))
            evaluation = options.measure(tools.evaluated_by_numba, task)
            forward, reverse = (
                options.measure(with_adtransform, task, "gradient", {"mode": mode})
                for mode in ("forward", "reverse")
            )
            jax = options.jax(task, "grad")
            require_agreement(reverse, forward, *filter(None, [jax]))
            table.row(
                {
                    "Series": label,
                    "Evaluation": _time(evaluation),
                    "Forward": _time(forward),
                    "Reverse": _time(reverse),
                    "Reverse, in evaluations": ratio(reverse.seconds / evaluation.seconds),
                    "JAX, reverse": _time(jax),
                    **_costs(reverse, jax),
                }
            )


def mixture(table: Table, options: Options) -> None:
    """Both spellings of the Gaussian mixture objective, against JAX on the array one."""
    from benchmarks.mixture import SIZES, inputs

    for n, k, d in options.sizes(SIZES):
        args, size = inputs(n, k, d), f"N={n:,} K={k} D={d}"
        forms = [form for form in ("loops", "arrays") if options.pattern in f"{form}, {size}"]
        if not forms:
            continue
        with table.attempt(size):
            jax = options.jax(Task("mixture", "with_arrays", args), "grad")
            for form in forms:
                ours = options.measure(with_adtransform, Task("mixture", f"with_{form}", args))
                table.row({"Mixture": f"{form}, {size}", **_versus(ours, jax)})


def checkpoints(table: Table, options: Options) -> None:
    """What a binomial schedule costs.

    The reverse sweep of the whole loop cannot be timed alone, as its tape would not fit. It is
    scaled up from short loops that are recorded, or have a snapshot for every step. The least of
    those estimates is the least flattering.
    """
    steps, size, snapshots = (2_000, 1_000, 10) if options.quick else (100_000, 10_000, 50)
    label = f"{steps:,} steps, {size:,} elements, {snapshots} snapshots"
    if options.pattern not in label:
        return
    with table.attempt(label):
        start = np.sin(np.linspace(0.0, 300.0, size))
        whole = Task("simulation", "recorded", (start, steps))
        runs = [
            options.measure(tools.evaluated_by_numba, whole),
            options.measure(with_adtransform, whole, "derivative", {"order": 0}),
        ]
        require_agreement(*runs)
        task, per_step = Task("simulation", "with_checkpoints", (start, steps, snapshots)), []
        for n in (10, 50):
            recorded = options.measure(with_adtransform, whole._replace(args=(start, n)))
            stored = options.measure(with_adtransform, task._replace(args=(start, n, n)))
            require_agreement(stored, recorded)
            per_step += [recorded.seconds / n, stored.seconds / n]
        ours = options.measure(with_adtransform, task)
        require_agreement(ours)
        run = min(each.seconds for each in runs)
        sweep = min(per_step) * steps - run
        table.row(
            {
                "Loop": label,
                "One run": duration(run),
                "Reverse sweep": duration(sweep),
                "Gradient": _time(ours),
                "In runs": ratio(ours.seconds / run),
                "In runs, beyond the sweep": ratio((ours.seconds - sweep) / run),
                "First call": duration(ours.first_seconds),
                "Memory": megabytes(ours.peak_bytes),
                "Every state would take": megabytes(steps * start.nbytes),
            }
        )


def _tangent_for(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_tangent_for, value))
    return np.random.default_rng(0).standard_normal(np.shape(value))


def hvp(table: Table, options: Options) -> None:
    """Hessian-vector products of the workloads that take arrays, in gradients."""
    for name, (_, sizes) in _inputs("workloads").items():
        x, *rest = options.sizes(sizes)[-1]
        if isinstance(x, float) or options.pattern not in name:
            continue
        with table.attempt(name):
            gradient = options.measure(with_adtransform, Task("workloads", name, (x, *rest)))
            task = Task("workloads", name, (x, _tangent_for(x), *rest))
            ours = options.measure(with_adtransform, task, "hvp")
            table.row(
                {
                    "Workload": name,
                    "In gradients": ratio(ours.seconds / gradient.seconds),
                    **_versus(ours, options.jax(task, "hvp")),
                }
            )


def jacobians(table: Table, options: Options) -> None:
    """Whole Jacobians and Hessians of loop code."""
    in_jax = {"jacobian": ("jacfwd", "jacrev"), "hessian": ("hessian",)}
    for name, (transform, sizes) in _inputs("matrices").items():
        for args in options.sizes(sizes):
            if options.pattern not in (label := f"{transform} of {name}, {len(args[0])} inputs"):
                continue
            with table.attempt(label):
                task = Task("matrices", name, args)
                ours = options.measure(with_adtransform, task, transform)
                jax = options.jax(task, *in_jax[transform])
                table.row({"Matrix": label, **_versus(ours, jax)})


def dynamic(table: Table, options: Options) -> None:
    """Code whose callees or types are known only at run time, against autograd."""
    for name, args in _inputs("dynamic").items():
        if options.pattern not in name:
            continue
        with table.attempt(name):
            task = Task("dynamic", name, args)
            ours, peer = options.measure(with_adtransform, task), None
            if "autograd" in options.peers:
                peer = options.measure(tools.with_autograd, task)
            table.row({"Program": name, **_versus(ours, peer, "autograd")})


def latencies(table: Table, options: Options) -> None:
    """Fixed costs. Those paid once are medians over several new processes."""

    def once(sample: Callable[..., float], *args: Any, cache: str | None = None) -> float:
        count = 1 if options.quick else 5
        return statistics.median(in_new_process(sample, *args, cache=cache) for _ in range(count))

    def from_the_cache() -> float:
        with tempfile.TemporaryDirectory() as cache:
            in_new_process(latency.first_call, "numba", cache=cache)
            return once(latency.first_call, "numba", cache=cache)

    def per_call(name: str, x: Any) -> float:
        task = Task("latency", name, (x,))
        return options.measure(with_adtransform, task, "gradient", {"backend": "numba"}).seconds

    rows = {
        "`import adtransform`, after NumPy": lambda: once(latency.importing, "adtransform"),
        "First result for 30 lines, default options": lambda: once(latency.first_call, "auto"),
        "`import numba`, before the first compile": lambda: once(latency.importing, "numba"),
        "First native result for 30 lines, cold": lambda: once(latency.first_call, "numba"),
        "First native result for 30 lines, from the disk cache": from_the_cache,
        "A native call on a float": lambda: per_call("square", 3.0),
        "A native call on an array of 3": lambda: per_call("squared_length", np.ones(3)),
    }
    for label, seconds in rows.items():
        if options.pattern in label:
            with table.attempt(label):
                table.row({"Step": label, "Time": duration(seconds())})


def integrations(table: Table, options: Options) -> None:
    """Rows whose package, or GPU, is missing are left out."""
    module = importlib.import_module("benchmarks.integrations")
    for label, (beside, package, _) in module.PAIRS.items():
        if options.pattern in label and module.is_available(package):
            with table.attempt(label):
                ours, direct = in_new_process(module.measure, label)
                times = {"Time": duration(ours), "Beside": beside, "Its time": duration(direct)}
                table.row({"Call": label, **times, "Ratio": ratio(ours / direct)})


def growth(table: Table, options: Options) -> None:
    """Ten times the work should take ten times as long."""
    module = importlib.import_module("benchmarks.growth")
    for label, (measure, size) in module.CASES.items():
        if options.pattern in label:
            with table.attempt(label):
                small, large = (in_new_process(measure, n) for n in (size, 10 * size))
                cells = {
                    "Size": f"{size:,}",
                    "Time": duration(small[0]),
                    "Memory": megabytes(small[1]),
                }
                cells["Time at 10x"], cells["Memory at 10x"] = (
                    duration(large[0]),
                    megabytes(large[1]),
                )
                table.row({"Job": label, **cells, "Growth in time": ratio(large[0] / small[0])})


SECTIONS: dict[str, Callable[[Table, Options], None]] = {
    name: functools.partial(gradients, module)
    for name, module in [("workloads", "workloads"), ("fresh", "fresh_workloads")]
    if importlib.util.find_spec(f"benchmarks.{module}")
} | {
    "taylor": taylor,
    "mixture": mixture,
    "checkpoints": checkpoints,
    "hvp": hvp,
    "jacobians": jacobians,
    "dynamic": dynamic,
    "latency": latencies,
    "integrations": integrations,
    "growth": growth,
}
