"""Programs of an 11 by 11 matrix that one loop pass should take, or should just leave."""

import math

import numpy as np

RNG = np.random.default_rng(0)
X, A, B = RNG.normal(size=11), RNG.normal(size=(11, 11)), RNG.normal(size=(11, 11))


def scratch(a):
    work, total = np.empty(len(a)), 0.0
    for i in range(len(a)):
        work[0] = a[i, 0]
        for j in range(1, len(a)):
            work[j] = math.sin(work[j - 1]) * a[i, j]
        total += work @ work
    return total


def scratch_with_a_memory(a):
    work, total = np.ones(len(a)), 0.0
    for i in range(len(a)):
        for j in range(1, len(a)):
            work[j] = math.sin(work[j - 1]) * a[i, j]
        work[0] = work[-1]
        total += work @ work
    return total


def gram(a):
    c = np.zeros(a.shape)
    for i in range(len(a)):
        for j in range(i + 1):
            for k in range(len(a)):
                c[i, j] += 2.0 * a[k, i] * X[k] * a[k, j]
    return np.sum(np.sin(c))


def product_with_some_columns(a):
    c = np.zeros(a.shape)
    for i in range(len(a)):
        row = a[i] @ B[:, 1:-2]
        c[i, : len(row)] = row
    return np.sum(np.sin(c))


def pairs_with_no_matrix(a):
    total = 0.0
    for i in range(len(a)):
        for j in range(len(a)):
            total += math.sin(a[i] @ a[j])
    return total


def product_that_decides(a):
    c = np.zeros(a.shape)
    for i in range(len(a)):
        for j in range(len(a)):
            c[i, j] = a[i] @ B[:, j]
    return np.sum(c) if c[1, 1] > 0 else -np.sum(c)


def nearest(a):
    best, where = math.inf, 0.0
    for i in range(1, len(a)):
        distance = np.sum((a[i] - a[i - 1]) ** 2)
        if distance < best:
            best, where = distance, a[i, 0]
    return best * where


def two_nearest(a):
    best = second = 100.0
    for i in range(len(a)):
        if a[i, 0] < best:
            best, second = a[i, 0], best
    return best * second


def powers(a):
    total = 0.0
    for i in range(len(a)):
        value = 0.0
        for j in range(len(a)):
            value = value * 0.3 * X[i] + a[i, j]
        total += value * value
    return total


def chamfer(a):
    return np.sum(np.sqrt(np.min(np.sum((a[:, None] - B) ** 2, axis=2), axis=0)))
