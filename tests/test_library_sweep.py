"""A sample of library_sweep.py."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from library_sweep import outcome


@pytest.mark.slow
def test_every_function_is_accepted_or_refused_at_a_line():
    script = Path(__file__).parent / "support/library_sweep.py"
    done = subprocess.run([sys.executable, script, "40"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert all(f"{library}: " in done.stdout for library in ("stdlib", "numpy", "scipy"))


@pytest.mark.parametrize(
    "name",
    [
        "base64:_85encode",  # its derivative's name would start with a digit
        "enum:Enum.__str__",  # an enumeration with no members
        "_threading_local:local.__setattr__",  # attribute names that are not constants
        "unittest.mock:NonCallableMock.__dir__",  # a class that intercepts attributes
        "unittest.mock:_Call.__new__",  # something else than a class, for tuple.__new__
        "numpy.polynomial._polybase:ABCPolyBase.__pow__",  # an abstract class
        "numpy._configtool:main",  # NumPy's, but not a pure function
    ],
)
def test_functions_that_once_tripped_the_compiler(name, capsys):
    assert outcome(pkgutil.resolve_name(name)) in ("accepted", "refused")
    assert capsys.readouterr() == ("", "")
