"""Random programs, and an independent way to differentiate them.

A program is `f(x, m, s, n)`: a vector and a square matrix of length n, and a number. The reference
runs the same source on dual numbers, held in NumPy arrays of objects.

    python tests/random_programs.py 20000 numpy
    python tests/random_programs.py 1000 numba --first 500
"""

import argparse
import gc
import itertools
import linecache
import math
import os
import random
import sys
import types
import warnings
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import numpy as np
from differences import flat

import adtransform
from adtransform.ir import switches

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

    def __init__(self, rng):
        self.rng, self.lines, self.counter = rng, [], itertools.count()
        self.indices, self.loops, self.budget = [], 0, rng.randint(3, 14)
        self.tries = 0

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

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
        return self.pick(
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
        return self.pick(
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
        return self.pick(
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
        return self.pick(
            m,
            lambda: f"np.sin({m()} * {v()})",
            lambda: f"({v()}[:, None] * {v()})",
            lambda: f"np.tanh({m()} @ {m()})",
            lambda: f"({m()} - {m()})",
        )

    def test(self):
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
                write(self.simple())

    def program(self):
        self.lines = [
            "def f(x, m, s, n):",
            "    a, b, k = x[0] * s, 0.4, 0",
            "    u, v, w = np.cos(x), np.zeros(n), m * s",
            '    items, table, pair = [s], {"number": 0.2, "vector": x * x}, Pair(s, np.sin(x))',
            "    def bump(t):",
            "        return math.sin(t * b) + u[1]",
        ]
        while self.budget > 0:
            self.block(1, 1)
        parts = ["a", "b * s", "np.sum(u * v)", "np.sum(x * x)", "np.sum(np.sin(w))", "m[0, 1]"]
        parts += ["sum(items)", "pair.vector[0]", 'table["vector"][1] * table["number"]']
        self.lines.append(f"    return {' + '.join(self.rng.sample(parts, 4))} + {self.number()}")
        return HELPERS + "\n" + "\n".join(self.lines) + "\n"


class Dual:
    """A number with its gradient."""

    def __init__(self, value, slope=0.0):
        self.value, self.slope = np.float64(value), slope

    def through(self, value, partial):
        return Dual(value, self.slope * partial)

    def sin(self):
        return self.through(np.sin(self.value), np.cos(self.value))

    def cos(self):
        return self.through(np.cos(self.value), -np.sin(self.value))

    def tanh(self):
        return self.through(np.tanh(self.value), 1 - np.tanh(self.value) ** 2)

    def sqrt(self):
        return self.through(math.sqrt(self.value), 0.5 / math.sqrt(self.value))

    def log(self):
        return self.through(math.log(self.value), 1 / self.value)

    def __pow__(self, n):
        return self.through(self.value**n, n * self.value ** (n - 1))


def _binary(function):
    def method(a, b):
        return NotImplemented if isinstance(b, np.ndarray) else function(a, _dual(b))

    return method


def _dual(x):
    return x if isinstance(x, Dual) else Dual(x)


for _name, _function in {
    "add": lambda a, b: Dual(a.value + b.value, a.slope + b.slope),
    "sub": lambda a, b: Dual(a.value - b.value, a.slope - b.slope),
    "mul": lambda a, b: Dual(a.value * b.value, a.slope * b.value + a.value * b.slope),
    "truediv": lambda a, b: a * b**-1,
}.items():
    setattr(Dual, f"__{_name}__", _binary(_function))
    setattr(Dual, f"__r{_name}__", _binary(lambda a, b, f=_function: f(b, a)))
Dual.__lt__ = _binary(lambda a, b: bool(a.value < b.value))
Dual.__gt__ = _binary(lambda a, b: bool(a.value > b.value))


def _on_duals(*names):
    return {n: np.frompyfunc(lambda x, n=n: getattr(_dual(x), n)(), 1, 1) for n in names}


DUAL_MATH = types.SimpleNamespace(**_on_duals("sin", "cos", "sqrt", "log"))
DUAL_NUMPY = types.SimpleNamespace(
    **_on_duals("sin", "cos", "tanh"),
    zeros=lambda n: np.full(n, 0.0, object),
    array=lambda items: np.array(items, object),
    where=lambda *args: np.where(*args).astype(object),
    **{name: getattr(np, name) for name in ("sum", "arange", "concatenate")},
)
_files = itertools.count()


def load(source, numpy=np, math=math):
    file = f"<random program {next(_files)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {"np": numpy, "math": math, "__name__": "program"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["f"]


def outcome(call):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return flat(call())
        except (IndexError, ValueError) as error:
            return type(error)


def reference(source, x, m, s, n):
    """The value, then the gradient in x, m and s."""
    numbers = flat((x, m, s))
    duals = np.array([Dual(*pair) for pair in zip(numbers, np.eye(len(numbers)))])
    result = _dual(
        load(source, DUAL_NUMPY, DUAL_MATH)(duals[:n], duals[n:-1].reshape(n, n), duals[-1], n)
    )
    return result.value, result.slope + 0 * numbers


def check(rng, variants):
    """Write a program, and compare each variant's answer with Python's and the reference's."""
    source, n = Writer(rng).program(), rng.choice([3, 4, 9])
    numbers = np.random.default_rng(rng.randrange(1000))
    x, m, s = numbers.uniform(-1, 1, n), numbers.uniform(-1, 1, (n, n)), 0.6
    f = load(source)
    python = outcome(lambda: f(x.copy(), m.copy(), s, n))
    want = python if isinstance(python, type) else outcome(lambda: reference(source, x, m, s, n))
    tangents = numbers.normal(size=n), numbers.normal(size=(n, n)), 0.7
    for variant in variants:
        options = {"wrt": (0, 1, 2), **variant}
        if is_jvp := options.get("mode") == "jvp":
            del options["mode"]
        derivative = (adtransform.jvp if is_jvp else adtransform.value_and_gradient)(f, **options)
        args = [*itertools.chain(*zip((x, m, s), tangents)), n] if is_jvp else [x, m, s, n]
        off = "" if options.get("fold", True) else ",".join(switches.NAMES)
        with mock.patch.dict(os.environ, ADTRANSFORM_OFF=off):
            got = outcome(lambda: derivative(*args))  # noqa: B023
        context = f"{variant}, n = {n}\n{source[len(HELPERS) :]}"
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, f"{got} instead of {want}: {context}"
        elif np.max(np.abs(want)) < 1e6:  # beyond that, rounding swamps the comparison
            expected = [want[0], want[1:] @ flat(tangents)] if is_jvp else want
            np.testing.assert_allclose(got[0], python[0], rtol=1e-9, atol=1e-9, err_msg=context)
            np.testing.assert_allclose(got, expected, rtol=1e-6, atol=1e-7, err_msg=context)


# Forward mode is one tangent, or all of them at once. Without folding, every optimisation is off.
MODES = "reverse", "jvp", "reverse", "forward"


def variants_for(backend, seed):
    """Three on NumPy. Natively one, since compiling takes ten times as long."""
    mode, other = MODES[seed % 4], MODES[(seed + 1) % 4]
    found = [{"mode": mode}, {"mode": other}, {"mode": MODES[seed // 4 % 3], "fold": False}]
    return [{"backend": backend, **each} for each in found[: 3 if backend == "numpy" else 1]]


def failures_among(backend, seeds):
    gc.set_threshold(200_000)
    found = []
    for seed in seeds:
        try:
            check(random.Random(seed), variants_for(backend, seed))
        except Exception as error:
            found.append(f"seed {seed}: {type(error).__name__}: {error}\n")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check many random programs.")
    parser.add_argument("count", type=int)
    parser.add_argument("backend", choices=["numpy", "numba"])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, help="how many processes (default: one for each core)")
    given = parser.parse_args()
    seeds, size = (
        range(given.first, given.first + given.count),
        500 if given.backend == "numpy" else 50,
    )
    chunks = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    failures = 0
    # A new process for each chunk, since machine code is never unloaded.
    with ProcessPoolExecutor(given.jobs, max_tasks_per_child=1) as pool:
        for chunk, found in zip(
            chunks, pool.map(failures_among, [given.backend] * len(chunks), chunks)
        ):
            failures += len(found)
            print(*found, f"up to seed {chunk[-1]}: {failures} disagreed", sep="\n", flush=True)
    sys.exit(failures > 0)
