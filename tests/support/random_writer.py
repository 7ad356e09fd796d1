"""Writes the source of random programs."""

import contextlib
import itertools
import re

HELPERS = """
def scale_each(a, factor):
    for j in range(len(a)):
        a[j] = math.sin(a[j] * factor)

def mix(target, source):
    target[1:] += 0.5 * np.sin(source[:-1])
    return target

def first_above(a, level):
    for value in a:
        if value > level:
            return value * level
    return a[0]

def descend(t, depth):
    return t if depth <= 0 else math.sin(descend(t * 0.9, depth - 1)) * t

def retreat(a, depth):
    a[depth] = math.sin(a[depth] + a[0])
    try:
        return retreat(a, depth + 2) * a[1]
    except IndexError:
        return a[-1]

class Pair:
    def __init__(self, number, vector):
        self.number, self.vector = number, vector

    def stir(self, amount):
        self.number = math.sin(self.number + amount)
        self.vector[0] = self.number
"""


class Writer:
    """Writes one program. Values stay small, since most results pass through sin or tanh."""

    def __init__(self, rng, kinds=()):
        self.kinds = kinds
        self.rng, self.lines, self.counter = rng, [], itertools.count()
        self.indices, self.loops, self.budget = [], 0, rng.randint(3, 14)
        self.tries = 0

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def special(self, part, depth=1):
        """Now and then, one of the kinds' templates for that part, filled in."""
        templates = [text for kind in self.kinds for text in getattr(kind, part)]
        if not templates or self.rng.random() > 0.3:
            return None
        fillers = {
            "a": lambda: self.number(depth - 1),
            "v": lambda: self.vector(depth - 1),
            "m": lambda: self.matrix(depth - 1),
            "p": self.place,
            "t": self.plain_test,
            "i": self.index,
            "A": lambda: self.name("number"),
            "V": lambda: self.name("vector"),
            "M": lambda: self.name("matrix"),
            "z": lambda: self.pick("(s - 0.6)", "(s - 0.6)", "((s - 0.6) * b)", "v[0]", "a"),
            "=": lambda: self.pick("=", "=", "+=", "-=", "*="),
        }
        return re.sub(r"\$(.)", lambda found: fillers[found[1]](), self.pick(*templates))

    def index(self):
        if self.rng.random() < (0.12 if self.tries else 0.01):
            return "n"  # out of range
        loop = [f"{i}{shift}" for i in self.indices for shift in ("", "", " - 1")]
        return self.pick("0", "1", "-1", "n - 2", "k % n", *loop * 2)

    def name(self, kind):
        return self.pick(*{"number": "abs", "vector": "uvx", "matrix": "wm"}[kind])

    def place(self):
        """A vector that can be written."""
        name = self.name("vector")
        return self.special("places") or self.pick(
            name, name, name, f"{name}[::-1]", "pair.vector", 'table["vector"]',
            lambda: f"{self.name('matrix')}[{self.index()}]",
            lambda: f"{self.name('matrix')}[:, {self.index()}]",
            lambda: f"{self.name('matrix')}.T[{self.index()}]",
        )  # fmt: skip

    def number(self, depth=2):
        if depth == 0:
            return self.pick(
                *"abs", "0.3", "pair.number", 'table["number"]', "items[-1]", "items[0]",
                lambda: f"{self.place()}[{self.index()}]",
                lambda: f"{self.name('matrix')}[{self.index()}, {self.index()}]",
            )  # fmt: skip
        a, v = (lambda: self.number(depth - 1)), (lambda: self.vector(depth - 1))
        return self.special("numbers", depth) or self.pick(
            a,
            lambda: f"math.sin({a()} * {a()})",
            lambda: f"({a()} - {a()})",
            lambda: f"({a()} * {a()})",
            lambda: f"({a()} / (2 + {a()} ** 2))",
            lambda: f"math.sqrt(1.5 + math.cos({a()}))",
            lambda: f"math.log({self.pick('0.9', '9.0', '9.0')} + math.sin({a()}))",
            lambda: f"({a()} if {self.test()} else {a()})",
            lambda: f"max({a()}, {a()})",
            lambda: f"np.tanh(np.sum({v()}))",
            lambda: f"np.tanh({v()} @ {v()})",
            lambda: f"np.sum({self.place()}[{self.place()} > 0.11] ** 2)",
            lambda: f"math.sin(sum(t * {a()} for t in {self.place()}))",
            lambda: f"first_above({self.place()}, {a()} + 0.013)",
            lambda: f"descend({a()}, k % 3)",
            lambda: f"bump({a()})",
        )

    def vector(self, depth=2):
        if depth == 0:
            return self.place()
        a, v, m = (
            lambda kind=kind: kind(depth - 1) for kind in (self.number, self.vector, self.matrix)
        )
        return self.special("vectors", depth) or self.pick(
            v,
            lambda: f"np.sin({v()} * {v()})",
            lambda: f"({v()} - {a()})",
            lambda: f"({v()} * {a()})",
            lambda: f"({v()} / (2 + {v()} ** 2))",
            lambda: f"({v()} * {v()}[:1])",
            lambda: f"np.tanh({m()} @ {v()})",
            lambda: f"np.tanh({m()}.sum(axis={self.pick(0, 1)}))",
            lambda: f"np.where({v()} > 0.11, {v()}, {a()})",
            lambda: f"{v()}[np.arange(n) // 2]",
            lambda: f"np.concatenate([{v()}[1:], {v()}[:1]])",
            lambda: f"np.array([t * {a()} for t in {v()}])",
            lambda: f"{v()}.copy()",
            "np.zeros(n)",
        )

    def matrix(self, depth=1):
        if depth == 0:
            return self.name("matrix") + self.pick("", "", ".T")
        v, m = (lambda: self.vector(depth - 1)), (lambda: self.matrix(depth - 1))
        return self.special("matrices", depth) or self.pick(
            m,
            lambda: f"np.sin({m()} * {v()})",
            lambda: f"({v()}[:, None] * {v()})",
            lambda: f"np.tanh({m()} @ {m()})",
            lambda: f"({m()} - {m()})",
        )

    def test(self):
        return self.special("tests") or self.plain_test()

    def plain_test(self):
        return self.pick(
            lambda: f"{self.number(0)} > {self.pick(-0.21, 0.11, 0.47)}",
            lambda: f"{self.number(0)} > 0.11 {self.pick('and', 'or')} {self.number(0)} < 0.53",
            lambda: f"({self.index()}) % 2 == 0",
        )

    def simple(self):
        update = self.pick("=", "=", "+=", "-=", "*=")
        in_place = self.pick("+=", "-=", "*=")
        return self.pick(
            lambda: f"{self.name('number')} {update} np.tanh({self.number()})",
            lambda: f"{self.name('number')} {in_place} {self.number(1)}",
            lambda: f"{self.name('vector')} = {self.vector()}",
            lambda: f"{self.name('vector')} {in_place} np.sin({self.vector(1)})",
            lambda: f"{self.name('matrix')} {update} {self.matrix()}",
            lambda: f"{self.place()}[{self.index()}] {update} {self.number()}",
            lambda: f"{self.place()}[1:] {update} {self.vector(1)}[:-1]",
            lambda: f"{self.place()}[:] {update} {self.vector(1)}",
            lambda: f"{self.place()}[{self.place()} > 0.11] {update} {self.number(1)}",
            lambda: f"{self.place()}[np.arange(n) // 2] {update} {self.vector(1)}",
            lambda: f"scale_each({self.place()}, {self.number(1)})",
            lambda: f"{self.name('vector')} = mix({self.place()}, {self.place()})",
            lambda: f"items.append({self.number(1)})",
            lambda: f"items[-1] {update} {self.number(1)}",
            lambda: f'table["number"] = {self.number(1)}',
            lambda: f'table["vector"] = {self.vector(1)}',
            lambda: self.pick(
                *[lambda: f"pair.stir({self.number(1)})"] * 3,
                lambda: f"{self.name('number')} = retreat({self.place()}, k % 2)",
            ),
            lambda: self.pick(
                lambda: f"items = [{self.number(1)}, {self.number(0)}]",
                lambda: f'table = {{"number": {self.number(1)}, "vector": {self.vector(1)}}}',
                lambda: f"pair = Pair({self.number(1)}, {self.vector(1)})",
            ),
            "a, b = b, a",
            "u, v = v, u",
            "k += 1",
        )

    def block(self, indent, count):
        for _ in range(count):
            self.budget -= 1
            kind = self.rng.random() if self.budget > 0 and indent < 4 else 1
            write = lambda text: self.lines.append("    " * indent + text)  # noqa: E731
            if kind < 0.16:
                write(f"if {self.test()}:")
                self.block(indent + 1, self.rng.randint(1, 2))
                jumps = ["break", "continue"] * 2 * bool(self.loops)
                if self.rng.random() < 0.35:
                    write("    " + self.pick(*jumps, lambda: f"return {self.number()}"))
                if self.rng.random() < 0.5:
                    write("else:")
                    self.block(indent + 1, self.rng.randint(1, 2))
            elif kind < 0.36:
                i = f"i{next(self.counter)}"
                if kind < 0.31:
                    ranges = ["n", "1, n", "n - 1, -1, -1", "2", "0, n, 2", "n - 3", *self.indices]
                    write(f"for {i} in range({self.pick(*ranges)}):")
                else:
                    write(f"{i} = 0")
                    write(f"while {i} < 2 and {self.number(0)} < 0.9:")
                    write(f"    {i} += 1")
                self.indices.append(i)
                self.loops += 1
                self.block(indent + 1, self.rng.randint(1, 3))
                self.loops -= 1
                self.indices.pop()
            elif kind < 0.40:
                write("try:")
                self.tries += 1
                self.block(indent + 1, self.rng.randint(1, 3))
                self.tries -= 1
                caught = self.pick("IndexError", "ValueError", "(IndexError, ValueError)")
                for clause in self.pick(["except"], ["except", "else"], ["except", "finally"]):
                    write(f"except {caught}:" if clause == "except" else f"{clause}:")
                    self.block(indent + 1, 1)
            else:
                for line in (self.special("statements", 2) or self.simple()).splitlines():
                    write(line)

    def program(self):
        self.lines = [
            "def f(x, m, s, n):",
            "    a, b, k = x[0] * s, 0.4, 0",
            "    u, v, w = np.cos(x), np.zeros(n), m * s",
            '    items, table, pair = [s], {"number": 0.2, "vector": x * x}, Pair(s, np.sin(x))',
            "    def bump(t):",
            "        return math.sin(t * b) + u[1]",
            *(f"    {line}" for kind in self.kinds for line in kind.opening),
        ]
        while self.budget > 0:
            self.block(1, 1)
        parts = ["a", "b * s", "np.sum(u * v)", "np.sum(x * x)", "np.sum(np.sin(w))", "m[0, 1]"]
        parts += ["sum(items)", "pair.vector[0]", 'table["vector"][1] * table["number"]']
        parts = self.rng.sample(parts, 4) + [part for kind in self.kinds for part in kind.results]
        self.lines.append(f"    return {' + '.join(parts)} + {self.number()}")
        return "\n".join(self.lines) + "\n"


def write_program(rng, kinds=()):
    """The source of the helpers, and that of `f`."""
    while True:
        source = Writer(rng, kinds).program()
        with contextlib.suppress(SyntaxError):  # such as := in the iterable of a comprehension
            compile(source, "<trial>", "exec")
            return HELPERS + "".join(kind.helpers for kind in kinds) + "\n", source
