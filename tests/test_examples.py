import runpy
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent.parent / "examples"
LAST_LINES = {
    "fit_epidemic.py": "infection 0.500, recovery 0.100",
    "projectile.py": "metres per m/s 1.75, per radian 10.65",
    "spring.py": "forces: [ 2.  2. -4.]",
}


@pytest.mark.parametrize("name", LAST_LINES)
def test_example(name, capsys):
    runpy.run_path(str(FOLDER / name), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1] == LAST_LINES[name]
