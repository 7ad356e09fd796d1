"""Runs the command line in this process, which is much quicker than starting Python each time."""

import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from adtransform.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), "utf-8")


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*argv):
        path = list(sys.path)
        try:
            status = main(argv)
        except SystemExit as stop:
            status = stop.code
        finally:
            sys.path[:] = path
            for name, module in list(sys.modules.items()):
                if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                    del sys.modules[name]
        return Outcome(status, *capfd.readouterr())

    return run
