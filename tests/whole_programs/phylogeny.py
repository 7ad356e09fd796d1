"""Evolutionary biology: Felsenstein's pruning on a tree of objects."""

import numpy as np
from scipy.linalg import expm

BASES = "ACGT"


class Clade:
    def __init__(self, branch, *children, sequence=None):
        self.branch, self.children, self.sequence = branch, list(children), sequence

    @property
    def is_leaf(self):
        return not self.children


def rate_matrix(kappa):
    q = np.ones((4, 4))
    for a, b in ("AG", "CT"):
        i, j = BASES.index(a), BASES.index(b)
        q[i, j] = q[j, i] = kappa
    np.fill_diagonal(q, 0)
    q -= np.diag(q.sum(axis=1))
    return q / -q.trace() * 4


def partials(clade, q, lengths):
    if clade.is_leaf:
        return np.array([[base == b for b in BASES] for base in clade.sequence], dtype=float)
    result = 1
    for child in clade.children:
        result = result * (partials(child, q, lengths) @ expm(q * lengths[child.branch]).T)
    return result


def log_likelihood(theta, tree):
    kappa, *lengths = theta
    return np.log(partials(tree, rate_matrix(kappa), lengths).mean(axis=1)).sum()


APES = Clade(2, Clade(0, sequence="ACGTTA"), Clade(1, sequence="ACGTCA"))
TREE = Clade(None, APES, Clade(3, sequence="GCGATA"))
CASE = log_likelihood, np.array([2.0, 0.1, 0.15, 0.2, 0.4]), TREE
