"""The benchmarks time what they say that they time."""

import subprocess
import sys
from pathlib import Path

import pytest

from adtransform import gradient

ROOT = Path(__file__).parent.parent

pytestmark = pytest.mark.slow


def test_warming_up_ends_with_native_code(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    from benchmarks import latency, measuring

    slope, args = gradient(lambda *args: latency.river_misfit(*args)), latency.river(days=50)
    slope(*args)
    measuring.warm_up(lambda: slope(*args))
    assert "\nBack end: native" in slope.explain(*args)


@pytest.mark.parametrize(
    ("section", "row"),
    [("untuned", "sales_forecast"), ("latency", "longest"), ("growth", "native result, scalar")],
)
def test_a_row_passes_its_own_checks(section, row):
    command = [sys.executable, "-m", "benchmarks", section, "-k", row, "--quick", "--peers="]
    assert row in subprocess.check_output(command, cwd=ROOT, text=True)
