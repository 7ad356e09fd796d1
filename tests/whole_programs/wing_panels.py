"""Aerodynamics: a lifting-line wing, transliterated from Fortran."""

from math import cos, pi, sin


def gauss(a, b, n):
    for k in range(0, n - 1):
        ip = k
        for i in range(k + 1, n):
            if abs(a[i][k]) > abs(a[ip][k]):
                ip = i
        if ip != k:
            a[k], a[ip] = a[ip], a[k]
            b[k], b[ip] = b[ip], b[k]
        for i in range(k + 1, n):
            fac = a[i][k] / a[k][k]
            for j in range(k, n):
                a[i][j] = a[i][j] - fac * a[k][j]
            b[i] = b[i] - fac * b[k]
    i = n - 1
    while i >= 0:
        for j in range(i + 1, n):
            b[i] = b[i] - a[i][j] * b[j]
        b[i] = b[i] / a[i][i]
        i = i - 1
    return 0


def induced_drag(design, n):
    aspect, taper, alpha, twist = design
    a = [[0 for j in range(n)] for i in range(n)]
    b = n * [0]
    for i in range(n):
        th = (i + 1) * pi / (2 * n)
        mu = pi / (aspect * (1 + taper)) * (1 + (taper - 1) * cos(th))
        for j in range(n):
            m = 2 * j + 1
            a[i][j] = sin(m * th) * (m * mu + sin(th))
        b[i] = mu * sin(th) * (alpha + twist * cos(th)) * pi / 180.0
    ierr = gauss(a, b, n)
    if ierr != 0:
        print("singular matrix, ierr = %d" % ierr)  # noqa: UP031
        return -1
    cdi = 0
    for j in range(n):
        cdi = cdi + (2 * j + 1) * b[j] ** 2
    return pi * aspect * cdi


CASE = induced_drag, [8.0, 0.45, 5.0, -2.0], 5
