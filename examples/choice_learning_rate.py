"""Search around descent: the handler that trains the model leaves its rate to another handler."""

import numpy as np

from adtransform.choice import Choice, argmin, choose, gradient_descent, handle, loss

RATES = (0.001, 0.01, 0.1, 1.0)
learning_rate = Choice("learning_rate")


def regression(params, xs, ys):
    w, b = choose(params)
    loss(np.mean((w * xs + b - ys) ** 2))
    return w, b


def tuned_step(params, xs, ys):
    rate = learning_rate(RATES)
    params, _ = handle(regression, gradient_descent(rate))(params, xs, ys)
    return params, rate


if __name__ == "__main__":
    xs = np.linspace(-2.0, 4.0, 25)
    ys = 2 * xs + 1
    step, params = handle(tuned_step, {learning_rate: argmin}), (0.0, 0.0)
    fixed = {rate: handle(regression, gradient_descent(rate)) for rate in RATES}
    picked = []
    for _ in range(40):
        best = min(RATES, key=lambda rate: fixed[rate](params, xs, ys)[1])
        (params, rate), total = step(params, xs, ys)
        assert rate == best
        picked.append(rate)
    print("rates:", *picked[:10], "...")
    print(f"w = {params[0]:.3f}, b = {params[1]:.3f}")
    assert np.allclose(params, [2.0, 1.0], atol=1e-3)
