"""Bioinformatics: a smoothed alignment score of two sequences, with affine gaps."""

import itertools

import numpy as np

ALPHABET = {letter: i for i, letter in enumerate("ACGT")}


def soft_max(*scores, temperature=0.5):
    return temperature * np.logaddexp.reduce(np.array(scores) / temperature)


def score(params, first, second):
    transition, transversion, gap_open, gap_extend = params
    purine = np.array([1, 0, 1, 0], dtype=bool)
    table = np.where(purine[:, None] == purine, transition, transversion)
    table[np.diag_indices(4)] = 1.0
    n, m = len(first), len(second)
    match, delete, insert = np.full((3, n + 1, m + 1), -1e3)
    match[0, 0] = 0
    for i, j in itertools.product(range(n + 1), range(m + 1)):
        if i and j:
            pair = table[ALPHABET[first[i - 1]], ALPHABET[second[j - 1]]]
            match[i, j] = pair + soft_max(*(t[i - 1, j - 1] for t in (match, delete, insert)))
        if i:
            delete[i, j] = soft_max(match[i - 1, j] - gap_open, delete[i - 1, j] - gap_extend)
        if j:
            insert[i, j] = soft_max(match[i, j - 1] - gap_open, insert[i, j - 1] - gap_extend)
    return soft_max(match[-1, -1], delete[-1, -1], insert[-1, -1])


CASE = score, np.array([-0.5, -1.0, 1.5, 0.4]), "GATTACA", "GCTACA"
