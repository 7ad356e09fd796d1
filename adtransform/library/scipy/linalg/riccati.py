"""Algebraic Riccati equations. A change in the solution solves the closed loop's Lyapunov equation.

The weights q and r must stay Hermitian, so only the Hermitian part of a change in them counts.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from adtransform.library.numpy.linalg.matrices import adjoint, identity_like, same_shape
from adtransform.library.scipy.linalg.functions import stein, sylvester
from adtransform.primitives.base import Function, Num, composite, constant


def riccati_solution(
    a: Any, b: Any, q: Any, r: Any, *more: Any, given: str, discrete: bool, balanced: bool
) -> Any:
    """`given` has a letter for each of the optional matrices e and s that `more` holds."""
    from scipy import linalg

    solve = linalg.solve_discrete_are if discrete else linalg.solve_continuous_are
    x = solve(a, b, q, r, **dict(zip(given, more)), balanced=balanced)
    return x.astype(np.result_type(np.float64, a, b, q, r, *more))


def _riccati_tangent(
    position: int, d: Num, x: Num, a: Num, b: Num, q: Num, r: Num, *more: Num,
    given: str, discrete: bool, balanced: bool,
) -> Num:  # fmt: skip
    e = more[0] if "e" in given else identity_like(x)
    x_e = x @ e if "e" in given else x
    coupling = adjoint(b) @ (x @ a if discrete else x_e)
    coupling = coupling + adjoint(more[-1]) if "s" in given else coupling
    gain = np.linalg.solve(r + adjoint(b) @ x @ b if discrete else r, coupling)
    loop = a - b @ gain
    # The gain is optimal, so its own change drops out of the equation.
    name = ("abqr" + given)[position]
    if name in "ab":
        half = adjoint(x @ loop if discrete else x_e) @ (d if name == "a" else d @ -gain)
    elif name in "qr":
        half = 0.5 * (d if name == "q" else adjoint(gain) @ d @ gain)
    elif name == "e":
        half = adjoint(-x_e if discrete else x @ loop) @ d
    else:
        half = d @ -gain
    change, system = half + adjoint(half), adjoint(loop)
    if "e" in given:
        change = np.linalg.solve(adjoint(e), adjoint(np.linalg.solve(adjoint(e), change)))
        system = np.linalg.solve(adjoint(e), system)
    return stein(system, change) if discrete else sylvester(system, adjoint(system), -change)


_riccati = Function(
    riccati_solution,
    shape=same_shape,
    dtype=lambda *dtypes, **options: np.result_type(np.float64, *dtypes),
    jvp=_riccati_tangent,
    raises=True,
)


def _define(solver: Any, discrete: bool) -> None:
    def rule(
        a: Num, b: Num, q: Num, r: Num, e: Num = None, s: Num = None, balanced: bool = True
    ) -> Num:
        given = ("" if e is None else "e") + ("" if s is None else "s")
        matrices = [np.atleast_2d(m) for m in (a, b, q, r, e, s) if m is not None]
        if any([m.ndim > 2 for m in matrices]):
            raise NotImplementedError("only single matrices are supported")
        return _riccati(*matrices, given=given, discrete=discrete, balanced=constant(balanced))

    def sample(m: Num) -> Num:
        return solver(m[:, :2], m[:, 2:], np.eye(2), 1.0)

    rule.__name__ = solver.__name__
    composite(solver, samples=[sample])(rule)


_define(linalg.solve_continuous_are, False)
_define(linalg.solve_discrete_are, True)
