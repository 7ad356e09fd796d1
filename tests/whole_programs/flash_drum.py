"""Chemical engineering: an isothermal flash, with a hand-written root finder."""

import math
import warnings

ANTOINE = {
    "pentane": (3.9892, 1070.617, -40.454),
    "hexane": (4.00266, 1171.53, -48.784),
    "octane": (4.04867, 1355.126, -63.633),
}


class NotConverged(Exception):
    pass


def newton(f, slope, x, tolerance=1e-14, limit=50):
    for _ in range(limit):
        x, before = x - f(x) / slope(x), x
        if math.isclose(x, before, abs_tol=tolerance, rel_tol=0):
            return x
    raise NotConverged(f"stopped at {x}")


def vapour_pressure(name, temperature):
    a, b, c = ANTOINE[name]
    return 10 ** (a - b / (temperature + c))


def pentane_recovery(state, feed):
    temperature, pressure = state["T"], state["P"]
    k = {name: vapour_pressure(name, temperature) / pressure for name in feed}
    if all(value < 1 for value in k.values()):
        return 0.0

    def terms(fraction):
        return [(z, (k[name] - 1) / (1 + fraction * (k[name] - 1))) for name, z in feed.items()]

    try:
        fraction = newton(
            lambda v: math.fsum(z * t for z, t in terms(v)),
            lambda v: -math.fsum(z * t * t for z, t in terms(v)),
            0.5,
        )
    except (NotConverged, ZeroDivisionError) as error:
        warnings.warn(f"flash failed: {error}", stacklevel=2)
        fraction = 0.5
    return fraction * k["pentane"] / (1 + fraction * (k["pentane"] - 1))


CASE = pentane_recovery, {"T": 350.0, "P": 1.1}, {"pentane": 0.3, "hexane": 0.3, "octane": 0.4}
