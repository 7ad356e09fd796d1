"""Ten more programs, in the format of workloads.py."""

import cmath
import math

import numpy as np


def tree_likelihood(branches, children, bases, frequencies):
    """Phylogenetics: the likelihood of a tree's branch lengths, by Felsenstein's pruning."""
    species, sites = bases.shape
    unchanged = np.exp(-branches / (1.0 - np.sum(frequencies**2)))
    log_likelihood = 0.0
    for site in range(sites):
        partial = np.zeros((2 * species - 1, 4))
        for leaf in range(species):
            if bases[leaf, site] < 0:  # not sequenced
                partial[leaf] = 1.0
            else:
                partial[leaf, bases[leaf, site]] = 1.0
        for node in range(species, 2 * species - 1):
            partial[node] = 1.0
            for child in children[node - species]:
                mutated = (1.0 - unchanged[child]) * np.dot(frequencies, partial[child])
                partial[node] *= unchanged[child] * partial[child] + mutated
        log_likelihood += math.log(np.dot(frequencies, partial[-1]))
    return -log_likelihood


def reverberation(params, dry, wanted, shortest):
    """Audio engineering: a feedback network of damped delay lines, matched to a room's sound."""
    gains, damping, taps = params
    lines = len(gains)
    delays = [int(shortest * 1.13**k) for k in range(lines)]
    buffers, filtered = np.zeros((lines, max(delays))), np.zeros(lines)
    error = 0.0
    for t, sample in enumerate(dry):
        wet = 0.0
        for k in range(lines):
            delayed = buffers[k, t % delays[k]]
            filtered[k] = damping[k] * filtered[k] + (1.0 - damping[k]) * delayed
            wet += taps[k] * delayed
        reflection = 2.0 / lines * filtered.sum()
        for k in range(lines):
            buffers[k, t % delays[k]] = sample + gains[k] * (filtered[k] - reflection)
        error += (wet - wanted[t]) ** 2
    return error / len(dry)


def quantum_circuit(angles, cuts):
    """Quantum computing: the expected cut of a graph after QAOA, with an angle for each qubit."""
    gammas, betas = angles
    layers, qubits = betas.shape
    size = 1 << qubits
    state = np.full(size, 1.0 / math.sqrt(size), dtype=complex)
    for layer in range(layers):
        for i in range(size):
            state[i] *= cmath.exp(-1j * gammas[layer] * cuts[i])
        for qubit in range(qubits):
            c, s = math.cos(betas[layer, qubit]), math.sin(betas[layer, qubit])
            bit = 1 << qubit
            for i in range(size):
                if not i & bit:
                    zero, one = state[i], state[i | bit]
                    state[i] = c * zero - 1j * s * one
                    state[i | bit] = c * one - 1j * s * zero
    return np.sum(cuts * np.abs(state) ** 2)


def seawater_carbon(carbon, alkalinity, temperature, salinity, measured):
    """Oceanography: dissolved carbon from measured CO2, with each sample's acidity by Newton."""
    misfit = 0.0
    for i in range(len(carbon)):
        t, s = temperature[i] + 273.15, salinity[i]
        k1 = 10.0 ** (61.2172 - 3633.86 / t - 9.6777 * math.log(t) + 0.011555 * s - 1.152e-4 * s**2)
        k2 = 10.0 ** (3.16967 * math.log(t) - 471.78 / t - 25.929 + 0.01781 * s - 1.122e-4 * s**2)
        kb, boron, h = 2.5e-9, 11.88 * s, 1e-8
        for _ in range(50):
            species = h * h + k1 * h + k1 * k2
            charge = k1 * (h + 2.0 * k2) / species
            excess = carbon[i] * charge + boron * kb / (kb + h) - alkalinity[i]
            slope = carbon[i] * (k1 - charge * (2.0 * h + k1)) / species
            step = excess / (slope - boron * kb / (kb + h) ** 2)
            h = max(h - step, 0.5 * h)
            if abs(step) < 1e-10 * h:
                break
        dissolved = carbon[i] * h * h / (h * h + k1 * h + k1 * k2)
        solubility = 0.0284 * math.exp(2400.0 * (1.0 / t - 1.0 / 298.15))
        misfit += (dissolved / solubility - measured[i]) ** 2
    return misfit / len(carbon)


def clinic_schedule(slots, durations, attends, doctors, closing):
    """Operations research: waiting and overtime, if each patient sees the first free doctor."""
    days, patients = durations.shape
    cost = 0.0
    for day in range(days):
        free_at = np.zeros(doctors)
        appointment = 0.0
        for patient in range(patients):
            appointment += slots[patient]
            if not attends[day, patient]:
                continue
            doctor = np.argmin(free_at)
            start = max(appointment, free_at[doctor])
            cost += (start - appointment) ** 2 / 30.0
            free_at[doctor] = start + durations[day, patient]
        for finish in free_at:
            if finish > closing:
                cost += 3.0 * (finish - closing)
    return cost / days


def vesicle_energy(vertices, faces, volume_wanted):
    """Biophysics: the bending energy of a closed membrane, by the cotangent Laplacian."""
    corners = vertices[faces]
    ahead, behind = np.roll(corners, -1, axis=1) - corners, np.roll(corners, 1, axis=1) - corners
    normals = np.cross(ahead[:, 0], behind[:, 0])
    doubled = np.linalg.norm(normals, axis=1)
    cotangents = np.sum(ahead * behind, axis=2) / doubled[:, None]
    pulls = 0.5 * cotangents[:, :, None] * (behind - ahead)
    laplacian = np.zeros_like(vertices)
    np.add.at(laplacian, np.roll(faces, -1, axis=1), pulls)
    np.add.at(laplacian, np.roll(faces, 1, axis=1), -pulls)
    areas = np.bincount(faces.ravel(), np.repeat(doubled / 6.0, 3), len(vertices))
    bending = 0.5 * np.sum(np.sum(laplacian**2, axis=1) / areas)
    volume = np.sum(corners[:, 0] * normals) / 6.0
    return bending + 100.0 * (volume / volume_wanted - 1.0) ** 2


def spike_train(params, stimulus, spikes):
    """Neuroscience: a cell's firing, from filters on a stimulus and on its own past spikes."""
    excitation, suppression, history, baseline = params
    bins = len(spikes)
    drive = np.convolve(stimulus, excitation)[:bins]
    pool = np.convolve(stimulus, suppression)[:bins]
    adapted = np.convolve(pool**2, np.ones(10) / 10.0)[:bins]
    feedback = np.convolve(spikes, np.concatenate([np.zeros(1), history]))[:bins]
    rate = np.logaddexp(0.0, baseline + drive / np.sqrt(1.0 + adapted) + feedback)
    roughness = np.sum(np.diff(excitation, 2) ** 2) + np.sum(np.diff(suppression, 2) ** 2)
    return np.mean(rate - spikes * np.log(rate)) + 0.01 * roughness


def reinsurance(treaties, losses, premiums):
    """Insurance: the return on capital with reinsurance, where capital covers the worst years."""
    retention, limit, share = treaties
    recovered = share * np.clip(losses - retention, 0.0, limit)
    ceded = recovered.sum(axis=1)
    price = ceded.mean(axis=0) + 0.15 * ceded.std(axis=0)
    result = np.sum(premiums - price - losses.sum(axis=1) + ceded, axis=1)
    worst = np.sort(result)[: len(result) // 20]
    capital = result.mean() - worst.mean()
    return result.mean() / capital


def transient_spectra(log_rates, delays, absorbance):
    """Photochemistry: the rates of a chain of decays, with the species' spectra projected out."""
    rates = np.exp(log_rates)
    gaps = rates[:, None] - rates + np.eye(len(rates))
    feeding = np.cumprod(np.concatenate([np.ones(1), rates[:-1]]))
    amplitudes = np.tril(feeding[:, None] / np.cumprod(gaps, axis=0))
    populations = np.exp(-np.outer(delays, rates)) @ amplitudes.T
    q, r = np.linalg.qr(populations)
    spectra = np.linalg.solve(r, q.T @ absorbance)
    residuals = absorbance - populations @ spectra
    return np.mean(residuals**2) + 0.01 * np.mean(np.minimum(spectra, 0.0) ** 2)


def next_word(weights, words, heads):
    """Computational linguistics: the surprisal of sentences under one layer of self-attention."""
    sentences, length = words[:, :-1].shape
    x = weights["embedding"][words[:, :-1]] + weights["position"]
    normed = (x - x.mean(axis=2, keepdims=True)) / np.sqrt(x.var(axis=2, keepdims=True) + 1e-5)
    projected = (normed @ weights["attention"]).reshape(sentences, length, 3 * heads, -1)
    queries, keys, values = np.split(projected.transpose(0, 2, 1, 3), 3, axis=1)
    scores = queries @ keys.swapaxes(2, 3) / np.sqrt(keys.shape[3])
    scores = np.where(np.tri(length, dtype=bool), scores, -1e9)
    attention = np.exp(scores - scores.max(axis=3, keepdims=True))
    attention /= attention.sum(axis=3, keepdims=True)
    x = x + (attention @ values).transpose(0, 2, 1, 3).reshape(x.shape) @ weights["output"]
    logits = x.reshape(sentences * length, -1) @ weights["embedding"].T
    correct = logits[np.arange(len(logits)), words[:, 1:].ravel()]
    return np.mean(np.log(np.sum(np.exp(logits), axis=1)) - correct)


rng = np.random.default_rng(4)


def clade(species, sites):
    roots, children = list(range(species)), []
    for node in range(species, 2 * species - 1):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(node)
    frequencies, shape = np.array([0.3, 0.2, 0.2, 0.3]), (species, sites)
    bases = np.where(rng.random(shape) < 0.2, rng.integers(-1, 4, shape), rng.integers(0, 4, sites))
    return rng.uniform(0.02, 0.3, 2 * species - 2), np.array(children), bases, frequencies


def hall(lines, shortest, samples):
    params = rng.uniform(0.8, 0.95, lines), rng.uniform(0.1, 0.4, lines), rng.normal(0, 0.3, lines)
    dry = rng.standard_normal(samples) * np.exp(-5.0 * np.arange(samples) / samples)
    return params, dry, rng.normal(0.0, 0.3, samples), shortest


def max_cut(qubits, layers):
    sides = (np.arange(1 << qubits)[:, None] >> np.arange(qubits)) & 1
    cuts = sum((sides ^ np.roll(sides, hop, axis=1)) @ rng.random(qubits) for hop in (1, 3))
    ramp = (np.arange(layers) + 0.5) / layers
    return (0.7 * ramp, 0.6 * (1.0 - ramp[:, None]) + rng.normal(0, 0.05, (layers, qubits))), cuts


def cruise(samples):
    alkalinity = rng.uniform(2250.0, 2400.0, samples)
    water = rng.uniform(2.0, 28.0, samples), rng.uniform(33.0, 37.0, samples)
    carbon = alkalinity * rng.uniform(0.84, 0.93, samples)
    return carbon, alkalinity, *water, rng.normal(400.0, 40.0, samples)


def bookings(days, patients, doctors):
    slots = 14.0 / doctors * rng.uniform(0.8, 1.2, patients)
    durations, attends = rng.lognormal(2.6, 0.5, (days, patients)), rng.random((days, patients))
    return slots, durations, attends < 0.9, doctors, 14.0 * patients / doctors + 15.0


def doughnut(around, across):
    i, j = np.indices((around, across)).reshape(2, -1)
    u, v = 2.0 * np.pi * i / around, 2.0 * np.pi * j / across
    radius = 2.0 + np.cos(v)
    vertices = np.column_stack([radius * np.cos(u), radius * np.sin(u), np.sin(v)])
    square = (0, 0), (1, 0), (1, 1), (0, 1)
    a, b, c, d = ((i + di) % around * across + (j + dj) % across for di, dj in square)
    faces = np.concatenate([np.column_stack([a, b, c]), np.column_stack([a, c, d])])
    return vertices + rng.normal(0.0, 0.1 / across, vertices.shape), faces, 35.0


def recording(bins, lags):
    lag = np.linspace(0.0, 6.0, lags)
    filters = np.sin(lag) * np.exp(-0.5 * lag), 0.3 * lag * np.exp(-lag), -np.exp(-lag)
    return (*filters, -1.0), rng.standard_normal(bins), 1.0 * rng.poisson(0.2, bins)


def catastrophes(years, events, regions):
    treaties = tuple(level * rng.uniform(0.8, 1.2, regions) for level in (4.0, 20.0, 0.7))
    losses = rng.lognormal(0.0, 1.2, (years, events, regions))
    return treaties, losses, np.full(regions, 3.0 * events)


def pump_probe(species, delays, wavelengths):
    rates, times = np.geomspace(5.0, 0.01, species), np.geomspace(0.02, 500.0, delays)
    signal = np.exp(-np.outer(times, rates)) @ rng.random((species, wavelengths))
    guess = np.log(rates) + rng.normal(0.0, 0.3, species)
    return guess, times, signal + rng.normal(0.0, 0.01, signal.shape)


def corpus(sentences, length, vocabulary, width, heads):
    rows = {"embedding": vocabulary, "position": length, "output": width}
    weights = {name: rng.normal(0.0, width**-0.5, (count, width)) for name, count in rows.items()}
    weights["attention"] = rng.normal(0.0, width**-0.5, (width, 3 * width))
    return weights, rng.integers(0, vocabulary, (sentences, length + 1)), heads


def inputs():
    return {
        "tree_likelihood": ("loop", [clade(6, 30), clade(50, 2_000)]),
        "reverberation": ("loop", [hall(4, 23, 200), hall(8, 441, 44_100)]),
        "quantum_circuit": ("loop", [max_cut(4, 2), max_cut(13, 6)]),
        "seawater_carbon": ("loop", [cruise(100), cruise(200_000)]),
        "clinic_schedule": ("loop", [bookings(10, 20, 2), bookings(5_000, 100, 4)]),
        "vesicle_energy": ("array", [doughnut(8, 5), doughnut(200, 100)]),
        "spike_train": ("array", [recording(200, 8), recording(200_000, 30)]),
        "reinsurance": ("array", [catastrophes(60, 4, 3), catastrophes(20_000, 10, 6)]),
        "transient_spectra": ("array", [pump_probe(3, 30, 16), pump_probe(5, 2_000, 2_048)]),
        "next_word": ("array", [corpus(2, 6, 20, 8, 2), corpus(32, 48, 300, 48, 4)]),
    }
