"""Every example runs, and asserts its own answers."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
(ON_A_CLUSTER,) = (file for file in EXAMPLES if "dask" in file.read_text())
EXAMPLES.remove(ON_A_CLUSTER)
PLOTTING = [file for file in EXAMPLES if "--plot" in file.read_text()]


def frameworks(file):
    return re.findall(r"^import (pymc|torch)\b", file.read_text(), re.MULTILINE)


def run(file, monkeypatch, *arguments):
    for name in frameworks(file):
        pytest.importorskip(name)
    monkeypatch.setattr("sys.argv", [str(file), *arguments])
    runpy.run_path(str(file), run_name="__main__")


# Those that import a framework are slow, and `test_plot` runs them.
@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "file", [file for file in EXAMPLES if not frameworks(file)], ids=lambda file: file.stem
)
def test_example(file, monkeypatch, capsys):
    run(file, monkeypatch)
    assert capsys.readouterr().out


@pytest.mark.slow
def test_a_dask_cluster_on_loopback_matches_one_process():
    assert subprocess.check_output([sys.executable, ON_A_CLUSTER], text=True).startswith("shape")


@pytest.mark.slow
@pytest.mark.parametrize("file", PLOTTING, ids=lambda file: file.stem)
def test_plot(file, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    import matplotlib.pyplot as plt

    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gcf()))
    run(file, monkeypatch, "--plot")
    (figure,) = shown
    figure.canvas.draw()
    assert all(axes.has_data() for axes in figure.axes)
    plt.close(figure)
