"""Fit a line. The model says what it chooses and what that costs; a handler does the learning."""

import numpy as np

from adtransform.choice import adam, choose, gradient_descent, handle, loss


def regression(params, x, y):
    w, b = choose(params)
    loss((w * x + b - y) ** 2)
    return w, b


def train(handler, data, epochs=60):
    step, params = handle(regression, handler, backend="numpy"), (0.0, 0.0)
    for _ in range(epochs):
        for x, y in data:
            params, _ = step(params, x, y)
    return params


if __name__ == "__main__":
    params, total = handle(regression, gradient_descent(rate=0.01))((0.0, 0.0), 2.0, 3.0)
    print(f"one step: w = {params[0]:.2f}, b = {params[1]:.2f}, loss {total:.2f}")
    assert np.allclose([*params, total], [0.12, 0.06, 7.29])

    data = [(x, 2 * x + 1) for x in np.cos(np.arange(20.0)).tolist()]
    for name, handler in [("gradient descent", gradient_descent(0.05)), ("Adam", adam(0.02))]:
        w, b = train(handler, data)
        print(f"{name}: w = {w:.3f}, b = {b:.3f}")
        assert np.allclose([w, b], [2.0, 1.0], atol=1e-3)
