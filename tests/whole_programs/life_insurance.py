"""Actuarial science: a reserve, by memoised recursion over ages."""

import enum
from functools import lru_cache
from math import exp


class Benefit(enum.Enum):
    TERM = enum.auto()
    ENDOWMENT = enum.auto()


class Basis:
    def __init__(self, a, b, c, interest):
        self.a, self.b, self.c = a, b, c
        self.v = 1 / (1 + interest)

    def survival(self, age):
        return exp(-(self.a + self.b * self.c ** (age + 0.5)) / 1000)


def reserve(assumptions, age, term, duration, benefit=Benefit.ENDOWMENT):
    basis = Basis(*assumptions)

    @lru_cache(maxsize=None)  # noqa: UP033
    def annuity(x, n):
        return 0 if n == 0 else 1 + basis.v * basis.survival(x) * annuity(x + 1, n - 1)

    @lru_cache(maxsize=None)  # noqa: UP033
    def assurance(x, n):
        if n == 0:
            return int(benefit is Benefit.ENDOWMENT)
        p = basis.survival(x)
        return basis.v * (1 - p + p * assurance(x + 1, n - 1))

    premium = assurance(age, term) / annuity(age, term)
    later = age + duration, term - duration
    return 1000 * (assurance(*later) - premium * annuity(*later))


CASE = reserve, [0.22, 0.3, 1.06, 0.04], 40, 20, 8
