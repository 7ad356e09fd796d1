"""Reads a function, and the helpers that it calls, for how they use its parameters."""

from __future__ import annotations

import ast
import builtins
import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any

import gast
import numpy as np

from adtransform.driver.guessing.usage import (
    LOCAL_ARRAY,
    NOTHING,
    Findings,
    Part,
    Parts,
    Usage,
    deeper,
    inexact,
    union,
)
from adtransform.frontend.core.source import NoSource, function_tree
from adtransform.frontend.transforms.requests import Request, Selector
from adtransform.origins import is_library, package

_MOST_CALLS = 500
_SAME_SHAPE = {"abs", "array", "asarray", "astype", "clip", "copy", "real", "round", "where"}
_LIKE = {"empty_like", "full_like", "ones_like", "zeros_like"}
_PRODUCTS = {"dot", "inner", "matmul", "vdot"}
_REDUCTIONS = {"amax", "amin", "logsumexp", "max", "mean", "min", "norm", "prod", "std", "sum"}
_ANY_RANK = {*_REDUCTIONS, "flatten", "ravel", "reshape", "softmax", "var"}
_MATRIX = {"T", "diagonal", "trace", "transpose", "tril", "triu"}
# The positions and keywords at which library functions take a count.
_COUNTS: dict[str, tuple[int | str, ...]] = {
    **dict.fromkeys(("empty", "full", "identity", "ones", "zeros"), (0, "shape")),
    **dict.fromkeys(("arange", "comb", "eye", "factorial", "range"), (0, 1, 2)),
    **dict.fromkeys(("matrix_power", "repeat", "reshape", "roll", "take", "tile"), (1, 2, 3)),
    **dict.fromkeys(("geomspace", "linspace", "logspace"), (2, "num")),
}


def usages(request: Request, classes: Mapping[Selector, type]) -> dict[Selector, Usage]:
    """By parameter, field and key. `classes` lets it follow the methods of the parameters."""
    findings = Findings(classes)
    names = request.primal_signature.parameters
    _call(findings, request.primal, [], {name: frozenset({Part((name,))}) for name in names})
    findings.settle([selector[0] for selector in request.selectors] + list(names))
    return dict(findings.usages)


def _call(
    findings: Findings, function: Any, args: Sequence[Parts], kwargs: Mapping[str, Parts]
) -> Parts:
    while isinstance(function, Request):
        function = function.primal
    function = inspect.unwrap(getattr(function, "py_func", function))
    if not isinstance(function, types.FunctionType):
        method = getattr(function, "__func__", None) or type(function).__call__
        is_python = isinstance(method, types.FunctionType)
        return _call(findings, method, [NOTHING, *args], kwargs) if is_python else NOTHING
    findings.calls += 1
    if function in findings.active or findings.calls > _MOST_CALLS:
        return NOTHING
    try:
        tree = gast.gast_to_ast(function_tree(function))
    except NoSource:
        return NOTHING
    findings.active.append(function)
    result = _Reader(findings, function, {}).run(tree, args, kwargs)
    findings.active.pop()
    return result


def _integer(node: ast.AST | None) -> int | None:
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
            return -value
    return None


def _rank_with_axis(node: ast.AST | None) -> int:
    if isinstance(node, ast.Tuple):
        return max(map(_rank_with_axis, node.elts), default=1)
    axis = _integer(node) or 0
    return axis + 1 if axis >= 0 else -axis


class _Reader:
    """Goes through one function once, in order, tracking which parameters each name came from."""

    def __init__(
        self, findings: Findings, function: types.FunctionType, names: dict[str, Parts]
    ) -> None:
        self.findings, self.function, self.names = findings, function, names
        self.inner: dict[str, ast.FunctionDef | ast.Lambda] = {}
        self.returned = NOTHING

    def run(self, tree: Any, args: Sequence[Parts], kwargs: Mapping[str, Parts]) -> Parts:
        positional = [arg.arg for arg in (*tree.args.posonlyargs, *tree.args.args)]
        self.names |= dict.fromkeys(positional, NOTHING) | dict(zip(positional, args))
        self.names |= kwargs
        if isinstance(tree, ast.Lambda):
            return self.parts(tree.body)
        for statement in tree.body:
            self.parts(statement)
        return self.returned

    def outside(self, node: ast.AST) -> Any:
        """The global or captured object that `node` names, if it does."""
        if isinstance(node, ast.Attribute):
            owner = self.outside(node.value)
            if isinstance(owner, types.ModuleType) or hasattr(owner, "__dict__"):
                found = inspect.getattr_static(owner, node.attr, None)
                is_bound = isinstance(owner, types.ModuleType) or callable(found)
                return getattr(owner, node.attr, None) if is_bound else found
        if not isinstance(node, ast.Name) or node.id in self.names:
            return None
        cells = dict(zip(self.function.__code__.co_freevars, self.function.__closure__ or ()))
        if node.id in cells:
            return cells[node.id].cell_contents if cells[node.id] != types.CellType() else None
        return self.function.__globals__.get(node.id, getattr(builtins, node.id, None))

    def parts(self, node: ast.AST) -> Parts:
        findings = self.findings
        if type(self.outside(node)) is np.ndarray:
            return LOCAL_ARRAY
        match node:
            case ast.Name(name):
                for part in self.names.get(name, NOTHING):
                    findings.usages[part.path].in_loop |= findings.loops > 0
                return self.names.get(name, NOTHING)
            case ast.Attribute(value, name):
                return self.attribute(self.parts(value), name)
            case ast.Subscript():
                return self.subscript(node)
            case ast.Call():
                return self.call(node)
            case ast.BinOp(left, ast.MatMult(), right):
                return self.product(self.parts(left), self.parts(right))
            case ast.BinOp(ast.List() as items, ast.Mult(), length):
                findings.count(self.parts(length))
                return self.parts(items)
            case ast.BinOp(left, ast.Pow(), right):
                self.parts(right)
                return self.parts(left)
            case ast.BinOp(left, ast.Div(), right):
                return inexact(self.parts(left) | self.parts(right))
            case ast.BinOp(left, _, right):
                return self.parts(left) | self.parts(right)
            case ast.UnaryOp(_, operand):
                return self.parts(operand)
            case ast.Compare(_, [ast.Is() | ast.IsNot()]):
                return NOTHING
            case ast.Compare(left, _, others) | ast.BoolOp(values=[left, *others]):
                return inexact(union(map(self.parts, [left, *others])))
            case ast.IfExp(test, first, second):
                findings.scalar(self.parts(test))
                return self.parts(first) | self.parts(second)
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                for loop in loops:
                    self.iterate(loop.target, loop.iter)
                    findings.scalar(union(map(self.parts, loop.ifs)))
                self.parts(item)
                return LOCAL_ARRAY
            case ast.stmt() if self.statement(node):
                return NOTHING
        for child in ast.iter_child_nodes(node):
            self.parts(child)
        return LOCAL_ARRAY if isinstance(node, ast.List | ast.Tuple) else NOTHING

    def statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda()):
                self.inner[name] = getattr(node, "value", node)  # type: ignore[arg-type]
            case ast.Assign(targets, value):
                for target in targets:
                    self.assign_from(target, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign_from(target, value)
            case ast.AugAssign(target, op, value):
                self.assign(target, self.parts(ast.BinOp(target, op, value)))
            case ast.Return(ast.expr() as value):
                self.returned |= self.parts(value)
            case ast.For() | ast.While() | ast.If():
                is_loop = not isinstance(node, ast.If)
                if isinstance(node, ast.For):
                    self.iterate(node.target, node.iter)
                else:
                    self.findings.scalar(self.parts(node.test))
                self.findings.loops += is_loop
                for statement in (*node.body, *node.orelse):
                    self.parts(statement)
                self.findings.loops -= is_loop
            case _:
                return False
        return True

    def assign_from(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for each, parts in zip(targets, [self.parts(v) for v in values]):
                    self.assign(each, parts)
            case ast.Tuple(targets), ast.Attribute(array, "shape"):
                self.findings.array(self.parts(array), len(targets))
                self.assign(target, NOTHING)
            case _:
                self.assign(target, self.parts(value))

    def assign(self, target: ast.expr, parts: Parts) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = parts
        elif isinstance(target, ast.Tuple | ast.List):
            self.findings.array(parts)
            for each in target.elts:
                self.assign(each, deeper(parts))
        else:
            self.parts(target)

    def iterate(self, target: ast.expr, source: ast.expr) -> None:
        function = self.outside(source.func) if isinstance(source, ast.Call) else None
        args, targets = getattr(source, "args", []), getattr(target, "elts", [])
        if function is enumerate and len(targets) == 2 and args:
            self.assign(targets[0], NOTHING)
            self.iterate(targets[1], args[0])
        elif function is zip and len(targets) == len(args):
            for pair in zip(targets, args):
                self.iterate(*pair)
        elif function in (reversed, sorted, list) and args:
            self.iterate(target, args[0])
        else:
            self.findings.array(parts := self.parts(source))
            self.assign(target, deeper(parts))

    def child(self, parts: Parts, step: object) -> Parts:
        children = [(*part.path, step) for part in parts if part.path and not part.depth]
        for path in children:
            self.findings.usages.setdefault(path, Usage())
        return frozenset(map(Part, children))

    def attribute(self, parts: Parts, name: str) -> Parts:
        for part in parts:
            defined = getattr(self.findings.classes.get(part.path), name, None)
            if isinstance(defined, property):
                return _call(self.findings, defined.fget, [parts], {})
        if not hasattr(np.ndarray, name) or any(p.path in self.findings.classes for p in parts):
            return self.child(parts, name)
        if name not in ("real", "imag"):
            self.findings.array(parts, 2 if name in _MATRIX else 1, indexed=name in _MATRIX)
        return parts if name in ("T", "real", "imag") else NOTHING

    def subscript(self, node: ast.Subscript) -> Parts:
        match node:
            case ast.Subscript(ast.Attribute(array, "shape"), axis):
                self.findings.array(self.parts(array), _rank_with_axis(axis))
                return NOTHING
            case ast.Subscript(value, ast.Constant(str(key))):
                return self.child(self.parts(value), (key,))
        if any(self.outside(node.value) is joiner for joiner in (np.r_, np.c_)):
            self.parts(node.slice)
            return LOCAL_ARRAY
        parts, rank, dropped = self.parts(node.value), 0, 0
        for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
            is_new_axis = ast.unparse(index).endswith(("None", "newaxis"))
            if is_new_axis or ast.unparse(index) == "...":
                dropped -= is_new_axis
                continue
            bounds = list(ast.iter_child_nodes(index)) if isinstance(index, ast.Slice) else [index]
            found = union(map(self.parts, bounds))
            self.findings.count(found)
            is_array = any(not part.path or not part.is_integral for part in found)
            rank, dropped = rank + 1, dropped + (not isinstance(index, ast.Slice) and not is_array)
        self.findings.array(parts, max(rank, 1))
        return deeper(parts, dropped) | (parts & LOCAL_ARRAY if dropped < rank else NOTHING)

    def product(self, *operands: Parts) -> Parts:
        for parts in operands:
            self.findings.array(parts)
            for part in parts if len(parts) == 1 and operands[0] != operands[1] else ():
                if part.path and not part.depth:
                    # By convention, matrices have capital letters.
                    if str(part.path[-1]).strip("('")[0].isupper():
                        self.findings.array(parts, 2)
                    self.findings.usages[part.path].other_ranks.add(2)
        return LOCAL_ARRAY

    def call(self, node: ast.Call) -> Parts:
        match node.func:
            case ast.Call(wrapper, [inner, *_]) if package(self.outside(wrapper)) == "adtransform":
                return self.call(ast.Call(inner, node.args, node.keywords))  # checkpoint(f)(x)
        findings, function = self.findings, self.outside(node.func)
        args = [self.parts(arg) for arg in node.args]
        kwargs = {keyword.arg or "": self.parts(keyword.value) for keyword in node.keywords}
        if isinstance(node.func, ast.Lambda):
            return _Reader(findings, self.function, dict(self.names)).run(node.func, args, kwargs)
        if isinstance(node.func, ast.Name) and node.func.id in self.inner:
            reader = _Reader(findings, self.function, dict(self.names))
            reader.inner = {k: v for k, v in self.inner.items() if k != node.func.id}
            return reader.run(self.inner[node.func.id], args, kwargs)
        if function is None and isinstance(node.func, ast.Attribute):
            receiver, name = self.parts(node.func.value), node.func.attr
            for part in receiver:
                if method := getattr(findings.classes.get(part.path), name, None):
                    return _call(findings, method, [receiver, *args], kwargs)
            if not hasattr(np.ndarray, name):
                return NOTHING
            return self.library_call(name, [node.func.value, *node.args], [receiver, *args], node)
        if isinstance(function, np.ufunc) and function is not np.matmul:
            return findings.elementwise(union(args))
        name = getattr(function, "__name__", "")
        if package(function) == "math" and name not in ("fsum", "prod", *_COUNTS):
            findings.scalar(union(args))
            return NOTHING
        if function in (max, min) and len(args) > 1:
            findings.scalar(union(args))
            return union(args)
        if function in (len, sum, max, min, sorted) and args:
            findings.array(args[0])
            return NOTHING
        if function in (range, abs) or package(function) in ("math", "numpy", "scipy"):
            is_matrix = "linalg" in package(function, whole=True) and name != "norm"
            findings.array(args[0] if args and is_matrix else NOTHING, 2)
            for parts in args[1:2] if "solve" in name or name == "lstsq" else ():
                findings.array(parts)
            return self.library_call(name, node.args, args, node)
        if package(function) == "adtransform" and not isinstance(function, Request):
            return union(args[:1])  # stop_gradient and checkpointed pass their argument on
        is_own = callable(function) and (isinstance(function, Request) or not is_library(function))
        return _call(findings, function, args, kwargs) if is_own else NOTHING

    def library_call(
        self, name: str, nodes: Sequence[ast.expr], args: Sequence[Parts], call: ast.Call
    ) -> Parts:
        findings = self.findings
        given: dict[int | str | None, ast.expr] = {k.arg: k.value for k in call.keywords}
        given.update(enumerate(nodes))
        counts = (*_COUNTS.get(name, ()), "axis")
        for node in (given[key] for key in counts if key in given):
            findings.count(union(map(self.parts, getattr(node, "elts", [node]))))
        if "weights" in given:
            findings.array(self.parts(given["weights"]))
        if name in _SAME_SHAPE:
            if name in ("astype", "copy") and args:
                findings.array(args[0], indexed=False)
            return inexact(union(args)) if name == "abs" else findings.elementwise(union(args))
        if name in _PRODUCTS and len(args) == 2:
            return self.product(*args)
        if name == "einsum" and nodes and isinstance(nodes[0], ast.Constant):
            for labels, parts in zip(str(nodes[0].value).partition("->")[0].split(","), args[1:]):
                findings.array(parts, sum(map(str.isalpha, labels)))
        elif name in ("ndim", "isscalar", "shape", "size"):
            return NOTHING
        elif args and not {0, "num", "shape"}.intersection(counts):
            axis = given.get("axis", given.get(1) if name in _REDUCTIONS - {"norm"} else None)
            rank = 2 if name in _MATRIX else _rank_with_axis(axis)
            findings.array(args[0], rank, indexed=name not in _ANY_RANK | _LIKE)
            for parts in args[1:2] if name in ("convolve", "cross", "kron", "outer") else ():
                findings.array(parts)
            if name in _REDUCTIONS and axis is None:
                return NOTHING
        return LOCAL_ARRAY
