"""Ten more programs, in the format of workloads.py."""

import bisect
import math

import numpy as np
from scipy.special import gammaln, log_expit, logsumexp


class Cell:
    """A battery cell's equivalent circuit, whose resistance falls as it warms."""

    def __init__(self, constants, dt):
        self.capacity, self.resistance, self.polarisation, relaxation, self.cooling = constants
        self.dt, self.decay = dt, math.exp(-dt / relaxation)
        self.charge, self.lag, self.warming = 0.93, 0.0, 0.0

    def source(self, knots, curve):
        i = min(max(bisect.bisect(knots, self.charge) - 1, 0), len(knots) - 2)
        slope = (curve[i + 1] - curve[i]) / (knots[i + 1] - knots[i])
        rested = curve[i] + slope * (self.charge - knots[i])
        return rested - self.lag, math.exp(0.03 * self.warming) / self.resistance

    def draw(self, drop, conductance):
        current = drop * conductance
        heat = current * (drop + self.lag)
        self.charge -= self.dt * current / (3600.0 * self.capacity)
        self.lag = self.decay * self.lag + (1.0 - self.decay) * self.polarisation * current
        self.warming += self.dt * (heat - self.cooling * self.warming) / 45.0


def battery_module(params, knots, load, measured, dt):
    """Energy storage: unequal cells in parallel, fitted to their voltage over a drive cycle."""
    constants, curve = params
    cells = [Cell(row, dt) for row in constants]
    error = 0.0
    for demand, reading in zip(load, measured):
        sources = [cell.source(knots, curve) for cell in cells]
        shorted = sum(volts * conductance for volts, conductance in sources)
        terminal = (shorted - demand) / sum(conductance for _, conductance in sources)
        for cell, (volts, conductance) in zip(cells, sources):
            cell.draw(volts - terminal, conductance)
        error += (terminal - reading) ** 2
    return 1e3 * math.sqrt(error / len(load))


def later_of(mean, variance, other_mean, other_variance):
    """The mean and variance of the greater of two independent normal times, by Clark's formulas."""
    lead, spread = mean - other_mean, math.sqrt(variance + other_variance)
    chance = 0.5 * (1.0 + math.erf(lead / spread / math.sqrt(2.0)))
    overlap = spread * math.exp(-0.5 * (lead / spread) ** 2) / math.sqrt(2.0 * math.pi)
    excess = lead * chance + overlap
    square = (lead**2 + variance) * chance + other_variance * (1.0 - chance) + lead * overlap
    return other_mean + excess, square - excess**2


def gate_sizing(log_sizes, drivers, effort, wires, outputs):
    """Chip design: a circuit's statistical delay and its area, with gates in topological order."""
    sizes, load = np.exp(log_sizes), wires.copy()
    for gate, pins in enumerate(drivers):
        for driver in pins:
            if driver >= 0:  # an unused pin is -1
                load[driver] += effort[gate] * sizes[gate]
    means, variances = np.zeros(len(sizes)), np.zeros(len(sizes))
    for gate, pins in enumerate(drivers):
        mean, variance = 0.0, 0.0
        for pin, driver in enumerate(pins):
            if driver < 0:
                break
            if pin == 0:
                mean, variance = means[driver], variances[driver]
            else:
                mean, variance = later_of(mean, variance, means[driver], variances[driver])
        delay = effort[gate] + load[gate] / sizes[gate]
        means[gate] = mean + delay
        variances[gate] = variance + 0.04 * delay**2 / sizes[gate]
    worst = means[-outputs:] + 3.0 * np.sqrt(variances[-outputs:])
    return 10.0 * math.log(np.sum(np.exp(0.1 * worst))) + 5.0 * np.mean(effort * sizes)


def turbine_fatigue(design, influence, loads, strength):
    """Wind energy: fatigue at a hub's welds under a repeating load, by rainflow counting."""
    walls, relief = design
    samples = loads.shape[1]
    equivalent = 0.0
    for weld, wall in enumerate(walls):
        stress = (influence[weld] * (1.0 - relief) / wall) @ loads
        start = int(np.argmax(stress))  # from the highest peak, every cycle closes
        stack, damage = [], 0.0
        for t in range(start, start + samples + 1):
            turn = stress[t % samples]
            if (turn - stress[(t - 1) % samples]) * (stress[(t + 1) % samples] - turn) > 0.0:
                continue
            while len(stack) >= 2 and abs(turn - stack[-1]) >= abs(stack[-1] - stack[-2]):
                first, second = stack.pop(), stack.pop()
                goodman = 1.0 - 0.5 * (first + second) / strength
                damage += ((first - second) / goodman) ** 4
            stack.append(turn)
        equivalent += (damage / samples) ** 0.25
    return equivalent / len(walls) + 10.0 * np.mean(walls) + 20.0 * np.sum(relief**2)


def reactor_core(loading, nuclear_data, quadrature, width, iterations):
    """Nuclear engineering: a slab core's criticality and flatness, by discrete ordinates."""
    enrichment, poison = loading
    removal, capture, scattering, production, spectrum = nuclear_data
    groups, cells = len(removal), len(enrichment)
    total = removal[:, None] + np.outer(capture, enrichment + poison)
    flux, k = np.ones((groups, cells)), 1.0
    fission = enrichment * (production @ flux)
    for _ in range(iterations):
        source = 0.5 * (scattering @ flux + np.outer(spectrum, fission) / k)
        flux = np.zeros((groups, cells))
        for group in range(groups):
            for cosine, weight in quadrature:
                streaming, edge = 2.0 * cosine / width, 0.0
                # In from the vacuum, then out again, since the midplane reflects.
                for sweep in (range(cells - 1, -1, -1), range(cells)):
                    for i in sweep:
                        gained = source[group, i] + streaming * edge
                        centre = gained / (total[group, i] + streaming)
                        flux[group, i] += weight * centre
                        edge = 2.0 * centre - edge
        previous, fission = fission, enrichment * (production @ flux)
        k *= fission.sum() / previous.sum()
    return 10.0 * (k - 1.0) ** 2 + np.mean((fission / fission.mean() - 1.0) ** 2)


def near_repeats(params, crimes, areas, window, memory):
    """Criminology: the likelihood of burglaries, if each briefly makes others nearby likelier."""
    times, places, districts, kinds = crimes
    background, boost = params["background"], params["boost"]
    decay, reach = params["decay"], params["reach"]
    loss = times[-1] * np.dot(background, areas)
    for i in range(len(times)):
        triggered = 0.0
        for j in reversed(range(max(i - memory, 0), i)):
            lag = times[i] - times[j]
            if lag > window:
                break
            squared = (places[i, 0] - places[j, 0]) ** 2 + (places[i, 1] - places[j, 1]) ** 2
            triggered += boost[kinds[j]] * math.exp(-decay * lag) / (1.0 + squared / reach**2) ** 2
        loss -= math.log(background[districts[i]] + triggered * decay / (math.pi * reach**2))
        loss += boost[kinds[i]] * (1.0 - math.exp(-decay * min(window, times[-1] - times[i])))
    return loss / len(times)


def vibration_control(gains, plant, frequencies):
    """Control engineering: the peak of a structure's frequency response, under output feedback."""
    dynamics, actuators, sensors, disturbances, performance = plant
    feedback = gains @ sensors
    closed = dynamics - actuators @ feedback
    pencils = 1j * frequencies[:, None, None] * np.eye(len(closed)) - closed
    states = np.linalg.solve(pencils, disturbances[None])
    response = np.concatenate([performance, 0.5 * feedback]) @ states
    power = np.sum(np.abs(response) ** 2, axis=(1, 2))
    return np.mean(power**4) ** 0.125


def cell_fates(params, early, late, blur):
    """Developmental biology: cells' drift and growth between snapshots, by Sinkhorn's transport."""
    regulation, basal, fitness = params
    moved = early + np.tanh(early @ regulation + basal)
    mass = np.exp(early @ fitness)
    mass = mass / mass.sum()
    cost = np.sum(moved**2, axis=1)[:, None] + np.sum(late**2, axis=1) - 2.0 * moved @ late.T
    kernel, columns = np.exp(-cost / blur), np.ones(len(late))
    for _ in range(15):
        rows = mass / (kernel @ columns)
        columns = 1.0 / (len(late) * (rows @ kernel))
    plan = rows[:, None] * kernel * columns
    return np.sum(plan * cost) + 0.01 * np.sum(regulation**2)


def convolved(images, filters):
    height, width = images.shape[1] - 2, images.shape[2] - 2
    offsets = [(i, j) for i in range(3) for j in range(3)]
    return sum(images[:, i : i + height, j : j + width] @ filters[i, j] for i, j in offsets)


def land_cover(weights, patches, labels):
    """Remote sensing: a convolutional network that classifies float32 multispectral patches."""
    first, first_bias, second, second_bias, dense = weights
    maps = convolved(patches, first) + first_bias
    count, height, width, channels = maps.shape
    pooled = maps.reshape(count, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
    maps = convolved(np.maximum(pooled, 0.0), second) + second_bias
    scores = np.maximum(maps, 0.0).mean(axis=(1, 2)) @ dense
    scores = scores - scores.max(axis=1, keepdims=True)
    return np.mean(np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(count), labels])


def bird_abundance(params, habitat, weather, counts, most):
    """Wildlife ecology: an N-mixture model of repeated counts, summed over the true numbers."""
    suitability, detectability, shape = params
    present = np.arange(most + 1)
    log_factorial = gammaln(present + 1.0)
    log_odds = (habitat @ suitability - np.log(shape))[:, None]
    prior = gammaln(present + shape) - gammaln(shape) - log_factorial
    prior = prior + present * log_expit(log_odds) + shape * log_expit(-log_odds)
    logit, seen = (weather @ detectability)[:, :, None], counts[:, :, None]
    missed = np.maximum(present - seen, 0)
    ways = log_factorial - log_factorial[seen] - log_factorial[missed]
    surveys = np.sum(ways + seen * log_expit(logit) + missed * log_expit(-logit), axis=1)
    joint = np.where(present >= seen.max(axis=1), prior + surveys, -np.inf)
    return -np.mean(logsumexp(joint, axis=1))


def fluorescence(factors, measured, noise):
    """Analytical chemistry: a PARAFAC model of excitation-emission spectra, without the scatter."""
    amounts, excitation, emission = (factor**2 for factor in factors)
    model = np.einsum("sr,xr,mr->sxm", amounts, excitation, emission, optimize=True)
    missing = np.isnan(measured)
    residual = np.where(missing, 0.0, model - measured) / noise
    roughness = sum(np.sum(np.diff(each, 2, axis=0) ** 2) for each in (excitation, emission))
    return np.sum(residual**2) / np.sum(~missing) + 0.1 * roughness


rng = np.random.default_rng(6)


def drive_cycle(cells, steps, dt):
    constants = np.array([3.0, 0.03, 0.015, 40.0, 0.05]) * rng.uniform(0.85, 1.15, (cells, 5))
    knots = np.linspace(0.0, 1.0, 21)
    curve = 3.45 + 0.5 * knots + 0.25 * knots**3 - 0.45 * np.exp(-15.0 * knots)
    current = 1.0 + 2.0 * np.sin(0.03 * dt * np.arange(steps)) + rng.normal(0.0, 0.5, steps)
    rested = np.interp(0.93 - dt * np.cumsum(current) / 10_500.0, knots, curve)
    measured = rested - 0.04 * current + rng.normal(0.0, 0.005, steps)
    return (constants, curve), knots, cells * current, measured, dt


def netlist(width, depth):
    gates = width * depth
    level = np.arange(gates)[:, None] // width
    back = np.minimum(rng.integers(1, [2, 4, 4], (gates, 3)), level)
    drivers = (level - back) * width + rng.integers(0, width, (gates, 3))
    pins = rng.choice([1, 2, 3], gates, p=[0.15, 0.55, 0.3])
    drivers[(np.arange(3) >= pins[:, None]) | (level == 0)] = -1
    wires = rng.lognormal(0.0, 0.4, gates)
    return rng.normal(0.3, 0.2, gates), drivers, (pins + 2.0) / 3.0, wires, width


def turbulence(welds, samples):
    hertz = np.fft.rfftfreq(samples, 0.2)
    spectrum = (1.0 + 10.0 * hertz) ** (-5.0 / 6.0) / (1.0 + (hertz / 0.8) ** 4)
    loads = np.fft.irfft(spectrum * np.exp(2j * np.pi * rng.random((6, len(hertz)))), samples)
    design = rng.uniform(0.8, 1.2, welds), rng.uniform(0.05, 0.2, 6)
    return design, rng.normal(0.0, 10.0, (welds, 6)), loads / loads.std(), 500.0


def slab(cells, groups, angles, iterations):
    slowness = np.linspace(0.0, 1.0, groups)
    scattering = np.diag(0.15 + 0.2 * slowness) + 0.06 * np.eye(groups, k=-1)
    capture, spectrum = 0.002 + 0.025 * slowness**3, np.exp(-8.0 * slowness)
    data = scattering.sum(axis=0) + 0.002, capture, scattering, 1.7 * capture
    quadrature = np.column_stack(np.polynomial.legendre.leggauss(2 * angles))[angles:]
    loading = rng.uniform(2.0, 4.5, cells), rng.uniform(0.0, 1.5, cells)
    return loading, (*data, spectrum / spectrum.sum()), quadrature, 0.5, iterations


def burglaries(count, daily, side):
    times, places = np.cumsum(rng.exponential(1.0 / daily, count)), rng.uniform(0, side, (count, 2))
    for i in np.flatnonzero(rng.random(count) < 0.3):
        nearby = places[max(i - rng.integers(1, 10), 0)] + rng.normal(0.0, 0.15, 2)
        places[i] = nearby % side
    crimes = times, places, places.astype(int) @ [side, 1], rng.integers(0, 3, count)
    params = {"decay": 0.25, "reach": 0.2, "boost": np.array([0.2, 0.3, 0.45])}
    params["background"] = rng.uniform(0.4, 1.0, side**2) * daily / side**2
    window = 14.0
    # The most crimes in any window, since JAX needs a bound that is static.
    memory = int(np.max(np.arange(count) - np.searchsorted(times, times - window)))
    return params, crimes, np.ones(side**2), window, memory


def building(storeys, dampers, frequencies):
    zero, identity = np.zeros((storeys, storeys)), np.eye(storeys)
    drift = identity - np.eye(storeys, k=-1)
    stiffness = drift.T @ np.diag(rng.uniform(80.0, 120.0, storeys)) @ drift
    dynamics = np.block([[zero, identity], [-stiffness, -0.1 * identity - 0.002 * stiffness]])
    actuators = np.vstack([zero, drift.T])[:, :: storeys // dampers]
    gusts = np.vstack([np.zeros((storeys, 2)), np.vander(np.linspace(0.2, 1.0, storeys), 2)])
    plant = dynamics, actuators, actuators.T.copy(), gusts, np.hstack([10.0 * drift, zero])
    gains = 4.0 * np.eye(dampers) + rng.normal(0.0, 0.3, (dampers, dampers))
    return gains, plant, np.geomspace(0.3, 30.0, frequencies)


def snapshots(before, after, components):
    types = rng.normal(0.0, 1.0, (4, components))
    early = 0.6 * types[rng.integers(0, 4, before)] + rng.normal(0.0, 0.5, (before, components))
    late = types[rng.integers(0, 4, after)] + rng.normal(0.0, 0.5, (after, components))
    params = rng.normal(0.0, 0.1, (components, components)), *rng.normal(0, 0.1, (2, components))
    return params, early, late, 0.25 * components


def imagery(count, side, bands, channels, classes):
    first = rng.normal(0.0, (4.5 * bands) ** -0.5, (3, 3, bands, channels))
    second = rng.normal(0.0, (4.5 * channels) ** -0.5, (3, 3, channels, 2 * channels))
    dense = rng.normal(0.0, (2 * channels) ** -0.5, (2 * channels, classes))
    weights = first, rng.normal(0, 0.1, channels), second, rng.normal(0, 0.1, 2 * channels), dense
    labels, signatures = rng.integers(0, classes, count), rng.normal(0.0, 0.7, (classes, bands))
    patches = signatures[labels, None, None] + rng.normal(0.0, 0.7, (count, side, side, bands))
    return weights, patches.astype(np.float32), labels


def point_counts(sites, visits, most):
    habitat, weather = rng.normal(0.0, 1.0, (sites, 4)), rng.normal(0.0, 1.0, (sites, visits, 3))
    habitat[:, 0] = weather[:, :, 0] = 1.0
    params = np.array([math.log(most / 8.0), 0.3, -0.2, 0.1]), np.array([-0.3, 0.4, -0.2]), 3.0
    birds = np.minimum(rng.poisson(np.exp(habitat @ params[0]) * rng.gamma(4.0, 0.25, sites)), most)
    return params, habitat, weather, rng.binomial(birds[:, None], 0.45, (sites, visits)), most


def water_samples(samples, excitations, emissions, compounds):
    shone, emitted = np.linspace(240.0, 450.0, excitations), np.linspace(280.0, 600.0, emissions)
    peaks = np.linspace(270.0, 390.0, compounds)
    excitation = np.exp(-(((shone[:, None] - peaks) / 45.0) ** 2))
    emission = np.exp(-(((emitted[:, None] - peaks - 90.0) / 60.0) ** 2))
    truth = rng.lognormal(0.0, 0.5, (samples, compounds)), excitation, emission
    noise = rng.uniform(0.02, 0.04, emissions)
    measured = rng.normal(np.einsum("sr,xr,mr->sxm", *truth), noise)
    for order in (1, 2):
        measured[:, np.abs(emitted - order * shone[:, None]) < 12.0] = np.nan
    factors = tuple(np.sqrt(each + 0.01) * rng.uniform(0.9, 1.1, each.shape) for each in truth)
    return factors, measured, noise


def inputs():
    return {
        "battery_module": ("loop", [drive_cycle(4, 100, 5.0), drive_cycle(24, 7_200, 1.0)]),
        "gate_sizing": ("loop", [netlist(20, 10), netlist(1_500, 40)]),
        "turbine_fatigue": ("loop", [turbulence(4, 300), turbulence(200, 3_000)]),
        "reactor_core": ("loop", [slab(16, 2, 2, 15), slab(120, 7, 8, 60)]),
        "near_repeats": ("loop", [burglaries(120, 0.7, 2), burglaries(12_000, 4.0, 8)]),
        "vibration_control": ("array", [building(2, 2, 30), building(8, 4, 600)]),
        "cell_fates": ("array", [snapshots(20, 24, 4), snapshots(500, 600, 20)]),
        "land_cover": ("array", [imagery(2, 10, 3, 4, 3), imagery(64, 18, 6, 16, 10)]),
        "bird_abundance": ("array", [point_counts(25, 3, 20), point_counts(4_000, 4, 60)]),
        "fluorescence": ("array", [water_samples(8, 12, 30, 3), water_samples(150, 50, 300, 6)]),
    }
