"""One function for each table of docs/performance.md."""

from __future__ import annotations

import collections
import functools
import importlib
import importlib.util
import os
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

    def largest(self, sizes: Sequence[Any]) -> Any:
        return self.sizes(sizes)[-1]

    def jax(self, task: Task, *transforms: str) -> Measurement | None:
        """The fastest of JAX's ways, if it is among the peers."""
        if "jax" not in self.peers:
            return None
        found = [self.measure(with_jax, task, transform) for transform in transforms]
        return min(found, key=lambda each: each.seconds)


def _inputs(module: str) -> Any:
    return importlib.import_module(f"benchmarks.{module}").inputs()


def _time(measurement: Measurement | None) -> str:
    return duration(measurement.seconds) if measurement else ABSENT


def _ready(*measurements: Measurement | None) -> str:
    return ", ".join(duration(each.ready_seconds) if each else ABSENT for each in measurements)


def _versus(ours: Measurement, peer: Measurement | None, title: str = "JAX") -> dict[str, str]:
    require_agreement(ours, *filter(None, [peer]))
    return {
        "adtransform": _time(ours),
        title: _time(peer),
        "Speed-up": ratio(peer and peer.seconds / ours.seconds),
    }


class Race(NamedTuple):
    """One gradient under default options, and the peers that can run it."""

    ours: Measurement
    peers: dict[str, Measurement]

    @property
    def rival(self) -> str | None:
        """The fastest peer."""
        rivals = self.peers.keys() - {"handwritten"}
        return min(rivals, key=lambda name: self.peers[name].seconds, default=None)

    @property
    def speed_up(self) -> float | None:
        return self.peers[self.rival].seconds / self.ours.seconds if self.rival else None

    def times(self) -> str:
        title = "" if self.rival in ("jax", None) else f" ({PEERS[self.rival].title})"
        return f"{_time(self.ours)}, {_time(self.peers.get(self.rival))}{title}"

    def costs(self) -> dict[str, str]:
        both = self.ours, self.peers.get("jax")
        return {
            "Ready (ours, JAX)": _ready(*both),
            "Memory (ours, JAX)": ", ".join(megabytes(each and each.peak_bytes) for each in both),
        }


def _race(task: Task, kind: str, options: Options) -> Race:
    ours, peers = options.measure(with_adtransform, task), {}
    for name in options.peers:
        peer = PEERS[name]
        if (peer.is_eager and kind == "loop") or (
            name == "handwritten" and not task.rewritten("numba")
        ):
            continue
        try:
            peers[name] = options.measure(peer.prepare, task)
        except Exception as error:
            if not peer.is_eager:  # the others have a form of their own, which must work
                raise
            print(f"{peer.title} cannot run {task.name}: {error!r}", file=sys.stderr)
    if "jax" in peers and kind != "loop" and task.rewritten("jax"):
        try:
            as_written = options.measure(with_jax, task, "grad", True)
        except Exception as error:
            print(f"JAX cannot run {task.name} as written: {error!r}", file=sys.stderr)
        else:
            peers["jax"] = min(peers["jax"], as_written, key=lambda each: each.seconds)
    require_agreement(ours, *peers.values())
    return Race(ours, peers)


def _note_means(table: Table, speed_ups: Sequence[tuple[str, float | None]]) -> None:
    groups = collections.defaultdict(list)
    for group, speed_up in speed_ups:
        if speed_up:
            groups[group].append(speed_up)
    if groups:
        means = [f"{k} {ratio(statistics.geometric_mean(v))}" for k, v in groups.items()]
        worst = ratio(min(map(min, groups.values())))
        table.note(f"Geometric means of the speed-up: {', '.join(means)}. The worst is {worst}.")


def untuned(table: Table, options: Options) -> None:
    """Gradients of programs that have guided no change to the compiler, at both sizes."""
    speed_ups = []
    for name, (kind, sizes) in _inputs("untuned_workloads").items():
        if options.pattern not in name:
            continue
        with table.attempt(name):
            cells = {"Workload": name, "Kind": kind}
            for size, args in zip(("small", "large"), options.sizes(sizes)):
                race = _race(Task("untuned_workloads", name, args), kind, options)
                cells[f"{size.title()} (ours, peer)"] = race.times()
                cells[f"Speed-up, {size}"] = ratio(race.speed_up)
                speed_ups.append((f"{kind}/{size}", race.speed_up))
                if race.speed_up:
                    table.bars.setdefault(name, {})[size] = race.speed_up
            table.row(cells | race.costs())
    _note_means(table, speed_ups)


def _at_large_sizes(modules: Sequence[str], table: Table, options: Options, brief: bool) -> None:
    """A `brief` table has fewer columns, and the page gets only its rows that lose."""
    speed_ups = []
    programs = [(module, *each) for module in modules for each in _inputs(module).items()]
    for module, name, (kind, sizes) in programs:
        if options.pattern not in name:
            continue
        with table.attempt(name):
            race = _race(Task(module, name, options.largest(sizes)), kind, options)
            if len(sizes) > 1:  # the others have no large size, and would flatter the mean
                speed_ups.append((kind, race.speed_up))
            cells = {
                "Workload": name,
                "Kind": kind,
                "Time (ours, peer)": race.times(),
                "Speed-up": ratio(race.speed_up),
            }
            if brief:
                table.row(cells, is_for_page=(race.speed_up or 0) < 1)
            else:
                table.row(cells | {"By hand": _time(race.peers.get("handwritten"))} | race.costs())
    _note_means(table, speed_ups)


def workloads(table: Table, options: Options) -> None:
    """Gradients of the programs that the compiler was tuned on most."""
    _at_large_sizes(["workloads"], table, options, brief=False)


def fields(table: Table, options: Options) -> None:
    """Gradients of the programs that were once the untuned ones."""
    modules = [f"fields.{name}" for name in ("first", "second", "third", "fourth", "fifth")]
    _at_large_sizes(modules, table, options, brief=True)


def taylor(table: Table, options: Options) -> None:
    """The cost of each mode, in compiled evaluations of the function."""
    for terms in options.sizes([600, 600_000]):
        if options.pattern not in (label := f"{terms:,} terms"):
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
                }
            )


def mixture(table: Table, options: Options) -> None:
    """Both spellings of the Gaussian mixture objective, against JAX on the array one."""
    from benchmarks.mixture import SIZES, inputs

    for n, k, d in options.sizes(SIZES):
        if options.pattern not in (label := f"N={n:,} K={k} D={d}"):
            continue
        with table.attempt(label):
            task = Task("mixture", "with_arrays", inputs(n, k, d))
            jax = options.jax(task, "grad")
            loops = options.measure(with_adtransform, task._replace(name="with_loops"))
            arrays = options.measure(with_adtransform, task)
            require_agreement(loops, arrays, *filter(None, [jax]))
            cells = {"Mixture": label, "JAX": _time(jax)}
            for form, ours in [("loops", loops), ("arrays", arrays)]:
                cells[form.title()] = _time(ours)
                cells[f"Speed-up, {form}"] = ratio(jax and jax.seconds / ours.seconds)
            table.row(cells | {"Ready (JAX, loops, arrays)": _ready(jax, loops, arrays)})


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
    """Hessian-vector products of some of the workloads, in gradients."""
    inputs = _inputs("workloads")
    for name in ["heat_inverse", "rosenbrock_array", "gaussian_mixture", "perceptron"]:
        if options.pattern not in name:
            continue
        x, *rest = options.largest(inputs[name][1])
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
        args = options.largest(sizes)
        if options.pattern not in (label := f"{transform} of {name}, {len(args[0])} inputs"):
            continue
        with table.attempt(label):
            task = Task("matrices", name, args)
            ours = options.measure(with_adtransform, task, transform)
            table.row({"Matrix": label, **_versus(ours, options.jax(task, *in_jax[transform]))})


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
    """Fixed costs. Those paid once are sampled in several new processes."""
    count = 1 if options.quick else 3

    def once(sample: Callable[..., float], *args: Any, cache: str | None = None) -> str:
        samples = (in_new_process(sample, *args, cache=cache) for _ in range(count))
        return duration(statistics.median(samples))

    def from_the_cache() -> str:
        with tempfile.TemporaryDirectory() as cache:
            in_new_process(latency.first_call, "numba", cache=cache)
            assert os.listdir(cache), "nothing was cached"
            return once(latency.first_call, "numba", cache=cache)

    def longest_call() -> str:
        return duration(max(in_new_process(latency.longest_call) for _ in range(count)))

    def per_call(name: str, x: Any) -> str:
        task = Task("latency", name, (x,))
        return _time(options.measure(with_adtransform, task, "gradient", {"backend": "numba"}))

    def compiled() -> str:
        task = Task("latency", "river_misfit", latency.river(days=365))
        ours = options.measure(with_adtransform, task, "compiled")
        plain = options.measure(tools.as_written, task)
        require_agreement(ours, plain)
        return f"{_time(ours)}, {_time(plain)}"

    rows = {
        "`import adtransform`, after NumPy": lambda: once(latency.importing, "adtransform"),
        "First result for 30 lines, default options": lambda: once(latency.first_call, "auto"),
        "The longest later call, while they compile": longest_call,
        "First native result for 30 lines, cold": lambda: once(latency.first_call, "numba"),
        "First native result for 30 lines, from the disk cache": from_the_cache,
        "A native call on a float": lambda: per_call("square", 3.0),
        "A native call on an array of 3": lambda: per_call("squared_length", np.ones(3)),
        "The 30 lines over 365 days (`compiled(f)`, plain `f`)": compiled,
    }
    for label, time in rows.items():
        if options.pattern in label:
            with table.attempt(label):
                table.row({"Step": label, "Time": time()})


def _time_pair(module: str, label: str) -> Any:
    return importlib.import_module(f"benchmarks.{module}").PAIRS[label][2]()


def pairs(module: str, table: Table, options: Options) -> None:
    """Rows whose package is missing are left out."""
    for label, (beside, package, _) in importlib.import_module(
        f"benchmarks.{module}"
    ).PAIRS.items():
        if options.pattern in label and importlib.util.find_spec(package):
            with table.attempt(label):
                ours, direct = in_new_process(_time_pair, module, label)
                times = {"Time": duration(ours), "Beside": beside, "Its time": duration(direct)}
                table.row({"Call": label, **times, "Ratio": ratio(ours / direct)})


def gpu(table: Table, options: Options) -> None:
    """All in this process, since starting a GPU takes longer than most rows. It needs one."""
    module, speed_ups = importlib.import_module("benchmarks.gpu"), []
    for kind, task in module.tasks(options.quick) if module.is_available() else ():
        if options.pattern in f"{kind} {task.name}":
            with table.attempt(task.name):
                ours = module.with_adtransform(kind, task)
                jax = module.with_jax(kind, task) if "jax" in options.peers else None
                rows = f", {len(task.args[0]):,} rows" if kind == "batch" else ""
                cells = {"Workload": task.name + rows, **_versus(ours, jax)}
                table.row({**cells, "Ready (ours, JAX)": _ready(ours, jax)})
                speed_ups.append((kind, jax and jax.seconds / ours.seconds))
    _note_means(table, speed_ups)


def growth(table: Table, options: Options) -> None:
    """Ten times the work should take ten times as long."""
    module = importlib.import_module("benchmarks.growth")
    for label, (measure, size) in module.CASES.items():
        if options.pattern in label:
            with table.attempt(label):
                size = size // 10 if options.quick else size
                small, large = (in_new_process(measure, n) for n in (size, 10 * size))
                table.row(
                    {
                        "Job": label,
                        "Size": f"{size:,}",
                        "Time": duration(small[0]),
                        "Memory": megabytes(small[1]),
                        "Time at 10x": duration(large[0]),
                        "Memory at 10x": megabytes(large[1]),
                        "Growth in time": ratio(large[0] / small[0]),
                    }
                )


SECTIONS: dict[str, Callable[[Table, Options], None]] = {
    "untuned": untuned,
    "workloads": workloads,
    "fields": fields,
    "taylor": taylor,
    "mixture": mixture,
    "checkpoints": checkpoints,
    "hvp": hvp,
    "jacobians": jacobians,
    "dynamic": dynamic,
    "latency": latencies,
    "integrations": functools.partial(pairs, "integrations"),
    "solvers": functools.partial(pairs, "solvers"),
    "sparse": functools.partial(pairs, "sparse"),
    "gpu": gpu,
    "growth": growth,
}
