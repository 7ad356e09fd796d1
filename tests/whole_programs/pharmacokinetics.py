"""Pharmacology: a two-compartment model with repeated doses, fitted to blood samples."""

from collections import namedtuple

import numpy as np

Dose = namedtuple("Dose", ["time", "amount"])
Rates = namedtuple("Rates", "ka k10 k12 k21 volume")


def rk4(f, y, t, h, *args):
    k1 = f(t, y, *args)
    k2 = f(t + h / 2, y + h / 2 * k1, *args)
    k3 = f(t + h / 2, y + h / 2 * k2, *args)
    k4 = f(t + h, y + h * k3, *args)
    return y + h * (k1 + 2 * k2 + 2 * k3 + k4) / 6


def rhs(t, y, r):
    gut, central, tissue = y
    exchange = r.k12 * central - r.k21 * tissue
    return np.array([-r.ka * gut, r.ka * gut - r.k10 * central - exchange, exchange])


def residual(log_rates, doses, samples):
    rates = Rates(*np.exp(log_rates))
    events = [(d.time, "dose", d.amount) for d in doses]
    events += [(t, "sample", c) for t, c in samples]
    events.sort()
    y, now, errors = np.zeros(3), 0.0, []
    for time, kind, value in events:
        n = max(1, int(np.ceil((time - now) / 0.5)))
        for t in np.linspace(now, time, n, endpoint=False):
            y = rk4(rhs, y, t, (time - now) / n, rates)
        now = time
        if kind == "dose":
            y[0] += value
        else:
            errors.append(np.log(y[1] / rates.volume) - np.log(value))
    return np.sqrt(np.mean(np.square(errors)))


DOSES = [Dose(0.0, 100.0), Dose(6.0, 50.0)]
CASE = residual, np.log([1.1, 0.2, 0.3, 0.15, 12.0]), DOSES, [(1.0, 4.1), (4.0, 3.0), (8.0, 4.4)]
