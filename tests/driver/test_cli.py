import codecs
import importlib.metadata
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from commands import cli, write  # noqa: F401

MODEL = """\
import math

import numpy as np

from adtransform import derivative, gradient

print("loading")


def energy(x, k):
    total = 0.0
    for i in range(len(x) - 1):
        stretch = x[i + 1] - x[i]
        total += 0.5 * k * stretch**2
    return total


def line(x, y, c):
    return math.sin(c) * x + y


@derivative(wrt="y", order=2)
def cubic(x, y):
    return x * y**3


@derivative(of=energy, wrt="k")
def stiffness_slope(x: np.ndarray, k: float) -> float: ...


force = gradient(energy)


class Spring:
    def energy(self, x):
        return 0.5 * self.k * x**2


def rough(x):
    return math.floor(x * 1e12) / 1e12
"""


@pytest.fixture(autouse=True)
def model(cli):
    write("model.py", MODEL)


def loaded(source):
    namespace = {}
    exec(source, namespace)
    return namespace


def test_show_prints_only_runnable_code(cli):
    status, out, err = cli("show", "model.py:energy")
    assert (status, err) == (0, "loading\n")
    assert out.startswith("# For x: float64[:], k: float\n") and "\x1b" not in out
    assert list(loaded(out)["energy_dx"]([0.0, 1.0, 3.0], 2.0)) == [-2.0, -2.0, 4.0]


def test_folding_can_be_turned_off(cli):
    assert cli("show", "model.py:line").out.endswith("    return math.sin(c)\n")
    assert "* 1.0" in cli("show", "model.py:line", "--no-fold").out


@pytest.mark.parametrize(
    ("argv", "name", "args", "expected"),
    [
        (["model.py:line", "--wrt", "y"], "line_dy", (1.0, 2.0, 0.0), 1.0),
        (["model:line", "--wrt", "1,c"], "line_dy_dc", (5.0, 2.0, 0.0), (1.0, 5.0)),
        (["model.py:line", "--mode", "reverse", "--name", "g"], "g", (1.0, 2.0, 0.0), 0.0),
        (["model.py:line", "--kind", "jvp"], "line_jvp", (1.0, 1.0, 2.0, 0.0), (2.0, 0.0)),
        (["model.py:cubic"], "cubic_d2y", (2.0, 1.0), 12.0),
        (["model.py:cubic", "--order", "1"], "cubic_dy", (2.0, 1.0), 6.0),
        (["model.py:cubic", "--kind", "gradient", "--wrt", "x"], "cubic_dx", (1.0, 2.0), 8.0),
        (["model.py:stiffness_slope"], "stiffness_slope", ([0.0, 2.0], 1.0), 2.0),
    ],
)
def test_show_options(cli, argv, name, args, expected):
    assert loaded(cli("show", *argv).out)[name](*args) == expected


def test_a_method_is_differentiated_by_what_follows_self(cli):
    assert "def energy_dx(self, x):" in cli("show", "model.py:Spring.energy").out


def test_a_file_alone_means_the_derivatives_that_it_declares(cli):
    write("other.py", "from model import cubic, derivative, line\nown = derivative(line)\n")
    for file, names in [("model.py", "cubic_d2y stiffness_slope force"), ("other.py", "own")]:
        lines = cli("show", file).out.splitlines()
        assert [s[4 : s.index("(")] for s in lines if s.startswith("def ")] == names.split()


def test_a_file_in_a_package_can_import_its_siblings(cli):
    write("pack/__init__.py", "")
    write("pack/base.py", "def square(x):\n    return x * x\n")
    write("pack/top.py", "from .base import square\ndef f(x):\n    return square(x)\n")
    for target in ("pack/top.py:f", "pack.top:f"):
        assert loaded(cli("show", target).out)["f_dx"](4.0) == 8.0


def test_a_file_may_share_its_name_with_a_loaded_module(cli):
    write("types.py", "def f(x):\n    return 3.0 * x\n")
    assert loaded(cli("show", "types.py:f").out)["f_dx"](1.0) == 3.0


def test_trees(cli):
    assert "FunctionDef(\n      name='line_dx'" in cli("show", "model.py:line", "--ast").out
    assert "block(%c.0: float):" in cli("show", "model.py:line", "--ir").out


def test_show_native_code(cli):
    status, out, _ = cli("show", "model.py:force", "--backend", "numba")
    assert status == 0 and "def force" in out
    assert out != cli("show", "model.py:force").out


GREEK = "# Größe\ndef größe(é):\n\tif é > 0:\n\t\treturn é * é  # carré\n\treturn -é\n"


@pytest.mark.parametrize(
    "content",
    [
        GREEK.encode(),
        GREEK.replace("\n", "\r\n").encode(),
        GREEK.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + GREEK.encode(),
        f"# coding: latin-1\n{GREEK}".encode("latin-1"),
        GREEK.rstrip().encode(),
    ],
    ids=["tabs", "crlf", "cr", "bom", "latin-1", "no-final-newline"],
)
def test_source_files_as_editors_save_them(cli, content):
    Path("mödel 2.py").write_bytes(content)
    assert cli("build", "mödel 2.py:größe", "--mode", "reverse", "-o", "out.py").status == 0
    assert loaded(Path("out.py").read_bytes())["größe_dé"](3.0) == 6.0


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["modle.py:energy"], "no such file: modle.py; did you mean model.py"),
        (["modle:energy"], "no module named modle; did you mean model?"),
        (["model.py:enrgy"], "model.py has no function enrgy; did you mean energy?"),
        (["model.py:math"], "math in model.py is a module, not a function"),
        (["model.py:energy", "--wrt", "kk"], "did you mean 'k'?"),
        (["model.py:energy", "--wrt", "5"], "the function has 2 positional parameters"),
        (["model.py:energy", "--types", "x: flot64"], "did you mean 'float64'?"),
        (["model.py:energy", "--types", "x: float"], "This assumed x: float, k: float."),
        (["model.py:energy", "--kind", "jvp", "--order", "2"], "--order does not apply to a jvp"),
        (["model.py:energy", "--name", "a b"], "--name must be an identifier"),
        (["model.py:energy", "--name", "class"], "--name must be an identifier"),
        (["model.py", "--name", "g"], "--name needs one function"),
        (["broken.py:f"], "broken.py, line 2: SyntaxError"),
        (["failing.py:f"], "importing failing.py raised ModuleNotFoundError"),
        (["script.py:f"], "importing script.py ended the program"),
        (
            ["plain.py"],
            "plain.py declares no derivatives; name one as plain.py:function (it has f)",
        ),
        (["plain.py:f"], "no derivative is known for scipy.special.struve"),
    ],
)
def test_mistakes_get_a_short_message_and_leave_the_output_whole(cli, argv, message):
    write("broken.py", "def f(x):\n    return x +\n")
    write("failing.py", "import a_module_that_is_not_there\n")
    write("script.py", "raise SystemExit(0)\n")
    write("plain.py", "from scipy.special import struve\ndef f(x):\n    return struve(x, 1.0)\n")
    cli("build", "model.py:line", "-o", "out.py")
    before = Path("out.py").read_bytes()
    for status, out, err in (cli("show", *argv), cli("build", *argv, "-o", "out.py")):
        assert (status, out) == (1, "")
        assert message in err and "Traceback" not in err and len(err.splitlines()) < 10
    assert Path("out.py").read_bytes() == before


def test_build_never_overwrites_what_it_did_not_generate(cli):
    status, _, err = cli("build", "model.py:line", "-o", "model.py")
    assert status == 1 and "was not generated by adtransform build" in err
    assert Path("model.py").read_text() == MODEL


def test_an_interrupted_write_leaves_the_old_module(cli, monkeypatch):
    cli("build", "model.py:line", "-o", "out.py")
    before, files = Path("out.py").read_bytes(), set(Path().iterdir())

    def run_out_of_space(path, contents):
        path.write_text(contents[:50].decode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", run_out_of_space)
    status, _, err = cli("build", "model.py:energy", "-o", "out.py")
    assert status == 1 and "No space left" in err
    assert (Path("out.py").read_bytes(), set(Path().iterdir())) == (before, files)


def test_rebuilding_keeps_the_file_mode(cli):
    cli("build", "model.py:line", "-o", "out.py")
    os.chmod("out.py", 0o640)
    cli("build", "model.py:energy", "-o", "out.py")
    assert "energy_dx" in Path("out.py").read_text()
    assert stat.S_IMODE(os.stat("out.py").st_mode) == 0o640


def test_check_reports_a_stale_module_and_writes_nothing(cli):
    build = "build", "model.py:line", "-o", "out.py"
    assert "out.py is missing" in cli(*build, "--check").err
    cli(*build)
    Path("out.py").write_bytes(before := Path("out.py").read_bytes().replace(b"\n", b"\r\n"))
    assert cli(*build, "--check").status == 0
    write("model.py", MODEL.replace("math.sin(c)", "math.cos(c)"))
    status, _, err = cli(*build, "--check")
    assert status == 1 and "out.py is stale" in err
    assert Path("out.py").read_bytes() == before


@pytest.mark.parametrize(
    "argv",
    [
        ["model.py:energy", "--at", "[0, 1.5, -2], k=3"],
        ["model.py:force", "--at", "np.linspace(0, 1, 4)", "-2.0", "--wrt", "x,k"],
        ["model.py:cubic", "--at", "1.0, 2.0"],
    ],
)
def test_check_passes(cli, argv):
    status, out, _ = cli("check", *argv)
    assert status == 0 and "agree with finite differences" in out


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["model.py:rough", "--at", "0.3"], "disagrees with finite differences in 1 entry"),
        (["model.py:energy", "--at", "[1.0]"], "--at does not fit energy"),
        (["model.py:energy", "--at", "[1.0"], "cannot read --at"),
        (["model.py:energy", "--at", "1.0, 2.0"], "calling energy raised TypeError"),
    ],
)
def test_check_fails(cli, argv, message):
    status, out, err = cli("check", *argv)
    assert status == 1 and message in out + err


def test_cache(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ADTRANSFORM_CACHE_DIR", str(folder := tmp_path / "cache"))
    call = (
        "import adtransform, model; adtransform.gradient(model.line, backend='numba')(1., 2., 3.)"
    )
    subprocess.run([sys.executable, "-c", call], check=True)
    full = cli("cache", "info").out
    assert str(folder) in full and any(folder.iterdir())
    assert cli("cache", "clear").status == 0
    assert not any(folder.iterdir()) and cli("cache", "info").out != full


def test_version(cli):
    assert cli("--version").out == f"adtransform {importlib.metadata.version('adtransform')}\n"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
def test_a_terminal_gets_colour(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "adtransform", "show", "model.py:line"]
    subprocess.run(command, stdout=terminal, check=True)
    shown = os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)
    assert b"\x1b[" in shown and b"line_dx" in shown


def test_a_script_is_run_with_no_arguments_of_its_own(cli):
    write("sized.py", "import sys\nN = len(sys.argv)\ndef f(x):\n    return N * x\n")
    argv = sys.argv
    assert cli("build", "sized.py:f", "-o", "out.py").status == 0
    assert loaded(Path("out.py").read_text())["f_dx"](1.0) == 1 and sys.argv is argv


def test_a_script_that_changes_folder_does_not_move_the_output(cli, tmp_path):
    write("data/scale.txt", "3")
    text = "import os\nos.chdir('data')\nK = float(open('scale.txt').read())\n"
    write("moving.py", text + "def f(x):\n    return K * x\n")
    for extra in ([], ["--check"]):
        assert cli("build", "moving.py:f", "-o", "out.py", *extra).status == 0
    assert loaded((tmp_path / "out.py").read_text())["f_dx"](1.0) == 3


@pytest.mark.parametrize("folder", ["analysis", "json"])
@pytest.mark.parametrize("file", ["decoder.py", "decoder.v2.py"])
def test_a_script_in_a_package_imports_its_neighbours_by_name(cli, folder, file):
    write(f"{folder}/__init__.py", "")
    write(f"{folder}/helper.py", "def square(x):\n    return x * x\n")
    write(f"{folder}/{file}", "import helper\ndef f(x):\n    return helper.square(x)\n")
    assert loaded(cli("show", f"{folder}/{file}:f").out)["f_dx"](4.0) == 8


@pytest.mark.slow
def test_a_built_module_does_not_depend_on_the_hash_seed():
    text = """
        import numpy as np
        SIZES = np.array([len(name) for name in {"a", "bb", "ccc", "dddd"}])
        def f(x):
            return np.sum(SIZES * x) + sum(x ** len(name) for name in {"a", "bb", "ccc"})
    """
    write("sets.py", text)
    command = [sys.executable, "-m", "adtransform", "build", "sets.py:f", "--types", "x: float"]
    for seed, extra in [("1", []), ("2", ["--check"])]:
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([*command, "-o", "out.py", *extra], env=environment, check=True)
    assert loaded(Path("out.py").read_text())["f_dx"](1.0) == 16


def test_shown_code_does_not_declare_an_encoding(cli):
    write("coded.py", "def f(encoding):\n    return encoding * encoding\n")
    assert loaded(cli("show", "coded.py:f").out.encode())["f_dencoding"](2.0) == 4


@pytest.mark.parametrize("error", [AssertionError("no rule"), GeneratorExit("no rule")])
def test_a_fault_in_the_compiler_is_told_in_brief(cli, monkeypatch, error):
    def fail(*args):
        raise error

    monkeypatch.setattr("adtransform.driver.program.translate_tied", fail)
    status, out, err = cli("show", "model.py:line")
    assert (status, out) == (1, "") and "no rule" in err and "Traceback" not in err
