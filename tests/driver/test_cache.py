"""The cache on disk: whatever happens to it, the answer is right."""

import os
import subprocess
import sys
import textwrap

import pytest

from adtransform import gradient
from adtransform.driver import cache
from adtransform.llvm import jit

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
ENTRIES = 3  # the library, the kernel, and the two together for this translation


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
    saved = list((tmp_path / "cache").iterdir())
    assert saved
    for file in saved:
        file.write_bytes(file.read_bytes()[:100])
    assert output(tmp_path) == RIGHT


def test_an_entry_with_one_wrong_bit_or_another_name_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    cache.store("key", b"code")
    assert cache.fetch("key") == b"code"
    whole = cache.file_for("key").read_bytes()
    cache.file_for("key").rename(cache.file_for("other"))
    cache.file_for("key").write_bytes(whole[:-1] + b"d")
    assert cache.fetch("key") is cache.fetch("other") is None


@pytest.mark.slow
def test_processes_that_start_together(tmp_path):
    processes = [start(tmp_path) for _ in range(4)]
    assert [process.communicate(timeout=300)[0] for process in processes] == [RIGHT] * 4
    assert len(list((tmp_path / "cache").iterdir())) == ENTRIES


@pytest.mark.slow
@pytest.mark.parametrize("survived", range(ENTRIES))
def test_a_kill_in_the_middle_of_a_write(tmp_path, survived):
    """Each entry is written to a draft first."""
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
@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_disk(tmp_path, room):
    full = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, -1))"
    assert output(tmp_path, full, PYTHONDONTWRITEBYTECODE="1") == RIGHT
    assert not list((tmp_path / "cache").iterdir())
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
    cache.store("key", b"code")
    assert cache.fetch("key") == b"code"
    places = {"entry": cache.file_for("key"), "cache": tmp_path / "cache", "parent": tmp_path}
    places[shared].chmod(0o777)
    assert cache.fetch("key") is None


def test_it_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "LARGEST_SIZE", 2500)
    for k, key in enumerate("abcde"):
        cache.store(key, bytes(1000))
        os.utime(cache.file_for(key), (k, k))
    assert [key for key in "abcde" if cache.fetch(key)] == ["c", "d", "e"]


@pytest.mark.parametrize("change", ["llvmlite", "processor"])
def test_another_compiler_or_processor_has_other_entries(change, tmp_path, monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(tmp_path))
    assert gradient(lambda x: x**7, backend="numba")(1.0) == 7
    before = cache.summary().entries
    if change == "llvmlite":
        monkeypatch.setattr("llvmlite.__version__", "0.0")
    else:
        monkeypatch.setattr(jit, "host", lambda: ("generic", ""))
    assert gradient(lambda x: x**7, backend="numba")(1.0) == 7
    assert cache.summary().entries > before
