"""The programs of third.py, rewritten for JAX. Integer arguments are static.

JAX also runs each array program as written, and the faster form counts. The exception is
vesicle_energy, whose `np.add.at` it cannot run.
"""

import functools

import jax.numpy as jnp
from jax import checkpoint, lax
from jax.scipy.linalg import solve_triangular


def tree_likelihood(branches, children, bases, frequencies):
    """Scans the nodes, for all sites at once. Adding to a row of zeros beats setting it."""
    species, sites = bases.shape
    unchanged = jnp.exp(-branches / (1.0 - jnp.sum(frequencies**2)))
    leaves = (bases[:, None] < 0) | (bases[:, None] == jnp.arange(4)[:, None])

    def step(partial, fork):
        node, pair, kept = fork
        below = partial[pair]
        mean = sum(frequencies[k] * below[:, k, None] for k in range(4))
        left, right = kept * below + (1.0 - kept) * mean
        return partial.at[node].add(left * right), None

    partial = jnp.concatenate([leaves, jnp.zeros((species - 1, 4, sites))])
    forks = jnp.arange(species, 2 * species - 1), children, unchanged[children, None, None]
    return -jnp.sum(jnp.log(frequencies @ lax.scan(step, partial, forks)[0][-1]))


def reverberation(params, dry, wanted, shortest):
    """Scans blocks as long as the shortest delay, inside which only the filters recur."""
    gains, damping, taps = params
    lines = len(gains)
    delays = [int(shortest * 1.13**k) for k in range(lines)]

    def smooth(filtered, fed):
        filtered = damping * filtered + fed
        return filtered, filtered

    def step(state, block):
        past, last = state
        delayed = jnp.stack([past[-delay:, k][:shortest] for k, delay in enumerate(delays)], axis=1)
        last, filtered = lax.scan(smooth, last, (1.0 - damping) * delayed)
        reflection = 2.0 / lines * filtered.sum(axis=1, keepdims=True)
        written = block[:, None] + gains * (filtered - reflection)
        return (jnp.concatenate([past[shortest:], written]), last), delayed @ taps

    blocks = jnp.pad(dry, (0, -len(dry) % shortest)).reshape(-1, shortest)
    wet = lax.scan(step, (jnp.zeros((max(delays), lines)), jnp.zeros(lines)), blocks)[1]
    return jnp.mean((wet.ravel()[: len(dry)] - wanted) ** 2)


def quantum_circuit(angles, cuts):
    """Applies the gates of up to four qubits as one matrix."""
    qubits = angles[1].shape[1]

    def step(state, layer):
        gamma, beta = layer
        state = state * lax.complex(jnp.cos(gamma * cuts), -jnp.sin(gamma * cuts))
        c, s = jnp.cos(beta)[:, None, None], jnp.sin(beta)[:, None, None]
        gates = c * jnp.eye(2) - 1j * s * (1.0 - jnp.eye(2))
        for first in range(0, qubits, 4):
            gate = functools.reduce(jnp.kron, gates[first : first + 4][::-1])
            state = (gate @ state.reshape(-1, len(gate)).T).ravel()
        return state, None

    state = lax.scan(step, jnp.full(len(cuts), len(cuts) ** -0.5, dtype=complex), angles)[0]
    return jnp.sum(cuts * (state.real**2 + state.imag**2))


def seawater_carbon(carbon, alkalinity, temperature, salinity, measured):
    """Iterates all samples at once, and differentiates only one more step from the root."""
    t, s = temperature + 273.15, salinity
    log_k1 = 61.2172 - 3633.86 / t - 9.6777 * jnp.log(t) + 0.011555 * s - 1.152e-4 * s**2
    log_k2 = 3.16967 * jnp.log(t) - 471.78 / t - 25.929 + 0.01781 * s - 1.122e-4 * s**2
    k1, k2 = jnp.exp(jnp.log(10.0) * log_k1), jnp.exp(jnp.log(10.0) * log_k2)
    kb, boron, fixed = 2.5e-9, 11.88 * s, lax.stop_gradient(carbon)

    def newton(h, carbon):
        species = h * h + k1 * h + k1 * k2
        charge = k1 * (h + 2.0 * k2) / species
        excess = carbon * charge + boron * kb / (kb + h) - alkalinity
        slope = fixed * (k1 - charge * (2.0 * h + k1)) / species
        return h - excess / (slope - boron * kb / (kb + h) ** 2)

    def step(state):
        h = jnp.maximum(newton(state[0], fixed), 0.5 * state[0])
        return h, jnp.max(jnp.abs(h - state[0]) / h)

    root = lax.while_loop(lambda state: state[1] > 1e-10, step, (jnp.full(len(t), 1e-8), 1.0))[0]
    h = newton(root, carbon)
    dissolved = carbon * h * h / (h * h + k1 * h + k1 * k2)
    solubility = 0.0284 * jnp.exp(2400.0 * (1.0 / t - 1.0 / 298.15))
    return jnp.mean((dissolved / solubility - measured) ** 2)


def clinic_schedule(slots, durations, attends, doctors, closing):
    """Scans the patients, for all days at once, with the doctors kept in order of finishing."""

    def step(free_at, patient):
        appointment, duration, comes = patient
        start = jnp.where(appointment > free_at[0], appointment, free_at[0])
        finish, ordered = jnp.where(comes, start + duration, free_at[0]), []
        for other in free_at[1:]:
            sooner = finish < other
            ordered.append(jnp.where(sooner, finish, other))
            finish = jnp.where(sooner, other, finish)
        return (*ordered, finish), jnp.sum(comes * (start - appointment) ** 2)

    opening, patients = (jnp.zeros(len(durations)),) * doctors, (durations.T, attends.T)
    free_at, waits = lax.scan(checkpoint(step), opening, (jnp.cumsum(slots), *patients))
    overtime = jnp.sum(jnp.maximum(jnp.stack(free_at) - closing, 0.0))
    return (jnp.sum(waits) / 30.0 + 3.0 * overtime) / len(durations)


def vesicle_energy(vertices, faces, volume_wanted):
    """Totals each corner's pulls and area first, so one scatter does the work of three."""
    a, b, c = (vertices[faces[:, k]] for k in range(3))
    edges = c - b, a - c, b - a
    normals = jnp.cross(edges[1], edges[2])
    doubled = jnp.linalg.norm(normals, axis=1, keepdims=True)
    dots = [jnp.sum(edges[k - 1] * edges[k - 2], axis=1, keepdims=True) for k in range(3)]
    pulls = [-0.5 * dot / doubled * edge for dot, edge in zip(dots, edges)]
    shares = jnp.stack([jnp.hstack([pulls[k - 1] - pulls[k - 2], doubled / 6.0]) for k in range(3)])
    totals = jnp.zeros((len(vertices), 4)).at[faces.T].add(shares)
    bending = 0.5 * jnp.sum(jnp.sum(totals[:, :3] ** 2, axis=1) / totals[:, 3])
    return bending + 100.0 * (jnp.sum(a * normals) / 6.0 / volume_wanted - 1.0) ** 2


def reinsurance(treaties, losses, premiums):
    """Totals a year's events before the treaties apply, and picks the worst years by top_k."""
    retention, limit, share = treaties
    events = jnp.unstack(losses, axis=1)
    exhausted = sum(1.0 * (loss >= retention + limit) for loss in events)
    inside = [(loss > retention) & (loss < retention + limit) for loss in events]
    claimed = sum(hit * loss for hit, loss in zip(inside, events))
    ceded = share * (claimed - retention * sum(1.0 * hit for hit in inside) + limit * exhausted)
    price = ceded.mean(axis=0) + 0.15 * ceded.std(axis=0)
    result = jnp.sum(premiums - price - sum(events) + ceded, axis=1)
    worst = -lax.top_k(-result, len(result) // 20)[0]
    return result.mean() / (result.mean() - worst.mean())


def transient_spectra(log_rates, delays, absorbance):
    """Subtracts the explained sum of squares from the total, so it forms no residuals."""
    rates = jnp.exp(log_rates)
    gaps = rates[:, None] - rates + jnp.eye(len(rates))
    feeding = jnp.cumprod(jnp.concatenate([jnp.ones(1), rates[:-1]]))
    amplitudes = jnp.tril(feeding[:, None] / jnp.cumprod(gaps, axis=0))
    q, r = jnp.linalg.qr(jnp.exp(-jnp.outer(delays, rates)) @ amplitudes.T)
    explained = q.T @ absorbance
    misfit = (jnp.sum(absorbance**2) - jnp.sum(explained**2)) / absorbance.size
    return misfit + 0.01 * jnp.mean(jnp.minimum(solve_triangular(r, explained), 0.0) ** 2)
