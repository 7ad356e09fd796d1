"""What a gradient through a solver costs, in solves. Run it with `python -m benchmarks.solvers`."""

import functools
import math
import time

import numpy as np
from scipy import integrate

import adtransform as ad

TIGHT = {"rtol": 1e-6, "atol": 1e-9}
rng = np.random.default_rng(0)


def final_state(rate, end, start, method):
    if method == "odeint":
        return integrate.odeint(rate, start, [0, end], tfirst=True)[-1]
    return integrate.solve_ivp(rate, (0, end), start, method, **TIGHT).y[:, -1]


def competition(p, method="RK45"):
    """Ten species, with a parameter for each pair."""
    matrix = p.reshape(10, 10)
    return final_state(lambda t, y: y * (1 - matrix @ y), 10, np.full(10, 0.1), method)[0]


def ring(p, method="RK45"):
    """A hundred states, each with its own forcing."""

    def rate(t, y):
        return (np.roll(y, -1) - np.roll(y, 2)) * np.roll(y, 1) - y + 8 * p

    return np.sum(final_state(rate, 1, np.sin(np.arange(100.0)), method) ** 2)


def looped(p, method="RK45"):
    """The same, written as a loop."""

    def rate(t, y):
        slope = np.empty(100)
        for i in range(100):
            slope[i] = (y[(i + 1) % 100] - y[i - 2]) * y[i - 1] - y[i] + 8 * p[i]
        return slope

    return np.sum(final_state(rate, 1, np.sin(np.arange(100.0)), method) ** 2)


def rod(p, method="BDF"):
    """Stiff diffusion, with a conductance for each face."""

    def rate(t, y):
        return np.diff(2500 * p * np.diff(np.concatenate([[1.0], y, [0.0]])))

    return final_state(rate, 1, np.zeros(99), method)[50]


def observed(p):
    """A misfit to twenty observations."""
    matrix, times = p.reshape(10, 10), np.linspace(0.5, 10, 20)
    found = integrate.solve_ivp(
        lambda t, y: y * (1 - matrix @ y), (0, 10), np.full(10, 0.1), t_eval=times, **TIGHT
    )
    return np.sum((found.y - 0.2) ** 2)


def area(p):
    return integrate.quad(lambda t: p[0] * math.exp(-p[1] * t * t) * math.cos(p[2] * t), 0, 3)[0]


def peak(a, b, c):
    return integrate.quad(lambda t: a / (b * b + (t - c) ** 2), 0, 3)[0]


def spectrum(p):
    orders = np.arange(len(p))
    return integrate.quad(lambda t: np.exp(np.sum(p * np.cos(orders * t)) / 20), 0, 1)[0]


HUNDRED = rng.uniform(0.5, 1.0, 100)
CASES = {
    "RK45, 10 states, 100 parameters": (competition, HUNDRED),
    "The same, at 20 times": (observed, HUNDRED),
    "RK45, 100 states, 100 parameters": (ring, HUNDRED),
    "The same, as a loop": (looped, HUNDRED),
    "odeint, 100 states, 100 parameters": (functools.partial(ring, method="odeint"), HUNDRED),
    "BDF, 99 states, 100 parameters": (rod, HUNDRED),
    "quad, 3 parameters": (area, np.array([0.7, 1.2, 1.5])),
    "quad, 3 parameters, a sharp peak": (lambda p: peak(*p), np.array([0.7, 0.05, 1.2])),
    "quad, 100 parameters": (spectrum, HUNDRED),
}


def seconds(function, p):
    """The least processor time of a call, which other processes disturb less than the clock's."""
    best, spent = math.inf, 0.0
    while spent < 0.5:
        start = time.process_time()
        function(p)
        elapsed = time.process_time() - start
        best, spent = min(best, elapsed), spent + elapsed
    return best


def main():
    print("| Problem | The function | Its gradient | Ratio |\n|---|---|---|---|")
    for name, (function, p) in CASES.items():
        slope = ad.gradient(function)
        for _ in range(3):
            seconds(slope, p)
            ad.finish_compiling()
        own, both = seconds(function, p), seconds(slope, p)
        print(
            f"| {name} | {1e3 * own:.3g} ms | {1e3 * both:.3g} ms | {both / own:.1f} |", flush=True
        )


if __name__ == "__main__":
    main()
