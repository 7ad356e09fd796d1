"""The command line's grammar."""

from __future__ import annotations

import argparse
import importlib.metadata

from adtransform.cli import commands

KINDS = (
    "derivative",
    "gradient",
    "value_and_gradient",
    "jacobian",
    "hessian",
    "jvp",
    "vjp",
    "hvp",
)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="adtransform", description="Differentiate Python and NumPy functions."
    )
    top.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    subcommands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(run: commands.Command) -> argparse.ArgumentParser:
        added = subcommands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        added.set_defaults(run=run)
        return added

    show = command(commands.show)
    _add_generating_options(show)
    form = show.add_mutually_exclusive_group()
    form.add_argument("--ast", action="store_true", help="print the generated syntax tree")
    form.add_argument("--ir", action="store_true", help="print the optimised IR")

    build = command(commands.build)
    _add_generating_options(build)
    build.add_argument("-o", "--output", required=True, metavar="FILE", help="the module to write")
    build.add_argument(
        "--check", action="store_true", help="write nothing, and exit 1 if FILE is stale"
    )
    build.add_argument(
        "--shared",
        action="store_true",
        help="compile the loops to a library beside FILE",
    )

    explain = command(commands.explain)
    _add_generating_options(explain)
    _add_arguments(explain, required=False)

    check = command(commands.check)
    _add_target(check)
    _add_arguments(check, required=True)

    command(commands.cache).add_argument("action", choices=("info", "clear"))
    return top


def _version() -> str:
    try:
        return importlib.metadata.version("adtransform")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"


def _add_target(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "target",
        metavar="TARGET",
        help="file.py:function or package.module:function; "
        "a file or module alone means every derivative that it declares",
    )
    command.add_argument(
        "--wrt",
        action="append",
        help="a position, a parameter, or an element or field of one; separate several by commas",
    )


def _add_arguments(command: argparse.ArgumentParser, required: bool) -> None:
    command.add_argument(
        "--at",
        required=required,
        nargs="+",
        metavar="ARGS",
        help="the arguments as Python, such as '[1.0, 2.0], k=3'; lists of numbers become arrays",
    )


def _add_generating_options(command: argparse.ArgumentParser) -> None:
    _add_target(command)
    add = command.add_argument
    add("--kind", choices=KINDS, help="which transform (default: derivative)")
    add("--mode", choices=("auto", "forward", "reverse"))
    add("--order", type=int, help="differentiate this many times")
    add("--diagonal", action="store_const", const=True, help="only the diagonal of a Hessian")
    add("--sparse", action="store_const", const=True, help="a Jacobian or Hessian as a csc_array")
    add("--stacked", action="store_const", const=True, help="a Jacobian as one matrix")
    add("--types", default="", help="the kinds of argument, such as 'x: float64[:, :], n: int'")
    add("--no-fold", dest="fold", action="store_const", const=False, help="do not simplify")
    add("--backend", choices=("numpy", "numba"), help="plain NumPy, or loops for Numba")
    add("--name", help="what to call the generated function (default: <function>_d<wrt>)")
