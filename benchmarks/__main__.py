"""Time adtransform beside its peers, and print the results as Markdown."""

from __future__ import annotations

import argparse
import importlib.util
import sys

from benchmarks import report
from benchmarks.sections import SECTIONS, Options
from benchmarks.tools import PEERS


def parse_arguments() -> argparse.Namespace:
    installed = [name for name, peer in PEERS.items() if importlib.util.find_spec(peer.library)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)"
    )
    parser.add_argument("-k", default="", metavar="TEXT", help="only rows whose name has this text")
    parser.add_argument(
        "--peers", default=",".join(installed), help="those to compare with (default: %(default)s)"
    )
    parser.add_argument(
        "--quick", action="store_true", help="small sizes and short timings, as a smoke test"
    )
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    arguments.peers = [name for name in arguments.peers.split(",") if name]
    for given, known in [(arguments.sections, SECTIONS), (arguments.peers, installed)]:
        for name in given:
            if name not in known:
                parser.error(f"{name!r} is not one of {', '.join(known)}")
    if arguments.write and (arguments.k or arguments.quick):
        parser.error("--write records whole sections at full size, so not with -k or --quick")
    if arguments.write and not {"jax", "autograd"} <= set(arguments.peers):
        parser.error("--write needs the peers jax and autograd: pip install '.[benchmarks]'")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    options = Options(arguments.k, tuple(arguments.peers), arguments.quick)
    machine = report.machine(options.peers)
    print(machine)
    failed = []
    for name in arguments.sections or SECTIONS:
        table = report.Table(name)
        SECTIONS[name](table, options)
        failed += table.failed
        if arguments.write and table.lines and not table.failed:
            report.write(table, machine)
    if failed:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
