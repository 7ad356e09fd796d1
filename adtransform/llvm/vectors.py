"""Instructions on vectors, made from those that `ufuncs` and `formulas` write for numbers."""

from __future__ import annotations

import re
from collections.abc import Sequence

from adtransform.llvm.numbers import Number
from adtransform.llvm.text import Body, Leaf, Module

_NAME = re.compile(r"%v\d+")
_INSTRUCTION = re.compile(r"([a-z ]+?) ((?:i\d+|float|double) .*?)(?: to (\w+))?")
_INTRINSIC = re.compile(
    r"llvm\.(sqrt|floor|ceil|trunc|rint|copysign|fabs|maxnum|minnum|maximum|minimum|fmuladd)\.f\d+"
)


class NoVectorForm(Exception):
    pass


class VectorBody(Body):
    """An instruction on numbers that is given a vector becomes the same one on vectors."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.lanes, self.vectors = 0, set[str]()

    def wide(self, kind: str) -> str:
        return f"<{self.lanes} x {kind}>"

    def suffix(self, kind: str) -> str:
        """As the names of intrinsics have it."""
        return f"v{self.lanes}" + {"double": "f64", "float": "f32", "ptr": "p0"}.get(kind, kind)

    def plain(self, instruction: str) -> str:
        return super().let(instruction)

    def vector(self, instruction: str) -> str:
        self.vectors.add(name := self.plain(instruction))
        return name

    def spread(self, kind: str, value: str) -> Leaf:
        """The value as a vector."""
        wide = self.wide(kind)
        if value not in self.vectors:
            first = self.plain(f"insertelement {wide} poison, {kind} {value}, i64 0")
            order = f"{self.wide('i32')} zeroinitializer"
            value = self.vector(f"shufflevector {wide} {first}, {wide} poison, {order}")
        return wide, value

    def alike(self, operands: list[Leaf]) -> list[Leaf]:
        is_plain = self.vectors.isdisjoint(value for _, value in operands)
        return operands if is_plain else [self.spread(*operand) for operand in operands]

    def lane(self, kind: str, value: str, position: object) -> str:
        if value not in self.vectors:
            return value
        return self.plain(f"extractelement {self.wide(kind)} {value}, i64 {position}")

    def in_lane(self, value: Number, position: object) -> Number:
        return Number(value.dtype, [self.lane(*leaf, position) for leaf in value.leaves])

    def intrinsic(self, result: str, name: str, args: Sequence[Leaf], tag: str = "") -> str:
        """A call whose operands and result are as given."""
        vectors, self.vectors = self.vectors, set()
        found = super().call(result, name, args)
        self.lines[-1] += tag
        self.vectors = vectors
        vectors.update([found] * result.startswith("<"))
        return found

    def _has_vectors(self, instruction: str) -> bool:
        return bool(self.vectors) and not self.vectors.isdisjoint(_NAME.findall(instruction))

    def let(self, instruction: str) -> str:
        if not self._has_vectors(instruction):
            return self.plain(instruction)
        match = _INSTRUCTION.fullmatch(instruction)
        if not match or match[1] in ("call", "load") or "ptr" in instruction.split():
            raise NoVectorForm
        kind, operands = "", []
        for operand in match[2].split(", "):
            *typed, value = operand.split(" ")
            kind = typed[0] if typed else kind
            operands.append(" ".join(self.spread(kind, value)[not typed :]))
        target = f" to {self.wide(match[3])}" if match[3] else ""
        return self.vector(f"{match[1]} {', '.join(operands)}{target}")

    def call(self, result: str, name: str, args: Sequence[Leaf], traits: str = "") -> str:
        if self.vectors.isdisjoint(value for _, value in args):
            return super().call(result, name, args, traits)
        if result.startswith("<"):
            return self.intrinsic(result, name, args)
        if not (match := _INTRINSIC.fullmatch(name)):
            raise NoVectorForm
        name = f"llvm.{match[1]}.{self.suffix(result)}"
        return self.intrinsic(self.wide(result), name, [self.spread(*arg) for arg in args])

    def do(self, instruction: str) -> None:
        if self._has_vectors(instruction):
            raise NoVectorForm
        super().do(instruction)

    def bits(self, mask: str) -> str:
        """A mask as an integer, with the first lane lowest."""
        packed = self.plain(f"bitcast {' '.join(self.spread('i1', mask))} to i{self.lanes}")
        return self.plain(f"zext i{self.lanes} {packed} to i64")

    def has_any(self, mask: str) -> str:
        return self.plain(f"icmp ne i64 {self.bits(mask)}, 0")

    def reduced(self, how: str, kind: str, value: str) -> str:
        name, args = f"llvm.vector.reduce.{how}.{self.suffix(kind)}", [self.spread(kind, value)]
        found = self.intrinsic(kind, name, [(kind, "-0.0")] * (how == "fadd") + args)
        self.lines[-1] = self.lines[-1].replace("call ", "call " + "reassoc " * (how == "fadd"))
        return found

    def numbers(self) -> str:
        """0, 1, 2, ..."""
        items = ", ".join(f"i64 {k}" for k in range(self.lanes))
        return self.vector(f"add {self.wide('i64')} zeroinitializer, <{items}>")
