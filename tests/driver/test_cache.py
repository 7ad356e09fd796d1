"""The cache on disk: whatever happens to it, the answer is right."""

import os
import subprocess
import sys
import textwrap

import pytest

from adtransform import gradient
from adtransform.driver import cache

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")

SCRIPT = """
import math, os, resource, signal
import numpy as np
from adtransform import gradient

def waves(x):
    total = 0.0
    for value in x:
        total += math.sin(value)
    return total

{before}
derivative, x = gradient(waves, backend="numba"), np.zeros(400_000)
print(derivative(x).sum(), flush=True)
{after}
"""
RIGHT = "400000.0\n"


def start(folder, before="", after="", **environment):
    text = SCRIPT.format(before=textwrap.dedent(before), after=textwrap.dedent(after))
    script = folder / f"script{len(text)}.py"
    if not script.exists():
        script.write_text(text)
    environment = {**os.environ, "ADTRANSFORM_CACHE_DIR": str(folder / "cache"), **environment}
    return subprocess.Popen(
        [sys.executable, script], env=environment, stdout=subprocess.PIPE, text=True
    )


def output(*args, **kwargs):
    return start(*args, **kwargs).communicate(timeout=300)[0]


def test_a_forked_child_can_use_threads_and_a_damaged_entry_is_rebuilt(tmp_path):
    forking = """
        if os.fork() == 0:
            print(derivative(x).sum(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert output(tmp_path, after=forking) == RIGHT * 2
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0
    saved = list((tmp_path / "cache").rglob("*.nb[ci]"))
    assert saved
    for file in saved:
        file.write_bytes(file.read_bytes()[:100])
    assert output(tmp_path) == RIGHT


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*.py", "*.nbi", "*.nbc"])
def test_a_truncated_file_is_replaced(tmp_path, pattern):
    assert output(tmp_path) == RIGHT
    (file,) = (tmp_path / "cache").rglob(pattern)
    whole = file.stat().st_size
    file.write_bytes(file.read_bytes()[: whole // 2])
    assert [output(tmp_path), output(tmp_path)] == [RIGHT] * 2
    assert file.stat().st_size > whole // 2


@pytest.mark.slow
def test_processes_that_start_together(tmp_path):
    processes = [start(tmp_path) for _ in range(4)]
    assert [process.communicate(timeout=300)[0] for process in processes] == [RIGHT] * 4
    assert len(list((tmp_path / "cache").iterdir())) == 1


@pytest.mark.slow
@pytest.mark.parametrize("survived", [0, 1, 2])
def test_a_kill_in_the_middle_of_a_write(tmp_path, survived):
    """The source, Numba's index and the machine code are each written to a draft first."""
    dying = f"""
        replace, left = os.replace, [{survived}]
        def dying(draft, file):
            if "adtransform_native_" in str(file):
                if not left[0]:
                    os.truncate(draft, 10)
                    os.kill(os.getpid(), signal.SIGKILL)
                left[0] -= 1
            replace(draft, file)
        os.replace = dying
    """
    assert output(tmp_path, dying) == ""
    assert output(tmp_path) == RIGHT


@pytest.mark.slow
@pytest.mark.parametrize("room", [0, 4000])
def test_a_full_disk(tmp_path, room):
    full = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, -1))"
    assert output(tmp_path, full, PYTHONDONTWRITEBYTECODE="1") == RIGHT
    assert not list((tmp_path / "cache").rglob("*.nbc"))
    assert output(tmp_path) == RIGHT


def test_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # permissions would not stop root
    monkeypatch.delenv("ADTRANSFORM_CACHE_DIR")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    assert cache.directory().is_relative_to(tmp_path / "home")
    assert gradient(lambda x: x**5, backend="numba")(1.0) == 5
    assert cache.summary() == (0, 0)


@pytest.mark.parametrize("shared", ["cache", "entry", "parent"])
def test_it_is_not_used_if_others_can_write_to_it(tmp_path, monkeypatch, shared):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path / "cache"))
    name = cache.module_name("x = 1")
    file = cache.store(name, "x = 1")
    assert file.read_text() == "x = 1"
    {"entry": file.parent, "cache": tmp_path / "cache", "parent": tmp_path}[shared].chmod(0o777)
    assert cache.store(name, "x = 1") is None


def test_numbas_own_cache_folder_is_not_used_instead(tmp_path):
    assert output(tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "public")) == RIGHT
    assert not list((tmp_path / "public").rglob("*.nbc"))


def test_it_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "LARGEST_SIZE", 2500)
    files = []
    for k in range(5):
        source = str(k) * 1000
        files.append(cache.store(cache.module_name(source), source))
        os.utime(files[-1].parent, (k, k))
    assert [file.exists() for file in files] == [False, False, True, True, True]


@pytest.mark.parametrize("library", ["numba", "numpy", "llvmlite"])
def test_another_version_of_a_library_has_other_entries(library, monkeypatch):
    before = cache.module_name("x = 1")
    monkeypatch.setattr(f"{library}.__version__", "0.0")
    monkeypatch.setattr(cache, "_environment", cache._environment.__wrapped__)
    assert cache.module_name("x = 1") != before
