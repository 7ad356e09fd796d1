"""A sample of library_sweep.py. It imports everything, so it gets a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_every_function_is_accepted_or_refused_at_a_line():
    script = Path(__file__).with_name("library_sweep.py")
    done = subprocess.run([sys.executable, script, "40"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert all(f"{library}: " in done.stdout for library in ("stdlib", "numpy", "scipy"))
