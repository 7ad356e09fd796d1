"""Where native code meets Python: a kernel's entry, and its calls back."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from adtransform.ir.types import COMPLEX128, FLOAT64, INT64, Array, DType, ListOf, Scalar, Type
from adtransform.llvm import EXPORTS, library, memory, numbers
from adtransform.llvm.memory import Reference, Value
from adtransform.llvm.numbers import Number, converted
from adtransform.llvm.text import Body, Module
from adtransform.runtime.assembly.watches import PYTHON_RAISED, WATCH_FIELDS

_IMPORT = re.compile(r"adtransform_((?:loop|data|dtype|builtin|limit)_.*)")
_METH_FASTCALL = 0x80
Typed = tuple[Type, Value]


def rank_of(type_: Type) -> int:
    return len(type_.shape) if isinstance(type_, Array) else 0


def start_call(body: Body, first: str, callbacks: str) -> None:
    """Define %call. `first` is the call that this is one thread of, or else itself."""
    body.slots.append(f"%call = alloca [{library.CALL_SIZE} x i8], align 8")
    watch = [("ptr", first) if name == "first" else ("i64", "0") for name in WATCH_FIELDS]
    body.pack("%call", [*watch, ("ptr", "null"), ("ptr", callbacks)])


def imported(body: Body, name: str) -> str:
    body.module.include({f"adtransform_{name}": ""})  # `export` defines it
    return body.let(f"load ptr, ptr @adtransform_{name}")


def _python(body: Body, result: str, name: str, *objects: str) -> str:
    return body.call(result, name, [("ptr", each) for each in objects])


def _is_calm(body: Body) -> str:
    return body.let(f"icmp eq ptr {_python(body, 'ptr', 'PyErr_Occurred')}, null")


def _take_number(body: Body, item: str, dtype: DType) -> Number:
    if dtype.kind == "c":
        whole = _python(body, "ptr", "PyObject_CallOneArg", imported(body, "builtin_complex"), item)
        exists = body.let(f"icmp ne ptr {whole}, null")
        either = body.let(f"select i1 {exists}, ptr {whole}, ptr {item}")
        parts = [
            _python(body, "double", f"PyComplex_{x}AsDouble", either) for x in ("Real", "Imag")
        ]
        _python(body, "void", "Py_DecRef", whole)
        return converted(body, Number(COMPLEX128, parts), dtype)
    wide, name = {
        "f": (FLOAT64, "PyFloat_AsDouble"),
        "i": (INT64, "PyLong_AsLongLong"),
        "u": (INT64, "PyLong_AsUnsignedLongLongMask"),
        "b": (np.dtype("int32"), "PyObject_IsTrue"),
    }[dtype.kind]
    return converted(
        body, Number(wide, [_python(body, numbers.part_type(wide), name, item)]), dtype
    )


def _take(
    body: Body, items: Sequence[str], types: Sequence[Type], adopts: bool, failed: str
) -> tuple[list[Value], list[str]]:
    """The objects as native values, and the references to drop once those are not needed.

    With `adopts`, each array is held by a block, and so may be handed on to Python.
    """
    taken: list[Number | str] = []
    for item, type_ in zip(items, types):
        assert isinstance(type_, Scalar | Array)
        if isinstance(type_, Scalar):
            taken.append(_take_number(body, item, type_.dtype))
        else:
            dtype = imported(body, f"dtype_{type_.dtype.name}")
            given = [("ptr", item), ("ptr", dtype), ("i32", str(rank_of(type_)))]
            taken.append(body.call("ptr", "adtransform_take_array", given))
    held = [each for each in taken if isinstance(each, str)]

    def give_up_unless(condition: str) -> None:
        with body.unless(condition):
            for array in held:
                _python(body, "void", "Py_DecRef", array)
            body.require("false", failed)

    give_up_unless(_is_calm(body))
    values: list[Value] = []
    for each, type_ in zip(taken, types):
        if isinstance(each, Number):
            values.append(each)
            continue
        data, _, shape = body.unpack(body.word_at(each, object.__basicsize__ // 8), ["ptr"] * 3)
        block = _python(body, "ptr", "adtransform_adopt", "%call", each) if adopts else "null"
        if adopts:
            give_up_unless(body.let(f"icmp ne ptr {block}, null"))
        values.append(Reference(data, block, body.unpack(shape, ["i64"] * rank_of(type_))))
    return values, held


def _give_number(body: Body, value: Number) -> str:
    wide, name = {
        "f": (FLOAT64, "PyFloat_FromDouble"),
        "c": (COMPLEX128, "PyComplex_FromDoubles"),
        "i": (INT64, "PyLong_FromLongLong"),
        "u": (INT64, "PyLong_FromUnsignedLongLong"),
        "b": (np.dtype("long"), "PyBool_FromLong"),
    }[value.dtype.kind]
    return body.call("ptr", name, converted(body, value, wide).leaves)


def _give_list(body: Body, items: memory.List) -> str:
    length, position = items.length(), body.on_stack(8)
    made = body.call("ptr", "PyList_New", [("i64", length)])
    test, done = body.name("b"), body.name("b")
    body.do(f"store i64 0, ptr {position}")
    body.require(body.let(f"icmp ne ptr {made}, null"), done)
    body.do(f"br label %{test}")
    body.begin(test)
    index = body.let(f"load i64, ptr {position}")
    body.require(body.let(f"icmp slt i64 {index}, {length}"), done)
    item = _give(body, items.element, items.item(index))
    body.call("i32", "PyList_SetItem", [("ptr", made), ("i64", index), ("ptr", item)])
    body.do(f"store i64 {body.let(f'add i64 {index}, 1')}, ptr {position}")
    body.do(f"br label %{test}")
    body.begin(done)
    return made


def _give(body: Body, type_: Type, value: Value) -> str:
    """A new object, or null."""
    if isinstance(value, Number):
        return _give_number(body, value)
    if isinstance(type_, ListOf):
        return _give_list(body, memory.List(body, value, type_, "results"))
    assert isinstance(type_, Array)
    shape, size = body.on_stack(8 * len(value.dims) + 8), str(type_.dtype.itemsize)
    body.pack(shape, value.leaves[2:])
    for dim in value.dims:
        size = body.let(f"mul i64 {size}, {dim}")
    dtype, rank = imported(body, f"dtype_{type_.dtype.name}"), str(len(value.dims))
    given = [*value.leaves[:2], ("ptr", dtype), ("i32", rank), ("ptr", shape), ("i64", size)]
    return body.call("ptr", "adtransform_give_array", given)


def _give_all(body: Body, values: Sequence[Typed], is_tuple: bool, failed: str) -> str:
    made = (
        body.call("ptr", "PyTuple_New", [("i64", str(len(values)))])
        if is_tuple
        else _give(body, *values[0])
    )
    body.require(body.let(f"icmp ne ptr {made}, null"), failed)
    for position, value in enumerate(values if is_tuple else ()):
        item = _give(body, *value)
        body.call("i32", "PyTuple_SetItem", [("ptr", made), ("i64", str(position)), ("ptr", item)])
    with body.unless(_is_calm(body)):
        _python(body, "void", "Py_DecRef", made)
        body.require("false", failed)
    return made


def call_back(
    body: Body, number: int, objects: Number, args: Sequence[Typed], results: Sequence[Type]
) -> list[Value]:
    """Run one of the kernel's callbacks; see runtime/bridges.py."""
    lock, raised, onward = body.call("i32", "PyGILState_Ensure", []), body.name("b"), body.name("b")
    table = body.let(f"load ptr, ptr {body.word_at('%call', library.CALLBACKS_AT)}")

    def item(of: str, position: int) -> str:
        return body.call("ptr", "PyTuple_GetItem", [("ptr", of), ("i64", str(position))])

    packed, given = _give_all(body, args, True, raised), body.on_stack(16)
    body.pack(
        given, [("ptr", body.let(f"inttoptr i64 {objects.parts[0]} to ptr")), ("ptr", packed)]
    )
    how = [("ptr", item(table, number)), ("ptr", given), ("i64", "2"), ("ptr", "null")]
    outcome = body.call("ptr", "PyObject_Vectorcall", how)
    _python(body, "void", "Py_DecRef", packed)
    body.require(body.let(f"icmp ne ptr {outcome}, null"), raised)
    unusable = body.name("b")
    values, held = _take(
        body, [item(outcome, k) for k in range(len(results))], results, True, unusable
    )
    for each in (*held, outcome):
        _python(body, "void", "Py_DecRef", each)
    body.call("void", "PyGILState_Release", [("i32", lock)])
    body.do(f"br label %{onward}")
    body.begin(unusable)
    _python(body, "void", "Py_DecRef", outcome)
    body.do(f"br label %{raised}")
    body.begin(raised)
    body.call("void", "PyGILState_Release", [("i32", lock)])
    body.call("void", "adtransform_note", [("ptr", "%call"), ("i64", str(PYTHON_RAISED))])
    body.do("br label %failed")
    body.begin(onward)
    return [value._replace(dims=()) if isinstance(value, Reference) else value for value in values]


def define_entry(
    module: Module,
    params: Sequence[Type],
    results: Sequence[Type],
    calls_back: bool,
    is_brief: bool,
) -> None:
    """A Python builtin that runs @kernel, and returns its results, or None if it bailed out.

    It keeps the GIL only if the kernel `is_brief`.
    """
    body = Body(module)
    start_call(body, "%call", "%callbacks")
    values, held = _take(
        body, body.unpack("%args", ["ptr"] * len(params)), params, calls_back, "refused"
    )
    kinds = [memory.leaf_types(type_, rank_of(type_)) for type_ in results]
    out = body.on_stack(8 * sum(map(len, kinds)))
    thread = "" if is_brief else _python(body, "ptr", "PyEval_SaveThread")
    given = [("ptr", "%call"), ("ptr", out), *(leaf for value in values for leaf in value.leaves)]
    succeeded = body.call("i1", "kernel", given)
    if not is_brief:
        _python(body, "void", "PyEval_RestoreThread", thread)
    body.require(succeeded)
    leaves = iter(body.unpack(out, [kind for each in kinds for kind in each]))
    typed = [
        (t, memory.from_leaves(t, [next(leaves) for _ in each])) for t, each in zip(results, kinds)
    ]
    made = _give_all(body, typed, len(typed) != 1, "failed")
    for label, arrays in (("", held), ("failed", held), ("refused", [])):
        if label:
            body.begin(label)
            made = _python(body, "ptr", "adtransform_give_up", "%call")
        _python(body, "void", "adtransform_finish", "%call")
        for array in arrays:
            _python(body, "void", "Py_DecRef", array)
        body.do(f"ret ptr {made}")
    body.define("enter", "ptr", [("ptr", "%callbacks"), ("ptr", "%args"), ("i64", "%count")])


def export(module: Module) -> None:
    """Define the table that runtime/addresses.py reads."""
    own = [match[1] for name in module.globals if (match := _IMPORT.fullmatch(name))]
    names = [*own, *library.imports()]
    for symbol in (f"adtransform_{name}" for name in names):
        module.globals[symbol] = external = f'@"{symbol}" = external global ptr'
        if symbol.removeprefix("adtransform_") in own:
            module.define(symbol, f'@"{symbol}" = internal global ptr null', external)
    text, slots = " ".join(names), "".join(f', ptr @"adtransform_{name}"' for name in names)
    method = f"{{ptr @title, ptr @enter, i32 {_METH_FASTCALL}, ptr null}}"
    table = (
        '@title = private constant [12 x i8] c"native_code\\00"\n'
        f'@names = private constant [{len(text) + 1} x i8] c"{text}\\00"\n'
        f"@method = internal global {{ptr, ptr, i32, ptr}} {method}\n"
        f"@{EXPORTS} = global [{len(names) + 2} x ptr] [ptr @method, ptr @names{slots}]"
    )
    module.exports = table
