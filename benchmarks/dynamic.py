"""Programs in which a callee or a type is known only at run time."""

import json
import pickle

import numpy as np


def saturate(x):
    return np.tanh(x)


def soften(x):
    return np.log1p(np.exp(x))


def ripple(x):
    return x + 0.5 * np.sin(x)


STAGES = {"saturate": saturate, "soften": soften, "ripple": ripple}


def callee_by_name(x, recipe):
    """Each stage is looked up by a name that is parsed from text."""
    for name in json.loads(recipe):
        x = x - 0.01 * STAGES[name](x)
    return np.sum(x * x)


def scalar_callee_by_name(x, recipe):
    total = 0.0
    for name in json.loads(recipe):
        total = total + STAGES[name](x + 0.001 * total)
    return total


def mixed_records(w, stored):
    """A record is a float or an array, and only unpickling it tells which."""
    total = 0.0
    for record in pickle.loads(stored):
        total = total + np.sum(np.tanh(w * record) ** 2)
    return total


def large_stored_array(w, stored):
    """One value of unknown type, then heavy work on arrays."""
    data = pickle.loads(stored)
    return np.mean(np.log1p(np.exp(-(data @ w))))


rng = np.random.default_rng(0)
RECIPE = json.dumps(rng.choice(list(STAGES), 200).tolist())
RECORDS = [rng.random(20) if rng.random() < 0.5 else rng.random() for _ in range(200)]


def inputs():
    return {
        "callee_by_name": (rng.standard_normal(50), RECIPE),
        "scalar_callee_by_name": (0.3, RECIPE),
        "mixed_records": (rng.standard_normal(20), pickle.dumps(RECORDS)),
        "large_stored_array": (
            rng.standard_normal(10),
            pickle.dumps(rng.standard_normal((50_000, 10))),
        ),
    }
