"""Machine learning: a small network in the style of a home-made framework."""

import numpy as np


class Module:
    training = True

    def __call__(self, *inputs):
        return self.forward(*inputs)


class Linear(Module):
    def __init__(self, weight, bias=None):
        self.weight, self.bias = weight, bias

    def forward(self, x):
        y = x @ self.weight.T
        if self.bias is not None:
            y += self.bias
        return y


class BatchNorm(Module):
    def __init__(self, momentum=0.9):
        self.momentum, self.running_mean = momentum, 0

    def forward(self, x):
        mean = x.mean(0)
        self.running_mean = self.momentum * self.running_mean + (1 - self.momentum) * mean
        return (x - mean) / np.sqrt(x.var(0) + 1e-5)


class Dropout(Module):
    def __init__(self, rate, seed):
        self.rate, self.rng = rate, np.random.RandomState(seed)

    def forward(self, x):
        if not self.training:
            return x
        return x * (self.rng.rand(*x.shape) > self.rate) / (1 - self.rate)


class Sequential(Module, list):
    def forward(self, x):
        for layer in self:
            x = layer(x)
        return x


def loss(params, inputs, labels):
    network = Sequential()
    for i, layer in enumerate(params):
        network.append(Linear(**layer))
        if i < len(params) - 1:
            network.extend([BatchNorm(), np.tanh, Dropout(0.2, seed=i)])
    logits = network(inputs)
    logits -= logits.max(axis=1, keepdims=True)
    log_p = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return -log_p[range(len(labels)), labels].mean()


_rng = np.random.default_rng(0)
PARAMS = [
    {"weight": _rng.normal(size=(4, 2))},
    {"weight": _rng.normal(size=(3, 4)), "bias": _rng.normal(size=3)},
]
CASE = loss, PARAMS, _rng.normal(size=(6, 2)), [0, 2, 1, 1, 0, 2]
