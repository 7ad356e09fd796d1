"""The `adtransform` command."""

from __future__ import annotations

import contextlib
import io
import os
import subprocess
import sys
import traceback
from collections.abc import Sequence

from adtransform.cli.options import parser
from adtransform.cli.targets import CommandError, described
from adtransform.errors import DifferentiationError


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    options = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and paths need not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    own_argv = sys.argv
    try:
        if argv is None and options.command == "build" and sys.flags.hash_randomization:
            return _again_with_fixed_hashes()
        with contextlib.chdir(os.curdir):  # the user's file may go elsewhere
            status: int = options.run(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader has seen enough, as `head` soon has
        sys.stdout = None
        return 0
    except KeyboardInterrupt:
        return 130
    except (CommandError, DifferentiationError, ModuleNotFoundError, OSError) as error:
        message = str(error)
    except BaseException as error:
        if os.environ.get("ADTRANSFORM_TRACEBACK"):
            traceback.print_exc()
        message = f"{options.command} failed with {described(error)}"
        message += "\nADTRANSFORM_TRACEBACK=1 shows where."
    finally:
        sys.argv = own_argv
    print(f"adtransform: {message}", file=sys.stderr)
    return 1


def _again_with_fixed_hashes() -> int:
    """The order of a set of strings varies between processes, and a built module must not.

    Sorting in the compiler would miss the sets that the user's file turns into lists and arrays.
    """
    code = f"import sys; sys.path[:] = {sys.path!a}; "
    code += "from adtransform.cli import main; sys.exit(main(sys.argv[1:]))"
    command = [sys.executable, *["-O"] * sys.flags.optimize, "-c", code, *sys.argv[1:]]
    status = subprocess.call(command, env={**os.environ, "PYTHONHASHSEED": "0"})
    return status if status >= 0 else 128 - status
