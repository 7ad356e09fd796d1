"""Compare sparse Jacobians and Hessians of random programs with the dense ones.

python tests/support/random_sparse.py 500 numpy
"""

import argparse
import random
import sys
import warnings

import numpy as np
from random_programs import load

import adtransform

SIZE = 13
SIGNATURE = "def f(x, index, weights, t):"
WHOLE = [
    "np.roll({0}, 1)",
    "np.sin({0}) * {1}",
    "{0}[index]",
    "{0}[::-1] - 2 * {1}",
    "weights * {0} / (2 + {1} ** 2)",
    "np.where({0} > 0, {0} ** 2, np.tanh({1}))",
    "np.where(index > 5, {0}, {1})",
    "np.maximum({0}, 0.1 + weights * {1})",
    "np.convolve({0}, weights[:3], 'same')",
    "np.concatenate([{0}[:4], np.diff({1}[3:])])",
    "np.bincount(index, {0}, n)",
    "{0} * {1}[2]",
    "np.append(({0}[:12].reshape(4, 3) @ {1}[:9].reshape(3, 3)).ravel(), t)",
    "np.repeat(np.sum({0}[:12].reshape(3, 4) ** 2, axis=0), [3, 3, 3, 4])",
]
MOVING_WHOLE = ["np.sort({0} + weights)", "{0}[np.argsort({1} + weights)]"]


class Writer:
    def __init__(self, rng, moves):
        self.rng, self.moves, self.lines = rng, moves, []

    def array(self):
        return self.rng.choice("xab")

    def place(self):
        fixed = ["i", "i", "i - 1", "(i + 2) % n", "index[i]", "0"]
        return self.rng.choice(fixed + ["int(abs(x[i]) * 5) % n"] * self.moves)

    def number(self, depth=2):
        choose = self.rng.choice
        if not depth:
            return choose([f"{self.array()}[{self.place()}]"] * 4 + ["s", "t", "weights[i]", "0.5"])
        forms = ["{0} + {1}", "{0} - 3 * {1}", "{0} * {1}", "np.sin({0})", "{0} / (2 + {1} ** 2)"]
        forms += ["max({0}, {1} + 0.0123)", "({0} if x[i] > 0.1 else {1})"]
        return f"({choose(forms).format(self.number(depth - 1), self.number(depth - 1))})"

    def step(self, indent, depth):
        rng, add = self.rng, lambda text: self.lines.append("    " * indent + text)
        kind = rng.randrange(7 if depth else 4)
        if kind < 3:
            add(f"{rng.choice('ab')}[{self.place()}] {rng.choice(['=', '+='])} {self.number(1)}")
        elif kind == 3:
            add(f"s = np.tanh({self.number()})")
        elif kind == 4:
            add(f"for j in range({rng.choice(['2', 'i % 3'])}):")
            self.step(indent + 1, depth - 1)
        else:
            add(f"if {rng.choice([f'{self.number(0)} > 0.0321', 'x[i] < 0', 'i % 3', 't > 0'])}:")
            for _ in range(rng.randint(1, 2)):
                self.step(indent + 1, depth - 1)
            if rng.random() < 0.6:
                add("else:")
                self.step(indent + 1, depth - 1)

    def statement(self):
        rng, kind = self.rng, self.rng.randrange(6)
        whole = rng.choice(WHOLE + MOVING_WHOLE * self.moves).format(self.array(), self.array())
        if kind < 2:
            self.lines.append("    for i in range(n):")
            for _ in range(rng.randint(1, 3)):
                self.step(2, 2)
        elif kind == 2:
            self.lines += [
                "    if x[3] > x[4]:",
                f"        {rng.choice('ab')}[2:] += ({whole})[2:]",
            ]
        elif kind == 3:
            self.lines.append(f"    np.add.at({rng.choice('ab')}, index, {whole})")
        else:
            self.lines.append(f"    {rng.choice('ab')} = ({whole}).copy()")

    def program(self, is_scalar):
        self.lines = [SIGNATURE, "    n, a, b, s = len(x), x * x, np.zeros(len(x)), 0.25"]
        for _ in range(self.rng.randint(1, 4)):
            self.statement()
        ending = "np.sum(np.sin(a) * b + a * a) + s" if is_scalar else "np.append(a + b, s)"
        return "\n".join([*self.lines, f"    return {ending}\n"])


def check_seed(seed, backend):
    """At several points. Unless a varying value chooses an index, they all have one pattern."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    moves, is_hessian = seed % 5 == 4, seed % 3 == 2
    source = Writer(rng, moves).program(is_hessian)
    f, transform = load(source), adtransform.hessian if is_hessian else adtransform.jacobian
    dense, sparse = transform(f, backend="numpy"), transform(f, sparse=True, backend=backend)
    structures = set()
    for turn in range(5):
        if turn in (0, 4):
            index = numbers.integers(SIZE, size=SIZE)
        args = numbers.uniform(-1, 1, SIZE), index, numbers.uniform(-1, 1, SIZE), numbers.normal()
        want, got = dense(*args), sparse(*args)
        scale = max(1.0, np.abs(want).max())
        np.testing.assert_allclose(got.toarray(), want, 1e-9, 1e-11 * scale, err_msg=source)
        structures |= {(got.indices.tobytes(), got.indptr.tobytes())} if turn < 4 else set()
    # These branches are followed, not covered: see docs/sparse.md.
    is_followed = "weights[i] >" in source or (is_hessian and "range(i % 3)" in source)
    assert moves or is_followed or len(structures) == 1, source


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check many random sparse derivatives.")
    parser.add_argument("count", type=int)
    parser.add_argument("backend", choices=["numpy", "numba"])
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given, failures = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    for each in range(given.first, given.first + given.count):
        try:
            check_seed(each, given.backend)
        except Exception as error:
            failures += 1
            print(f"seed {each}: {type(error).__name__}: {error}", flush=True)
    print(f"{failures} of {given.count} disagreed")
    sys.exit(failures > 0)
