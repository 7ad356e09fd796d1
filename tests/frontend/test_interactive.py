"""Functions that were typed into a notebook or the REPL."""

import subprocess
import sys
import textwrap

CELLS = [
    "import math\nfrom adtransform import derivative",
    "def shape(x):\n    return x * x",
    "@derivative\ndef slope(x):\n    return 3 * shape(x)\n\nprint(slope(2.0))",
    "def shape(x):\n    return math.sin(x)",
    "print(slope(0.0))",
    "%time scale = 2\nprint(derivative(lambda x: scale * x)(1.0), derivative(lambda x: -x)(1.0))",
    "%%capture\ndef cubed(x):\n    return x**3",
    "print(derivative(cubed)(1.0))",
    "shown = get_ipython().display_formatter.format(slope)[0]['text/html']",
    "print('cos' in shown and '<span' in shown)",
]


def test_notebook_cells(tmp_path):
    script = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})
        for cell in {CELLS!r}:
            shell.run_cell(cell, store_history=True).raise_error()
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True
    )
    printed = [line for line in done.stdout.splitlines() if "time" not in line]
    assert printed == ["12.0", "3.0", "2.0 -1.0", "3.0", "True"], done.stderr


def test_the_repl():
    typed = (
        "from adtransform import derivative\ndef f(x):\n    return x * x\n\nderivative(f)(3.0)\n"
    )
    done = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    if sys.version_info >= (3, 13):
        assert done.stdout == "6.0\n", done.stderr
    else:
        assert "kept no source for it; define it in a file, a notebook or IPython" in done.stderr
