"""The manual is true: its code runs, its tables hold, and its generated parts are current."""

import doctest
import importlib.util
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adtransform

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
CONVENTIONS = re.findall(
    r"^\| `(.+?)` \| `(.+?)` \| (.+?) \|", (DOCS / "conventions.md").read_text(), re.MULTILINE
)


def load(file):
    spec = importlib.util.spec_from_file_location(file.stem, file)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(
    "page",
    [
        "tutorial.md",
        "api.md",
        "coming-from.md",
        pytest.param("integrations.md", marks=pytest.mark.slow),
        pytest.param("frameworks.md", marks=pytest.mark.slow),
    ],
)
def test_code_blocks_run_and_print_what_is_shown(page, tmp_path):
    blocks = BLOCK.findall((DOCS / page).read_text())
    for name in re.findall(r"^import (jax|pytensor|torch)$", (DOCS / page).read_text(), re.M):
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
    script = tmp_path / "page.py"
    script.write_text("\n".join(code for code, _ in blocks))
    # In a process of its own, since custom rules are global.
    run = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert blocks and run.returncode == 0, run.stderr
    shown = "".join(output for _, output in blocks)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, run.stdout, flags), run.stdout


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("expression", "point", "cell"), CONVENTIONS)
def test_conventions(expression, point, cell, mode, backend, tmp_path):
    file = tmp_path / "convention.py"
    file.write_text(
        "import math\nimport numpy as np\nfrom scipy import special, stats\n"
        f"from adtransform import *\nf = lambda x: {expression}\n"
    )
    slope = adtransform.derivative(load(file).f, mode=mode, backend=backend)
    stated = cell.strip("`")
    x, expected = (eval(text, {"nan": math.nan, "inf": math.inf}) for text in (point, stated))
    x = np.array(x) if isinstance(x, list) else x
    if isinstance(expected, type):
        with pytest.raises(expected):
            slope(x)
    else:
        np.testing.assert_allclose(slope(x), expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
        target = DOCS / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.fixture
def generator():
    module = load(DOCS / "make_supported.py")
    if f"The tables are for {module.versions()}." not in module.PAGE.read_text():
        pytest.skip("supported.md was made with other versions of Python, NumPy or SciPy")
    return module


def test_every_supported_function_is_listed(generator):
    listed = set()
    for namespace, names in re.findall(
        r"^\| `([\w.]+)` \| .*? \| (.*) \|$", generator.PAGE.read_text(), re.MULTILINE
    ):
        listed |= {(namespace, name) for name in names.split(", ")}
    assert not generator.unlisted()
    assert listed == {
        (namespace, name)
        for namespace in " ".join(generator.LIBRARIES.values()).split()
        for name, _ in generator.supported_names(namespace)
    }, "run python docs/make_supported.py"


@pytest.mark.slow
def test_the_supported_page_is_current(generator):
    assert generator.PAGE.read_text() == generator.page(), "run python docs/make_supported.py"


def test_every_benchmark_has_its_place(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import report, sections

    page = report.PAGE.read_text(encoding="utf-8")
    for name in ["machine", *sections.SECTIONS]:
        once = report.replaced(page, name, "new figures")
        assert "new figures" in once and report.replaced(once, name, "new figures") == once


@pytest.mark.slow
def test_a_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks", "workloads", "-k", "garch", "--quick"]
    output = subprocess.check_output([*command, "--peers", "handwritten"], cwd=ROOT, text=True)
    assert "| garch | loop |" in output
