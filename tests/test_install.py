"""The package as users get it: a wheel, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
USE = """\
import math
import adtransform

@adtransform.derivative
def f(x, y):
    return math.sin(x * y)

if __name__ == "__main__":
    print(f(0.0, 2.0), adtransform.derivative(f.primal, backend="numba")(0.0, 3.0))
    print(adtransform.__file__)
"""


@pytest.mark.slow
def test_the_wheel_holds_the_library_and_the_command(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "adtransform", source / "adtransform")
    for file in (ROOT / "pyproject.toml", *ROOT.glob("README.md")):
        shutil.copy(file, source)
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation"]
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, source], check=True)
    subprocess.run(
        [*pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl")], check=True
    )
    shutil.rmtree(source)
    (tmp_path / "use.py").write_text(USE)

    def run(*command):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    installed = site / "adtransform"
    assert run(sys.executable, "use.py").splitlines() == ["2.0 3.0", str(installed / "__init__.py")]
    assert "math.cos(x * y)" in run(site / "bin" / "adtransform", "show", "use.py")
    assert (installed / "py.typed").is_file()
