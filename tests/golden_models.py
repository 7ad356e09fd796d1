"""Programs of the size that people write, whose generated source is kept in tests/golden."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from adtransform import gradient, value_and_gradient


def heat(kappa, u0, target, steps):
    u = u0.copy()
    for _ in range(steps):
        flux = 0.5 * (kappa[1:] + kappa[:-1]) * (u[1:] - u[:-1])
        u[1:-1] += 0.2 * (flux[1:] - flux[:-1])
    return np.sum((u - target) ** 2)


def laplacian(field):
    across = field[2:, 1:-1] + field[:-2, 1:-1]
    along = field[1:-1, 2:] + field[1:-1, :-2]
    return across + along - 4.0 * field[1:-1, 1:-1]


def wave_misfit(speed, pulse, recorded, dt):
    """Full waveform inversion: a wave crosses a grid, and the first inner row listens."""
    courant = (dt * speed[1:-1, 1:-1]) ** 2
    previous = pulse.copy()
    current = pulse.copy()
    misfit = 0.0
    for step in range(len(recorded)):
        following = np.zeros_like(current)
        inertia = 2.0 * current[1:-1, 1:-1] - previous[1:-1, 1:-1]
        following[1:-1, 1:-1] = inertia + courant * laplacian(current)
        previous = current
        current = following
        error = current[1] - recorded[step]
        misfit += 0.5 * np.sum(error**2)
    return misfit


def rate(state, params):
    prey, predators = state[0], state[1]
    meetings = prey * predators
    births = params[0] * prey - params[1] * meetings
    deaths = params[2] * meetings - params[3] * predators
    return np.array([births, deaths])


def runge_kutta(params, start, observed, dt):
    state = start
    loss = 0.0
    for step in range(len(observed)):
        k1 = rate(state, params)
        k2 = rate(state + 0.5 * dt * k1, params)
        k3 = rate(state + 0.5 * dt * k2, params)
        k4 = rate(state + dt * k3, params)
        state = state + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
        loss += np.sum((state - observed[step]) ** 2)
    return loss


def kalman(transition, noise, sensor, readings):
    """The negative log likelihood of a linear state space model with one sensor."""
    mean = np.zeros(len(transition))
    covariance = np.eye(len(transition))
    loss = 0.0
    for reading in readings:
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + noise
        cross = covariance @ sensor
        variance = sensor @ cross + 0.1
        innovation = reading - sensor @ mean
        gain = cross / variance
        mean = mean + gain * innovation
        covariance = covariance - np.outer(gain, cross)
        loss += 0.5 * (np.log(variance) + innovation**2 / variance)
    return loss


def squared_exponential(points, amplitude, length):
    gaps = points[:, None] - points[None, :]
    return amplitude**2 * np.exp(-0.5 * (gaps / length) ** 2)


def gaussian_process(log_scales, points, values):
    """The negative log marginal likelihood."""
    amplitude = np.exp(log_scales[0])
    length = np.exp(log_scales[1])
    noise = np.exp(log_scales[2])
    kernel = squared_exponential(points, amplitude, length)
    kernel = kernel + noise**2 * np.eye(len(points))
    factor = np.linalg.cholesky(kernel)
    whitened = linalg.solve_triangular(factor, values, lower=True)
    fit = 0.5 * np.sum(whitened**2)
    complexity = np.sum(np.log(np.diag(factor)))
    return fit + complexity + 0.5 * len(points) * math.log(2.0 * math.pi)


@dataclass
class Layer:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, inputs):
        return inputs @ self.weights + self.bias


@dataclass
class Network:
    hidden: Layer
    output: Layer

    def predict(self, inputs):
        features = np.tanh(self.hidden(inputs))
        return self.output(features)

    def penalty(self):
        return np.sum(self.hidden.weights**2) + np.sum(self.output.weights**2)


def network(model, inputs, targets, decay):
    errors = model.predict(inputs) - targets
    return np.mean(errors**2) + decay * model.penalty()


def log_softmax(scores):
    shifted = scores - np.max(scores, axis=1, keepdims=True)
    totals = np.sum(np.exp(shifted), axis=1, keepdims=True)
    return shifted - np.log(totals)


def classifier(weights, bias, features, labels, decay):
    """Multinomial logistic regression, with one-hot labels."""
    centred = features - np.mean(features, axis=0)
    scores = centred @ weights + bias
    log_chances = log_softmax(scores)
    surprise = -np.sum(labels * log_chances) / len(features)
    penalty = 0.5 * decay * np.sum(weights * weights)
    return surprise + penalty


def pair_energy(distance, depth, radius):
    attraction = (radius / distance) ** 6
    return 4.0 * depth * (attraction * attraction - attraction)


def lennard_jones(positions, depth, radius, cutoff):
    energy = 0.0
    for i in range(len(positions)):
        for j in range(i):
            dx = positions[i, 0] - positions[j, 0]
            dy = positions[i, 1] - positions[j, 1]
            dz = positions[i, 2] - positions[j, 2]
            distance = math.sqrt(dx * dx + dy * dy + dz * dz)
            if distance < cutoff:
                energy += pair_energy(distance, depth, radius)
    return energy


def asian_option(spot, volatility, interest, strike, shocks, dt):
    """A Monte Carlo price, with a row of shocks for each date and a column for each path."""
    drift = (interest - 0.5 * volatility**2) * dt
    spread = volatility * math.sqrt(dt)
    prices = np.full(shocks.shape[1], spot)
    total = np.zeros(shocks.shape[1])
    for date in range(len(shocks)):
        growth = np.exp(drift + spread * shocks[date])
        prices = prices * growth
        total = total + prices
    payoffs = np.maximum(total / len(shocks) - strike, 0.0)
    discount = math.exp(-interest * dt * len(shocks))
    return discount * np.mean(payoffs)


def epidemic(contact, recovery, cases, population):
    """A Poisson likelihood for daily cases, with a contact rate that changes each day."""
    infected = 10.0
    susceptible = population - infected
    loss = 0.0
    for day in range(len(cases)):
        infections = contact[day] * susceptible * infected / population
        recoveries = recovery * infected
        susceptible -= infections
        infected += infections - recoveries
        loss += infections - cases[day] * math.log(infections)
    roughness = np.sum((contact[1:] - contact[:-1]) ** 2)
    return loss + 10.0 * roughness


def numbers(*shape):
    return np.random.default_rng(math.prod(shape)).uniform(0.2, 0.8, shape)


MODEL = Network(Layer(numbers(3, 4), numbers(4)), Layer(numbers(4, 2), numbers(2)))

# Each derivative, and arguments for it.
MODELS = {
    "heat": (gradient(heat), (numbers(6), numbers(6) ** 2, numbers(6), 3)),
    "wave_misfit": (gradient(wave_misfit), (numbers(5, 6), numbers(5, 6), numbers(3, 6), 0.5)),
    "runge_kutta": (gradient(runge_kutta), (numbers(4), numbers(2), numbers(5, 2), 0.1)),
    "kalman": (gradient(kalman), (numbers(3, 3), np.eye(3), numbers(3), numbers(5))),
    "gaussian_process": (
        value_and_gradient(gaussian_process),
        (numbers(3), numbers(5), numbers(5) ** 2),
    ),
    "network": (gradient(network), (MODEL, numbers(5, 3), numbers(5, 2), 0.01)),
    "classifier": (
        gradient(classifier, wrt=("weights", "bias")),
        (numbers(4, 3), numbers(3), numbers(5, 4), numbers(5, 3), 0.01),
    ),
    "lennard_jones": (gradient(lennard_jones), (numbers(4, 3), 1.0, 0.3, 2.0)),
    "asian_option": (
        gradient(asian_option, wrt=("spot", "volatility", "interest")),
        (1.0, 0.2, 0.05, 1.0, numbers(4, 6), 0.25),
    ),
    "epidemic": (
        gradient(epidemic, wrt=("contact", "recovery")),
        (numbers(5), 0.1, numbers(5), 1000.0),
    ),
}
