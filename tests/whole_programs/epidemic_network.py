"""Epidemiology: infection on a sparse contact network, with a policy that switches."""

import numpy as np
import scipy.sparse as sp

EDGES = np.array([[0, 1], [1, 2], [2, 3], [3, 0], [1, 4], [4, 5]])
CONFIG = {"days": 12, "lockdown": {"threshold": 0.22, "effect": 0.4}, "seeds": [0]}


def adjacency(edges):
    n = edges.max() + 1
    upper = sp.coo_matrix((np.ones(len(edges)), tuple(edges.T)), shape=(n, n))
    return (upper + upper.T).tocsr()


def burden(theta, config=CONFIG, callback=None):
    beta, gamma = theta
    contacts = adjacency(EDGES)
    state = {name: np.zeros(contacts.shape[0]) for name in "SIR"}
    state["I"][config["seeds"]] = 0.9
    state["S"] = 1 - state["I"]
    history, locked = [], False
    for day in range(config["days"]):
        locked |= state["I"].mean() > config["lockdown"]["threshold"]
        rate = beta * (config["lockdown"]["effect"] if locked else 1)
        infections = state["S"] * -np.expm1(-rate * (contacts @ state["I"]))
        recoveries = gamma * state["I"]
        for name, change in zip("SIR", (-infections, infections - recoveries, recoveries)):
            state[name] += change
        history.append({"day": day, **{k: v.sum() for k, v in state.items()}})
        if callback:
            callback(history[-1])
    return max(row["I"] for row in history) + history[-1]["R"]


CASE = burden, np.array([0.45, 0.15])
