"""Files that earlier releases wrote from stored/stored_model.py. They are never made again.

Format 1 is from release 0.1. Format 2, from release 0.2, added the source that a pickle carries.
"""

import pickle
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import cli  # noqa: F401
from differences import assert_close

FOLDER = Path(__file__).parent / "stored"
X, FORCES = np.array([0.0, 1.0, 3.0]), np.array([-2.0, -2.0, 4.0])


def stored(pattern):
    files = sorted(FOLDER.glob(f"*/{pattern}"))
    assert files
    return [pytest.param(file, id=f"{file.parent.name}/{file.name}") for file in files]


def check(got):
    assert_close(got["gradient"](X), (FORCES, 2.5))
    assert (got["gradient"].mode, got["gradient"].backend) == ("forward", "numpy")
    assert_close(got["hessian"](X), [2, 4, 2])
    assert got["second"](2.0) == 12
    assert got["vjp"](2.0)[1](2.0) == 24
    assert got["object"](1.0) == 3
    assert_close(got["decorated"](X), 2 * X)
    assert got["declared"](X, 1.0) == 2.5
    assert_close(got["batch"](np.stack([X, 2 * X]), 2.0), [FORCES, 2 * FORCES])


@pytest.mark.filterwarnings("ignore:.*__init__ missing:DeprecationWarning")  # Python 3.11's trees
@pytest.mark.parametrize("file", stored("by_name.pickle"))
def test_a_pickle_that_names_its_functions(file, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    check(pickle.loads(file.read_bytes()))


@pytest.mark.parametrize("file", stored("by_value.*.pickle"))
def test_a_pickle_that_carries_its_functions(file, monkeypatch):
    if f".{sys.implementation.cache_tag}." not in file.name:
        pytest.skip("bytecode is tied to one version of Python")
    monkeypatch.setitem(sys.modules, "stored_model", None)
    check(pickle.loads(file.read_bytes()))


@pytest.mark.parametrize("file", stored("built*.txt"))
def test_a_built_module_runs_and_can_be_built_again(file, cli):  # noqa: F811
    shutil.copy(file, "forces.py")
    shutil.copy(FOLDER / "stored_model.py", "model.py")
    assert_close(runpy.run_path("forces.py")["energy_dx"](X), FORCES)
    assert cli("build", "model.py:cube", "-o", "forces.py").status == 0
    assert runpy.run_path("forces.py")["cube_dx"](2.0) == 12
