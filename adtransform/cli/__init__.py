"""The `adtransform` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from adtransform.cli.options import parser
from adtransform.cli.targets import CommandError
from adtransform.errors import DifferentiationError


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    options = parser().parse_args(argv)
    try:
        status: int = options.run(options)
    except BrokenPipeError:  # the reader has seen enough, as `head` soon has
        sys.stdout = None
        return 0
    except KeyboardInterrupt:
        return 130
    except (CommandError, DifferentiationError, ModuleNotFoundError, OSError) as error:
        print(f"adtransform: {error}", file=sys.stderr)
        return 1
    return status
