"""Markdown tables and the chart, and their places in docs/performance.md."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import platform
import re
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.tools import PEERS

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
ABSENT = "-"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_three_digits(seconds * scale)} {unit}"


def megabytes(count: int | None) -> str:
    return ABSENT if count is None else f"{count / 1e6:,.1f} MB"


def ratio(value: float | None) -> str:
    return ABSENT if value is None else f"{_three_digits(value)}x"


class Table:
    """Prints each row as it arrives. The first row's keys are the headings."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: list[str] = []
        self.failed: list[str] = []
        self.bars: dict[str, dict[str, float]] = {}  # speed-ups to chart, by workload and size

    def _emit(self, line: str, is_for_page: bool = True) -> None:
        if is_for_page:
            self.lines.append(line)
        print(line, flush=True)

    def row(self, cells: dict[str, str], is_for_page: bool = True) -> None:
        if not self.lines:
            print(f"\n## {self.name}\n")
            self._emit(f"| {' | '.join(cells)} |")
            self._emit("|---|" + "--:|" * (len(cells) - 1))
        self._emit(f"| {' | '.join(cells.values())} |", is_for_page)

    def note(self, text: str) -> None:
        self._emit(f"\n{text}")

    @contextlib.contextmanager
    def attempt(self, label: str) -> Iterator[None]:
        """A row that fails is reported, and the others still run."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failed.append(f"{self.name}: {label}")


def machine(peers: Sequence[str]) -> str:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, TypeError):
        about = Path("/proc/cpuinfo").read_text()
        processor = re.search(r"model name\s*: (.*)", about)[1]
        processor += " (AVX-512)" if "avx512f" in about else " (AVX2)" * ("avx2" in about)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    libraries = dict.fromkeys(["numpy", "scipy", "llvmlite", *(PEERS[p].library for p in peers)])
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries)
    return (
        f"Measured on {processor}, {cores} cores, {platform.system()}, "
        f"with Python {platform.python_version()}, {versions}."
    )


def replaced(page: str, name: str, text: str) -> str:
    """`page` with `text` between the markers for `name`."""
    start, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    if start not in page or end not in page:
        raise ValueError(f"{PAGE} lacks the markers {start} and {end}")
    return f"{page.partition(start)[0]}{start}\n\n{text}\n\n{end}{page.partition(end)[2]}"


def write(table: Table, machine: str) -> None:
    text = "\n".join(table.lines)
    if table.bars:
        draw(table.bars, CHART)
        text = f"![Speed-up over the fastest peer]({CHART.name})\n\n{text}"
    page = replaced(PAGE.read_text(encoding="utf-8"), table.name, text)
    PAGE.write_text(replaced(page, "machine", machine), encoding="utf-8")


def draw(bars: dict[str, dict[str, float]], file: Path) -> None:
    """Speed-ups on a logarithmic axis. Bars start at 1, so losses point left."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1.2 + 0.42 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for size, offset, colour in [("small", -0.2, "#9ecae1"), ("large", 0.2, "#2171b5")]:
        found = {k + offset: sizes[size] for k, sizes in enumerate(bars.values()) if size in sizes}
        widths = [value - 1 for value in found.values()]
        drawn = axes.barh(list(found), widths, 0.4, left=1, color=colour, label=f"{size} input")
        axes.bar_label(drawn, [ratio(value) for value in found.values()], padding=3, fontsize=8)
    values = [1, *(value for sizes in bars.values() for value in sizes.values())]
    axes.set(xscale="log", xlim=(min(values) / 1.7, max(values) * 1.7))
    axes.set_xlabel("time of the fastest peer / time of adtransform")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(which="minor", labelbottom=False)
    axes.set_yticks(range(len(bars)), list(bars))
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None})
