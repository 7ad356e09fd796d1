"""The calls in NumPy's and SciPy's own examples are right or refused. See docstring_sweep.py."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "least_right"),
    [("numpy.linalg", 20), ("numpy.fft", 10), ("scipy.ndimage", 1), ("scipy.spatial.distance", 10)],
)
def test_nothing_is_wrong_or_crashes(module, least_right):
    script = Path(__file__).parent / "support/docstring_sweep.py"
    done = subprocess.run([sys.executable, script, module], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) right", done.stdout)[1]) >= least_right
