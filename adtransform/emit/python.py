"""Build the syntax tree of a generated module, and print it."""

from __future__ import annotations

import ast
import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import astor
import gast

from adtransform.emit.frees import with_early_frees
from adtransform.emit.lines import (
    Attempt,
    Branch,
    Break,
    Expression,
    Line,
    Loop,
    Moves,
    Node,
    Return,
    expressions,
    reads,
)
from adtransform.emit.names import assign_names, unused_name
from adtransform.emit.nesting import flattened
from adtransform.emit.outline import Callee, Outliner
from adtransform.emit.references import References
from adtransform.emit.tapes import join_tapes
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Role, Spelling, Statement, Symbol, Var, variables
from adtransform.ir.types import Scalar

Tree = Any  # a gast node
_HOLE = "__hole"
_COMPOUND_ASSIGNMENTS = (gast.Add, gast.Sub, gast.Mult, gast.Div)


@dataclass
class Function:
    """What to print. `parameters` spells the signature, with a hole for each of the block's."""

    name: str
    body: Block
    docstring: str = ""
    parameters: str | None = None
    defaults: Sequence[Operand] = ()  # fill the holes after those for the parameters
    decorators: Sequence[Spelling] = ()
    symbol: Symbol | None = None  # how the other functions refer to it


@dataclass
class Module:
    """A printed module. It runs in a namespace that holds `objects`."""

    imports: dict[str, str]  # by the name that each binds
    helpers: dict[str, Any]  # which of those names are adtransform's own
    objects: dict[str, Any]
    tree: Tree = field(repr=False)
    functions: str  # the source after the imports

    @property
    def source(self) -> str:
        lines = sorted(self.imports.values(), key=lambda line: (line.startswith("from"), line))
        return "\n".join(lines) + "\n\n\n" * bool(lines) + self.functions


def emit_module(functions: Sequence[Function], native: bool = False) -> Module:
    """With `native`, variables keep to one type each and routines are compiled too."""
    names = {param.name or "" for function in functions for param in function.body.params}
    references = References(names | {function.name for function in functions})
    references.symbols = {f.symbol: f.name for f in functions if f.symbol}
    lent = dict.fromkeys(each for function in functions for each in function.body.subprograms())
    references.symbols |= {each: references.reserve(f"_{each.name}") for each in lent}
    definitions = []
    for function in (*(Function(references.symbols[s], s.block) for s in lent), *functions):
        if not native:
            join_tapes(function.body)
        # A built module joins the native source of several calls to this, in one namespace.
        prefix = f"_{function.name.lstrip('_')}" * native
        callees, routines = _lift_routines(function, references, prefix)
        # Numba compiles a routine where it is defined, so those that it calls must come first.
        for each in (*routines[:: -1 if native else 1], function):
            definitions.append(_Writer(references, native).define(each, callees))
    tree = gast.Module(definitions, [])
    text = astor.to_source(gast.gast_to_ast(tree), pretty_source="".join)
    return Module(references.imports, references.helpers, references.objects, tree, text)


def _relabelled(body: Block) -> list[Statement]:
    """The routines, each with a label of its own: copies of one share theirs until now."""
    fresh: dict[control.Label, control.Label] = {}
    for statement in body.walk():
        if label := statement.attrs.get("label"):
            if statement.op is control.ROUTINE:
                fresh[label] = control.Label(label.name)
            statement.attrs = {**statement.attrs, "label": fresh[label]}
    return [statement for statement in body.walk() if statement.op is control.ROUTINE]


def _lift_routines(
    function: Function, references: References, prefix: str
) -> tuple[dict[control.Label, Callee], list[Function]]:
    callees: dict[control.Label, Callee] = {}
    lifted = []
    for statement in _relabelled(function.body):
        (body,), label = statement.blocks, statement.attrs["label"]
        captured = body.free_variables()
        for inner in body.walk():
            if inner.op is control.RECURSE and inner.attrs["label"] in callees:
                captured += callees[inner.attrs["label"]].captured
        name = references.reserve(f"{prefix}_{label.name}")
        callees[label] = Callee(name, list(dict.fromkeys(captured)))
        block = Block(body.params + callees[label].captured, body.statements, body.yields)
        lifted.append(Function(name, block, decorators=statement.attrs.get("decorators", ())))
    return callees, lifted


@functools.cache
def _parsed(template: str) -> Tree:
    (statement,) = gast.parse(re.sub(r"\{(\d+)\}", _HOLE + r"\1", template)).body
    return statement.value if isinstance(statement, gast.Expr) else statement


@functools.lru_cache(maxsize=1024)
def _expression(source: str) -> Tree:
    return gast.ast_to_gast(ast.parse(source, mode="eval").body)


def _name(identifier: str, context: Any = gast.Load) -> Tree:
    return gast.Name(identifier, context(), None, None)


def _copied(tree: Tree, name: Any) -> Tree:
    """A copy with each name replaced. No node may have two parents, or astor misprints it."""
    if isinstance(tree, gast.Name):
        return name(tree)
    if isinstance(tree, list):
        return [_copied(item, name) for item in tree]
    if isinstance(tree, ast.AST):
        return type(tree)(*(_copied(getattr(tree, part, None), name) for part in tree._fields))
    return tree


def _negates(part: Operand) -> bool:
    return isinstance(part, Expression) and (
        "-{" in part.template or any(map(_negates, part.parts))
    )


class _SignsFirst(gast.NodeTransformer):  # type: ignore[misc]
    """-(a * b) reads better as -a * b, which is the same to the last bit."""

    def visit_UnaryOp(self, node: Tree) -> Tree:
        inner = self.visit(node.operand)
        is_product = isinstance(inner, gast.BinOp) and isinstance(inner.op, gast.Mult | gast.Div)
        if not isinstance(node.op, gast.USub) or not is_product:
            return gast.UnaryOp(node.op, inner)
        return gast.BinOp(self.visit(gast.UnaryOp(node.op, inner.left)), inner.op, inner.right)


class _Writer:
    def __init__(self, references: References, native: bool) -> None:
        self.references, self.native = references, native
        self.names: dict[Var, str] = {}
        self.undefined: set[Var] = set()
        self.copied_unset: dict[str, None] = {}  # names that may be copied before they have a value
        self.commented: object = None

    def define(self, function: Function, callees: dict[control.Label, Callee]) -> Tree:
        outline = Outliner(function.body, callees)
        nodes, self.undefined = flattened(outline.nodes), outline.undefined
        for part in expressions(nodes):
            self.claim_globals(part)
        params: dict[Var, str] = {}
        for param in function.body.params:
            taken = {*params.values(), *self.references.names}
            params[param] = unused_name(param.name or param.hint or "value", taken)
        self.names = assign_names(nodes, params, self.references.names, self.native)
        nodes = nodes if self.native else with_early_frees(nodes, self.names, self.undefined)
        holes = [*params.values(), *map(self.references.constant, function.defaults)]
        signature = ", ".join(params.values())
        if function.parameters is not None:
            signature = function.parameters.format(*holes)
        (definition,) = gast.parse(f"def {function.name}({signature}): pass").body
        docstring = [gast.Expr(gast.Constant(function.docstring, None))] * bool(function.docstring)
        body = self.suite(nodes)
        unset = [name for name in self.copied_unset if name not in params.values()]
        preamble = [gast.Assign([_name(name)], self.tree(None), None) for name in unset]
        definition.body = docstring + preamble + body
        definition.decorator_list = [self.tree(Expression(*each)) for each in function.decorators]
        return definition

    def claim_globals(self, part: Operand) -> None:
        """Settle the global names first, so that no local takes one."""
        if isinstance(part, Expression):
            for word in _words(part.template):
                self.references.word(word)
            for inner in part.parts:
                self.claim_globals(inner)
        elif not isinstance(part, Var):
            self.references.constant(part)

    def tree(self, part: Operand) -> Tree:
        if isinstance(part, Var):
            return _name(self.names[part])
        if not isinstance(part, Expression):
            return _copied(_expression(self.references.constant(part)), lambda n: _name(n.id))

        def fill(name: Tree) -> Tree:
            if name.id.startswith(_HOLE):
                return self.tree(part.parts[int(name.id.removeprefix(_HOLE))])
            return _name(self.references.word(name.id))

        return _copied(_parsed(part.template), fill)

    def suite(self, nodes: Sequence[Node]) -> list[Tree]:
        return self.statements(nodes) or [gast.Pass()]

    def statements(self, nodes: Sequence[Node]) -> list[Tree]:
        return [tree for node in nodes for tree in self.statement(node)]

    def statement(self, node: Node) -> list[Tree]:
        match node:
            case Line():
                return self.line(node)
            case Moves(pairs):
                return self.moves(pairs)
            case Branch():
                return self.branch(node)
            case Loop(None, head, body):
                return [gast.While(self.tree(head), self.suite(body), [])]
            case Loop(index, head, body):
                target = self.tree(index)
                return [gast.For(target, self.tree(head), self.suite(body), [], None)]
            case Attempt():
                return [self.attempt(node)]
            case Break():
                return [gast.Break()]
            case Return(value):
                return [gast.Return(self.tree(value))]
        raise AssertionError(node)

    def attempt(self, node: Attempt) -> Tree:
        which, *caught = node.targets
        # Python unbinds the name after `as` when the handler ends, so it is not the variable's.
        error = unused_name("error", [*self.names.values(), *self.references.names])

        def outcome(position: int, exception: Tree) -> list[Tree]:
            kept = [gast.Assign([self.tree(var)], exception, None) for var in caught]
            return self.line(Line([which], position)) + kept

        passing, *classes = node.classes
        handlers = [
            gast.ExceptHandler(
                self.tree(cls),
                _name(error, gast.Store) if caught else None,
                outcome(k, _name(error)),
            )
            for k, cls in enumerate(classes, 1)
        ]
        if node.covers_first:
            handlers.insert(
                0, gast.ExceptHandler(self.tree(passing), None, [gast.Raise(None, None)])
            )
        return gast.Try(self.statements(node.body) + outcome(0, self.tree(None)), handlers, [], [])

    def branch(self, node: Branch) -> list[Tree]:
        test, (body, otherwise) = self.tree(node.test), map(self.statements, node.arms)
        if not body:
            negated = isinstance(test, gast.UnaryOp) and isinstance(test.op, gast.Not)
            test = test.operand if negated else gast.UnaryOp(gast.Not(), test)
            body, otherwise = otherwise or [gast.Pass()], []
        if isinstance(body[-1], gast.Return | gast.Break | gast.Raise):
            return [gast.If(test, body, []), *otherwise]
        return [gast.If(test, body, otherwise)]

    def moves(self, pairs: list[Line]) -> list[Tree]:
        def name(pair: Line) -> str:
            return self.names[pair.targets[0]]

        waiting = [
            p for p in pairs if not isinstance(p.value, Var) or self.names[p.value] != name(p)
        ]
        sources = variables([pair.value for pair in waiting])
        self.copied_unset.update((self.names[v], None) for v in sources if v in self.undefined)
        trees = []
        needs = {id(pair): {self.names[var] for var in reads(pair.value)} for pair in waiting}
        readers = Counter(each for names in needs.values() for each in names)
        while waiting:
            for position, pair in enumerate(waiting):
                if readers[name(pair)] == (name(pair) in needs[id(pair)]):
                    trees += self.line(waiting.pop(position))
                    readers.subtract(needs[id(pair)])
                    break
            else:
                template = f"({', '.join(f'{{{k}}}' for k in range(len(waiting)))})"
                values = Expression(template, [pair.value for pair in waiting])
                return trees + self.line(Line([pair.targets[0] for pair in waiting], values))
        return trees

    def line(self, line: Line) -> list[Tree]:
        value, targets = self.tree(line.value), [self.tree(var) for var in line.targets]
        if line.role is not Role.PRIMAL and _negates(line.value):
            value = _SignsFirst().visit(value)
        if isinstance(value, gast.AugAssign) and not isinstance(
            value.target, gast.Name | gast.Subscript
        ):
            value.target = gast.Subscript(value.target, gast.Constant(..., None), gast.Store())
        if line.only_raises and isinstance(value, gast.expr):
            text = astor.to_source(gast.gast_to_ast(gast.Expr(value)), pretty_source="".join)
            tree = gast.Expr(_name(f"{text.strip()}  # raises if the function would"))
        elif not targets:
            tree = value if isinstance(value, gast.stmt) else gast.Expr(value)
        elif len(targets) > 1:
            tree = gast.Assign([gast.Tuple(targets, gast.Store())], value, None)
        elif (
            isinstance(line.targets[0].type, Scalar)
            and isinstance(value, gast.BinOp)
            and isinstance(value.op, _COMPOUND_ASSIGNMENTS)
            and getattr(value.left, "id", None) == targets[0].id
        ):
            tree = gast.AugAssign(targets[0], value.op, value.right)
        else:
            tree = gast.Assign(targets, value, None)
        return [*self.comment(line), tree]

    def comment(self, line: Line) -> list[Tree]:
        """Above the adjoint of each of the user's statements, that statement."""
        if line.role is not Role.ADJOINT or not line.location or not line.location.statement:
            return []
        if line.location.statement.endswith(":"):
            return []
        if self.commented == (text := line.location.statement):
            return []
        self.commented = text
        printable = "".join(c if c.isprintable() else " " for c in text)
        return [gast.Expr(_name(f"# {printable}"))]


@functools.cache
def _words(template: str) -> list[str]:
    names = (node.id for node in gast.walk(_parsed(template)) if isinstance(node, gast.Name))
    return [name for name in names if not name.startswith(_HOLE)]
