import numpy as np
from golden_programs import V, energy, logistic_map

from adtransform import gradient
from adtransform.cli import main

HISTORY = np.zeros(3)


def remembering(x):
    HISTORY[0] += 1.0
    return x * x


def spectral(m):
    return np.linalg.eigvalsh(m)[-1]


def test_the_back_end_and_the_tape():
    assert "while the work is light" in (text := gradient(energy).explain(V, 1.0))
    assert "No tape" in text
    derivative = gradient(logistic_map, mode="reverse", backend="numba")
    derivative(3.2, 0.5, 10)
    assert "Back end: native." in derivative.explain()
    assert "x, a number, at golden_programs.py" in derivative.explain()


def test_the_line_that_is_not_native():
    assert "global array HISTORY" in gradient(remembering).explain(1.0)
    assert "return np.linalg.eigvalsh(m)[-1]" in gradient(spectral).explain(np.eye(9))


def test_the_command(capsys):
    assert main(["explain", "golden_programs:logistic_map", "--mode", "reverse"]) == 0
    assert "The tape holds" in capsys.readouterr().out


def test_a_notebook_shows_the_source_as_text():
    def tagged(x):
        if x < 0:
            raise ValueError("<script>")
        return x * x

    page = gradient(tagged)._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
