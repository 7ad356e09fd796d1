"""LLVM IR as text, which is many times quicker to make than llvmlite's objects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

Leaf = tuple[str, str]  # an LLVM type, and a value of it
_SMALLEST_SHARE = 40_000  # characters, which take about as long to compile as a process to start
UNLIKELY = "!prof !0"  # on a branch whose second way is seldom taken


def listed(leaves: Sequence[Leaf]) -> str:
    return ", ".join(f"{kind} {value}" for kind, value in leaves)


class Module:
    def __init__(self) -> None:
        self.globals: dict[str, str] = {}  # the definition or declaration of each
        self.metadata = ['!{!"branch_weights", i32 2000, i32 1}', '!{!"memory"}']
        self.declarations: dict[str, str] = {}  # of those that were made with `define`
        self.exports = ""
        self.tags: dict[object, str] = {}

    def include(self, definitions: Mapping[str, str]) -> None:
        for name, text in definitions.items():
            self.globals.setdefault(name, text)

    def node(self, text: str) -> str:
        """`{self}` in it refers to the node itself."""
        name = f"!{len(self.metadata)}"
        self.metadata.append(text.replace("{self}", name))
        return name

    def tag(self, key: object) -> str:
        """Marks an access. LLVM knows that those with different keys touch different memory."""
        if key not in self.tags:
            kind = self.node(f'!{{!"{len(self.tags)}", !1, i64 0}}')
            self.tags[key] = f", !tbaa {self.node(f'!{{{kind}, {kind}, i64 0}}')}"
        return self.tags[key]

    def define(self, name: str, definition: str, declaration: str) -> None:
        """An internal global, of which there must be only one."""
        self.globals[name], self.declarations[name] = definition, declaration

    def _text(self, definitions: Mapping[str, str], exports: str) -> str:
        nodes = (f"!{k} = {text}" for k, text in enumerate(self.metadata))
        return "\n".join([*definitions.values(), exports, *nodes, ""])

    def __str__(self) -> str:
        return self._text(self.globals, self.exports)

    def shares(self, most: int) -> list[str]:
        """Modules of about equal size that can be compiled side by side, and then linked."""
        sizes = {name: len(self.globals[name]) for name in self.declarations}
        total = sum(sizes.values())
        count = min(most, 1 + (total - max(sizes.values())) // _SMALLEST_SHARE)
        if count == 1:
            return [str(self)]
        shares, loads = [self.globals | self.declarations for _ in range(count)], [0] * count
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            lightest = loads.index(min(loads))
            shares[lightest][name] = self.globals[name].replace(" internal ", " ", 1)
            loads[lightest] += sizes[name]
        return [self._text(share, "" if k else self.exports) for k, share in enumerate(shares)]


class Body:
    """The instructions of one function."""

    def __init__(self, module: Module) -> None:
        self.module, self.lines, self.slots = module, list[str](), list[str]()
        self.label, self.count = "start", 0

    def name(self, prefix: str = "%v") -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        self.count += 1
        self.lines.append(f"%v{self.count} = {instruction}")
        return f"%v{self.count}"

    def alike(self, operands: list[Leaf]) -> list[Leaf]:
        """For a function that takes numbers, or vectors; see vectors.py."""
        return operands

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def on_stack(self, size: int, alignment: int = 8) -> str:
        self.slots.append(f"{(name := self.name())} = alloca [{size} x i8], align {alignment}")
        return name

    def word_at(self, pointer: str, position: int) -> str:
        return self.let(f"getelementptr inbounds i64, ptr {pointer}, i64 {position}")

    def pack(self, pointer: str, leaves: Sequence[Leaf]) -> str:
        """Store each in a word of its own."""
        for position, (kind, value) in enumerate(leaves):
            self.do(f"store {kind} {value}, ptr {self.word_at(pointer, position)}")
        return pointer

    def unpack(self, pointer: str, kinds: Sequence[str]) -> list[str]:
        return [self.let(f"load {t}, ptr {self.word_at(pointer, k)}") for k, t in enumerate(kinds)]

    def call(self, result: str, name: str, args: Sequence[Leaf], traits: str = "") -> str:
        """Declares the function, with these `traits`, unless the module has it."""
        if name not in self.module.globals:
            kinds = ", ".join(kind for kind, _ in args)
            self.module.globals[name] = f"declare {result} @{name}({kinds}) nounwind {traits}"
        instruction = f"call {result} @{name}({listed(args)})"
        if result != "void":
            return self.let(instruction)
        self.do(instruction)
        return ""

    def require(self, condition: str, otherwise: str = "failed") -> None:
        onward = self.name("b")
        self.do(f"br i1 {condition}, label %{onward}, label %{otherwise}, {UNLIKELY}")
        self.begin(onward)

    @contextmanager
    def unless(self, usual: str) -> Iterator[None]:
        rare, onward = self.name("b"), self.name("b")
        self.do(f"br i1 {usual}, label %{onward}, label %{rare}, {UNLIKELY}")
        self.begin(rare)
        yield
        self.do(f"br label %{onward}")
        self.begin(onward)

    def define(self, name: str, result: str, params: Sequence[Leaf], traits: str = "") -> None:
        heading = f"define internal {result} @{name}({listed(params)}) nounwind {traits} {{"
        text = "\n".join([heading, "start:", *self.slots, *self.lines, "}"])
        self.module.define(name, text, f"declare {result} @{name}({listed(params)}) nounwind")
