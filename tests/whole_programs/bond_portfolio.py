"""Fixed income: price a book of bonds off a Nelson-Siegel curve."""

import math
from dataclasses import dataclass
from datetime import date

TODAY = date(2024, 3, 15)


@dataclass(frozen=True)
class Bond:
    maturity: date
    coupon: float
    frequency: int = 2
    notional: float = 100.0

    def cashflows(self):
        years = (self.maturity - TODAY).days / 365.25
        t = years
        while t > 0:
            amount = self.notional * self.coupon / self.frequency
            yield t, amount + (self.notional if t == years else 0)
            t -= 1 / self.frequency


class Curve:
    def __init__(self, level, slope, hump, tau):
        self.level, self.slope, self.hump, self.tau = level, slope, hump, tau

    def zero_rate(self, t):
        u = t / self.tau
        loading = -math.expm1(-u) / u
        return self.level + self.slope * loading + self.hump * (loading - math.exp(-u))

    def discount(self, t):
        return math.exp(-self.zero_rate(t) * t)


def book_value(params, book):
    curve = Curve(**params)
    return sum(
        quantity * sum(amount * curve.discount(t) for t, amount in bond.cashflows())
        for bond, quantity in book.items()
    )


BOOK = {Bond(date(2026, 6, 1), 0.04): 3, Bond(date(2031, 1, 15), 0.025, frequency=1): -1.5}
CASE = book_value, {"level": 0.04, "slope": -0.01, "hump": 0.02, "tau": 1.8}, BOOK
