"""Random loop nests, of the kinds that the native passes reorder, against the NumPy back end.

Each piece comes near to a pattern that a pass looks for, and often just misses it.
Run `python tests/support/random_loops.py COUNT [FIRST]` for a long search.
"""

import linecache
import math
import random
import sys

import numpy as np

import adtransform as ad
from adtransform.analysis import extents
from adtransform.lower import threads
from adtransform.lower.lanes import costs

RANGES = ["range(n)"] * 5 + [
    "range(1, n)",
    "range(n - 1)",
    "range(n - 1, -1, -1)",
    "range(0, n, 2)",
]
INNER = [*RANGES, "range(i + 1)", "range(i, n)", "range(i + 1, n)", "range(int(4 * abs(y[i])))"]


class Writer:
    def __init__(self, rng):
        self.pick, self.chance = lambda *items: rng.choice(items), lambda p: rng.random() < p
        self.outer, self.inner = lambda: rng.choice(RANGES), lambda: rng.choice(INNER)

    def number(self, i, j):
        items = f"x[{j}]", f"y[{i}]", f"a[{i}, {j}]", f"b[{j}, {i}]", f"x[{j} - 1]", f"a[{i}][{j}]"
        return self.pick(*items, f"math.sin({self.pick(*items)})", f"x[{i}] * b[{i}, {j}]")

    def fill(self, name):
        term = self.number("i", "j")
        return self.pick(
            [f"for j in {self.inner()}:", f"    {name}[j] = {term}"],
            ["for j in range(n):", f"    {name}[j] = {term}"],
            [
                f"{name}[0] = x[i]",
                "for j in range(1, n):",
                f"    {name}[j] = {term} * {name}[j - 1]",
            ],
            [
                f"{name}[-1] = x[i]",
                "for j in range(n - 1):",
                f"    {name}[j] = {term} + {name}[j + 1]",
            ],
            ["for j in range(n):", f"    {name}[j] {self.pick('+=', '*=')} 0.3 * {term}"],
            [
                "for j in range(n):",
                f"    if y[j] > {self.pick(0, 'y[i]')}:",
                f"        {name}[j] = {term}",
            ],
            [
                "for j in range(n):",
                f"    {name}[j] = {term}",
                "    if y[j] > 0.8:",
                "        break",
            ],
            [f"{name}[{self.pick(':', '1:', ':-1', 'i:', ':i', '::2')}] = x[i] * y[i]"],
            [f"{name}[:] = a[i] * {self.pick('x', 'u', 'v')}"],
            [f"{name}[:i] = x[:i]", f"{name}[i:] = a[i, i:]"],
            [
                f"row = c[{self.pick('i', 0)}]",
                "for j in range(n):",
                f"    row[j] = {name}[j] * {term}",
            ],
        )

    def use(self, name):
        return self.pick(
            [f"for j in {self.inner()}:", f"    total += {name}[j] * {self.number('i', 'j')}"],
            [f"total += np.sum(np.sin({name}))"],
            [f"out[i] {self.pick('=', '+=')} {name}[i] * {name}[{self.pick(0, -1, 'i - 1')}]"],
            [f"total += {name} @ x"],
        )

    def scratch(self):
        lines = []
        for _ in range(self.pick(1, 2, 3)):
            name = self.pick("u", "u", "v")
            lines += self.fill(name) + self.use(name) * self.chance(0.8)
        if self.chance(0.2):
            lines = ["if y[i] > -0.5:", *indented(lines)]
        return [f"for i in {self.outer()}:", *indented(lines)]

    def product(self):
        left = self.pick("a[i, k]", "a[k, i]", "a[i][k]", "b[i, k]", "c[i, k]")
        right = self.pick("b[k, j]", "b[j, k]", "a[k, j]", "a[j][k]", "b[k - 1, j]", "b[k, i]")
        term = self.pick("", "", "x[0] * ", "x[k] * ", "y[j] * ", "k * ") + f"{left} * {right}"
        i, j = f"for i in {self.outer()}:", f"for j in {self.inner()}:"
        k = f"for k in {self.pick(*['range(n)'] * 4, 'range(1, n)', 'range(i)', 'range(n - 2)')}:"
        update = self.pick(
            f"c[i, j] += {term}", f"c[i, j] = c[i, j] - {term}", f"c[j, i] += {term}"
        )
        dot = self.pick("a[i] @ b[:, j]", "np.sum(a[:, i] * b[j])", "np.dot(a[i, 1:], a[j, :-1])")
        rows = self.pick("c[i] = a[i] @ b", "c[i, i:] = a[:, i] @ a[:, i:]", "c[:, i] += b @ c[i]")
        return self.pick(
            nested(i, j, k, update),
            nested(i, k, j, update),
            nested("for k in range(n):", i, j, update),
            [
                i,
                *indented(
                    [j, *indented(["s = x[i]", k, f"    s += {term}", "c[i, j] = np.sin(s)"])]
                ),
            ],
            nested(i, j, f"c[i, j] = {dot}"),
            nested(i, rows),
        )

    def search(self):
        cost = self.pick(
            ["d = " + self.number("i", "j")],
            ["d = 0.0", "for k in range(n):", "    d += (a[i, k] - b[j, k]) ** 2"],
            ["for k in range(n):", "    u[k] = a[j, k] * x[k]", "d = np.sum(u)"],
        )
        update = self.pick(
            ["if d < best:", "    best = d"],
            ["if d < best:", "    best, at, other = d, j, x[j] * d"],
            ["if d < best:", "    other, best = best, d"],
            ["if d >= best:", "    continue", "best = d"],
            ["best = min(best, d)"],
            ["if d < best:", "    best = d", "    if d < -0.5:", "        break"],
        )
        start = f"best, other, at = {self.pick('x[i]', '50.0', '-50.0')}, y[i], 0"
        body = [start, f"for j in {self.inner()}:", *indented(cost + update)]
        return [f"for i in {self.outer()}:", *indented([*body, "total += best * x[at] + other"])]

    def recurrence(self):
        step = ["s += p * " + self.pick("x[j]", "a[i, j]", "s"), "p *= " + self.pick("t", "x[j]")]
        end = self.pick("total += s * s", "out[i] = s * p", "total = 0.5 * total + s", "u[0] += s")
        body = [
            "t, p, s = 0.5 * x[i], 0.1, y[i]",
            f"for j in {self.inner()}:",
            *indented(step),
            end,
        ]
        return [f"for i in {self.outer()}:", *indented(body)]

    def samples(self):
        """Iterations that go their own ways, with their own tapes and arrays."""
        call = self.pick("math.sin({})", "math.atan({})", "math.cbrt(2 + {} ** 2)", "math.erf({})")
        change = self.pick(
            [f"s = 0.5 * {call.format('s')} + a[i, j]"],
            ["if s > y[j]:", "    s *= x[j]", "else:", "    s += b[j, i] ** 2"],
            ["k = int(3 * abs(s)) % n", "w[k] += 0.3 * s * x[k]", "s = math.cos(w[k - 1] + s)"],
            ["kept.append(s * x[j])", "s = math.tanh(s + kept[len(kept) // 2])"],
            ["z = z * np.exp(1j * s) + x[j]", "s = abs(z) ** x[j] / (1 + abs(z))"],
            ["for k in range(j % 3 + (y[i] > 0)):", "    s = math.sin(s * b[k, j]) + w[k]"],
            ["if a[i, j] > 0.5:", "    continue", "s = np.float32(0.5) * s + x[j - i]"],
        )
        loop = self.pick(
            [f"for j in {self.inner()}:", *indented(change)],
            ["for j in range(n):", "    if s * a[i, j] > 0.4:", "        break", *indented(change)],
            ["j = 0", "while j < n - 1 and s**2 < 1.2:", *indented(["j += 1", *change])],
        )
        scratch = self.pick("np.zeros(n)", "a[i] * x", "np.ones(n + i)", "np.full(n, y[i])")
        end = self.pick("total += s * np.sum(w)", "out[i] = s * w[0]", "c[i, i - 1] += s")
        body = [f"s, z, w, kept = x[i], 0.5j, {scratch}, []", *loop, end]
        if self.chance(0.3):
            body = ["if y[i] > -0.6:", *indented(body)]
        return [f"for i in {self.outer()}:", *indented(body)]

    def mesh(self):
        """Tall arrays with short rows."""
        lines = ["ends = (np.abs(np.stack([y, b[0]], axis=1)) * (n - 1)).astype(int)"]
        lines += ["g = np.stack([x, y, x * y], axis=1)", "e = g[ends[:, 0]] - 2 * g[ends[:, 1]]"]
        for _ in range(self.pick(2, 3, 4)):
            lines += self.pick(
                ["e = np.cross(e, g) + np.roll(e, 1, axis=1)"],
                ["e = e / np.sqrt(1 + np.sum(e**2, axis=1))[:, None]"],
                [f"e = e - e.mean(axis=0) * {self.pick('x[0]', 'g', 'np.roll(e, 1, axis=0)')}"],
                ["e = np.sum(e[:, :, None] * np.sin(g)[:, None], axis=2)"],
                ["h = 0.5 * g", "np.add.at(h, ends[:, 1], e)", "e = e * h + h[ends[:, 0]]"],
                ["total += np.sum(e[:, 0] * e[:, 2]) + y @ np.sum(e * g, axis=1)"],
                ["e = np.where(np.sum(e, axis=1, keepdims=True) > 0, e @ np.eye(3)[::-1], g)"],
                ["g = g.copy()", "e = e * g[ends[:, 0]]", "g[2] = e[1]"],
            )
        return [*lines, "total += np.sum(np.sin(e) * g)"]

    def nearest(self):
        pairs = self.pick(
            "np.sum((a[:, None, :] - b[None, :, :]) ** 2, axis=2)",
            "np.sqrt(np.sum((a[:, None] - np.round(b)) ** 2, axis=-1)) * x",
            "np.sum(np.round(b[:, None, :1]) * np.sin(a), axis=2) + x[:, None]",
            "np.prod(a[:, :, None] + x, axis=1)",
        )
        axis = self.pick("axis=0", "axis=1", "axis=1, keepdims=True", "axis=None")
        return [f"total += np.sum(np.sin(np.{self.pick('min', 'max')}({pairs}, {axis})))"]

    def sweep(self):
        """Time steps over arrays, or rows of one, that may be the same memory."""
        new, old = self.pick(
            ("q", "p"), ("q", "p"), ("p", "p"), ("c[i]", "c[i - 1]"), ("c[i]", "c[2]")
        )
        around = self.pick(
            f"{old}[j - 1] + {old}[j + 1]", f"{old}[j + 1] * r[j - 1]", f"{old}[j - 1]"
        )
        term = self.pick("{}", "math.exp(-({}) ** 2)", "math.hypot({}, x[j])").format(around)
        step = [
            f"for j in range({self.pick('1, n - 1', 'n - 2, 0, -1', '1, n - 1, 2')}):",
            f"    {new}[j] {self.pick('=', '+=')} 0.3 * ({term}) * a[i, j] - 0.2 * {old}[j]",
            self.pick(
                "p, q = q, p", "p, q, r = q, r, p", "p = q", "p, q = q, p if y[i] > 0 else q"
            ),
        ]
        start = "p, q, r = " + self.pick(
            "x * y, np.zeros(n), np.sin(x)", "u, v, v", "c[0], c[1], c[2]", "c[0], c[0, ::-1], u"
        )
        return [start, f"for i in {self.outer()}:", *indented(step), "total += p @ q + r @ y"]

    def rows(self):
        """An array of zeros whose rows, or nearly all, get their first values in one loop."""
        place = self.pick("i", "i", "i, 1:", "i - 1", "i : i + 3", "i : i + 3", "i : i + 2", ":, i")
        steps = "range(0, n, 3)" if " : " in place else self.outer()
        step = [f"d[{place}] {self.pick('=', '+=')} np.sin(a[{place}]) * x[i]"]
        if self.chance(0.3):
            step = self.pick(
                ["if y[i] > 0:", *indented(step)], [*step, "if y[i] > 0.8:", "    break"]
            )
        return [
            "d = np.zeros((n, n))",
            f"for i in {steps}:",
            *indented(step),
            "total += np.sum(d * b)",
        ]

    def program(self):
        lines = ["n, total = len(x), 0.0", "u, v, out = np.zeros(n), 2 * x, np.ones(n)"]
        lines.append("c = " + self.pick("np.zeros((n, n))", "0.1 * b"))
        kinds = self.scratch, self.scratch, self.product, self.search, self.recurrence, self.nearest
        kinds += self.sweep, self.sweep, self.rows, self.samples, self.samples, self.mesh
        for _ in range(self.pick(1, 1, 2)):
            lines += self.pick(*kinds)()
        result = "total + out @ y + np.sum(np.sin(c))" + self.pick("", "", " + u @ v")
        return "\n".join(["def f(x, a, b, y):", *indented([*lines, f"return {result}"]), ""])


def indented(lines):
    return ["    " + line for line in lines]


def nested(*lines):
    return ["    " * depth + line for depth, line in enumerate(lines)]


def check(seed):
    """Expects the caller to have lowered the work that is worth a thread."""
    source, name = Writer(random.Random(seed)).program(), f"<random loops {seed}>"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    scope, rng = {"np": np, "math": math}, np.random.default_rng(seed)
    exec(compile(source, name, "exec"), scope)

    def transformed(backend):
        if seed % 4:
            return ad.value_and_gradient(scope["f"], wrt=(0, 1, 2), backend=backend)
        return ad.hvp(scope["f"], backend=backend)

    native, plain = transformed("numba"), transformed("numpy")
    for n in (13, 10):
        x, y, direction = rng.uniform(-1, 1, (3, n))
        args = [x, *[direction] * (seed % 4 == 0), *rng.uniform(-1, 1, (2, n, n)), y]
        found, expected = (np.hstack([*leaves(each(*args))]) for each in (native, plain))
        scale = np.max(np.abs(expected), initial=1.0)
        np.testing.assert_allclose(found, expected, 1e-8, 1e-9 * scale, err_msg=source)


def leaves(value):
    if isinstance(value, tuple):
        return [leaf for part in value for leaf in leaves(part)]
    return [np.ravel(value)]


if __name__ == "__main__":
    costs.Costs.lanes_pay = lambda self: True
    extents.WORK_FOR_A_THREAD = threads._WORK_PER_PRIVATE_ELEMENT = 0.01
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
