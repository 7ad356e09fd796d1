"""Values that are stored in real objects, or printed, and the code that could read them back.

A store and its possible readers share a *channel*, through which activity analysis sees the value
flow. A reader whose result needs a derivative is then refused.
"""

from __future__ import annotations

import io
import logging
import warnings

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.reach import Reaches, is_changeable, runs_unknown_code
from adtransform.frontend.core.values import class_of
from adtransform.ir.nodes import Operand, Statement, Var, is_array, variables
from adtransform.ir.types import PY_FLOAT, ListOf
from adtransform.origins import Origin
from adtransform.primitives import verbatim

# What is shown to a person can be caught in one of these.
_TRANSCRIPTS = (io.StringIO, logging.Handler, logging.LogRecord, warnings.WarningMessage)


def holder_of(store: Statement) -> Operand:
    """The object that it stores in, or the stream that it writes to. None for the console."""
    position = store.attrs.get("holder")
    return None if position is None else store.args[position]


def connect_readers(
    cx: Context, statements: list[Statement], aliases: Aliases, reaches: Reaches
) -> None:
    paths = {each.var: each.path for each in cx.inputs.inputs}
    readers = [s for s in statements if runs_unknown_code(s) or _describes_an_object(s)]
    readers = [reader for reader in readers if not reader.attrs.get("reads_nothing")]

    def shares_holder(store: Statement, reader: Statement) -> bool:
        holder = holder_of(store)
        objects = filter(is_changeable, reader.args)
        return isinstance(holder, Var) and aliases.root(holder) in map(aliases.root, objects)

    def may_read_later(store: Statement, reader: Statement) -> bool:
        holder = holder_of(store)
        if aliases.position[store] > aliases.horizon(reader):
            return False
        if any(issubclass(class_of(arg), _TRANSCRIPTS) for arg in variables(reader.args)):
            return True
        if not isinstance(holder, Var):
            return False
        if issubclass(class_of(holder), io.IOBase):  # a file can be read again by its name
            is_console = holder in paths and paths[holder].origin is Origin.PLATFORM
            return reader.op is verbatim.invoke and not is_console
        reach = reaches.of(reader)
        if holder in paths:
            return reach.is_open or reach.covers(cx.inputs, paths[holder])
        return reach.is_open or reach.code is not Origin.PLATFORM

    for store in (s for s in statements if "holder" in s.attrs and variables(s.args)):
        found = [r for r in readers if shares_holder(store, r) or may_read_later(store, r)]
        stored = [arg for arg in variables(store.args) if arg is not holder_of(store)]
        if found and store.op is verbatim.publish and any(map(_can_be_written, stored)):
            store.op = verbatim.invoke  # what reads it back gets the very same memory
        elif found:
            _open_channel(cx, store, found)


def _describes_an_object(statement: Statement) -> bool:
    return statement.op is verbatim.perform and bool(statement.results)


def _can_be_written(var: Var) -> bool:
    return is_array(var) or is_changeable(var) or isinstance(var.type, ListOf)


def _open_channel(cx: Context, store: Statement, readers: list[Statement]) -> None:
    channel = Var(PY_FLOAT)
    store.attrs = {**store.attrs, "sends": channel}
    line = store.location.statement if store.location else ""
    for reader in readers:
        with cx.out.acting(cx.out.role, reader.location):
            refusal = cx.error(
                "this may read back a differentiated value that was stored or printed, "
                "without its derivative",
                f"Keep the value in a variable, or wrap it in stop_gradient at `{line}`.",
            )
        receives = {**reader.attrs.get("receives", {}), channel: refusal}
        reader.attrs = {**reader.attrs, "receives": receives}
