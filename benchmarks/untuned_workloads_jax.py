"""The programs of untuned_workloads.py, rewritten for JAX. Integer arguments are static.

JAX also runs each array program as written, and the faster form counts.
"""

import jax.numpy as jnp
from jax import checkpoint, lax, nn
from jax.scipy.linalg import solve_triangular

EARTH_GM, EARTH_RADIUS, EARTH_SPIN, EARTH_J2 = 398_600.44, 6_378.137, 7.292115e-5, 1.08263e-3
PION_MASS = 0.1396


def glacier_flow(params, bed, start, snowlines, surveyed, spacing, steps):
    """Scans all the years' steps in one loop, for all cells at once."""
    log_sliding, softness, melt = params
    sliding, creep = jnp.exp(log_sliding) / spacing**4, 2.1e-5 * softness / spacing**4

    def step(ice, snowline):
        surface, depth = bed + ice, 0.5 * (ice[:-1] + ice[1:])
        inflow = jnp.pad((creep * depth**2 + sliding) * (depth * jnp.diff(surface)) ** 3, 1)
        gain = melt * (surface - snowline)
        gain = jnp.where(surface < snowline, gain, jnp.minimum(0.5 * gain, 1.5))
        return nn.relu(ice + (gain + jnp.diff(inflow)) * (1.0 / steps)), None

    ice = lax.scan(checkpoint(step), start, jnp.repeat(snowlines, steps))[0]
    return jnp.mean((ice - surveyed) ** 2) / 100.0 + jnp.mean(jnp.diff(log_sliding) ** 2)


def orbital_rates(state, ballistic):
    x, y, z, u, v, w = state
    radius = jnp.sqrt(x**2 + y**2 + z**2)
    inverse = 1.0 / radius
    pull, bulge = -EARTH_GM * inverse**3, 1.5 * EARTH_J2 * (EARTH_RADIUS * inverse) ** 2
    planar = pull * (1.0 + bulge * (1.0 - 5.0 * (z * inverse) ** 2))
    air_u, air_v = u + EARTH_SPIN * y, v - EARTH_SPIN * x
    density = 3e-9 * jnp.exp((EARTH_RADIUS + 400.0 - radius) / 60.0)
    drag = 0.5 * ballistic * density * jnp.sqrt(air_u**2 + air_v**2 + w**2)
    axial = (planar + 2.0 * pull * bulge) * z - drag * w
    return jnp.stack([u, v, w, planar * x - drag * air_u, planar * y - drag * air_v, axial])


def orbit_determination(params, stations, tracker, ranges, dt):
    """Scans the steps, for all satellites at once, and takes the ranges afterwards."""
    states, ballistics = params

    def step(state, _):
        k1 = orbital_rates(state, ballistics)
        k2 = orbital_rates(state + 0.5 * dt * k1, ballistics)
        k3 = orbital_rates(state + 0.5 * dt * k2, ballistics)
        k4 = orbital_rates(state + dt * k3, ballistics)
        state = state + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
        return state, state[:3]

    steps, seen = tracker.shape[1], tracker.T >= 0
    positions = lax.scan(checkpoint(step), states.T, length=steps)[1]
    equatorial, longitude, north = stations.T[:, tracker.T]
    angle = longitude + EARTH_SPIN * dt * jnp.arange(1, steps + 1)[:, None]
    sites = jnp.stack([equatorial * jnp.cos(angle), equatorial * jnp.sin(angle), north], axis=1)
    residual = jnp.linalg.norm(positions - sites, axis=1) - ranges.T
    return jnp.sqrt(jnp.sum(jnp.where(seen, residual**2, 0.0)) / jnp.sum(seen))


def sales_forecast(params, sales):
    """Scans the days, for all products at once, with the weekdays' factors in a queue."""
    alpha, beta, gamma, damping = nn.sigmoid(params["logits"]).T
    known, steering = ~jnp.isnan(sales.T), alpha * beta

    def step(state, day):
        (level, trend, season), (sold, counts) = state, day
        trend = damping * trend
        level = level + trend
        surprise = jnp.where(counts, sold / (level * season[0]) - 1.0, 0.0)
        season = jnp.concatenate([season[1:], season[:1] * (1.0 + gamma * surprise)])
        state = level * (1.0 + alpha * surprise), trend + steering * level * surprise, season
        return state, surprise

    start = params["level"], jnp.zeros(len(sales)), jnp.tile(params["week"][:, None], len(sales))
    surprises = lax.scan(checkpoint(step), start, (jnp.where(known, sales.T, 0.0), known))[1]
    return jnp.mean(jnp.log(jnp.sum(surprises**2, axis=0) / jnp.sum(known, axis=0)))


def spaced_repetition(weights, grades, gaps, lengths):
    """Scans the reviews, for all cards at once, and shares exponentials between the branches."""
    first_stability, first_difficulty, step, reversion = weights["difficulty"]
    growth, saturation, spacing, hard, easy = weights["success"]
    relearning, burden, savings, lateness = weights["lapse"]

    def review(state, record):
        (stability, difficulty), (grade, gap, happened) = state, record
        lapsed, forgetting = grade == 0, gap / (gap + 9.0 * stability)
        exponent = jnp.where(lapsed, savings, -saturation)
        power = jnp.exp(exponent * jnp.log(stability + lapsed))
        late = lateness * forgetting - burden * jnp.log(difficulty)
        effort = jnp.exp(jnp.where(lapsed, late, spacing * forgetting))
        bonus = growth * jnp.where(grade == 1, hard, jnp.where(grade == 3, easy, 1.0))
        grown = stability * (1.0 + bonus * (11.0 - difficulty) * power * (effort - 1.0))
        kept = jnp.minimum(stability, relearning * (power - 1.0) * effort)
        difficulty = difficulty - step * (grade - 2)
        difficulty = jnp.clip(difficulty + reversion * (first_difficulty - difficulty), 1.0, 10.0)
        chance = jnp.where(happened, jnp.where(lapsed, forgetting, 1.0 - forgetting), 1.0)
        return (jnp.where(lapsed, kept, grown), difficulty), jnp.sum(jnp.log(chance))

    first, happened = grades[:, 0], jnp.arange(1, grades.shape[1])[:, None] < lengths
    start = first_stability * weights["impression"][first], first_difficulty - step * (first - 2)
    scores = lax.scan(checkpoint(review), start, (grades.T[1:], gaps.T[1:], happened))[1]
    return -jnp.sum(scores) / jnp.sum(lengths - 1)


def racing_line(setup, centre, normals, masses, frictions):
    """Turns the track to start at the apex, then scans it each way, for all laps at once."""
    offsets, wing = setup
    points = centre + offsets[:, None] * normals
    edges = jnp.roll(points, -1, axis=0) - points
    (ax, ay), (bx, by) = jnp.roll(edges, 1, axis=0).T, edges.T
    lengths = jnp.sqrt(bx**2 + by**2)
    sides = jnp.roll(lengths, 1) * lengths * jnp.sqrt((ax + bx) ** 2 + (ay + by) ** 2)
    curvature = 2.0 * jnp.abs(ax * by - ay * bx) / sides
    lengths, curvature = jnp.roll(jnp.stack([lengths, curvature]), -jnp.argmax(curvature), axis=1)
    power, drag = 4e5 / masses, (0.5 + 0.3 * wing**2) / masses
    tyres, wings = 9.81 * frictions, 1.5 * wing * frictions / masses
    limits = 0.95 * tyres / jnp.maximum(curvature[:, None] - 0.95 * wings, 1e-4)

    def spare_grip(squared, bend):
        return jnp.sqrt((tyres + wings * squared) ** 2 - (squared * bend) ** 2)

    def accelerate(squared, segment):
        length, bend, limit = segment
        push = jnp.minimum(0.6 * spare_grip(squared, bend), power * lax.rsqrt(squared))
        squared = jnp.minimum(limit, squared + 2.0 * length * (push - drag * squared))
        return squared, squared

    def brake(squared, segment):
        length, bend, limit = segment
        shed = 2.0 * length * (spare_grip(squared, bend) + drag * squared)
        squared = jnp.minimum(limit, squared + shed)
        return squared, squared

    segments = lengths[:-1], curvature[:-1], limits[1:]
    reached = lax.scan(checkpoint(accelerate), limits[0], segments)[1]
    segments = lengths[1:], jnp.roll(curvature, -1)[1:], reached
    squared = lax.scan(checkpoint(brake), limits[0], segments, reverse=True)[1]
    speed = jnp.sqrt(jnp.concatenate([limits[:1], squared, limits[:1]]))
    return jnp.sum(2.0 * lengths[:, None] / (speed[:-1] + speed[1:])) / len(masses)


def decay_intensity(params, pairs):
    masses, widths, magnitudes, phases = params
    cosines, sines = magnitudes * jnp.cos(phases), magnitudes * jnp.sin(phases)
    real, imaginary = 1.0, 0.0
    for k, (pair, spin) in enumerate([(0, 1), (1, 1), (2, 1), (0, 0)]):
        s, pole = pairs[pair], masses[k] ** 2
        excess = s - 4.0 * PION_MASS**2
        scale = widths[k] * pole / (pole - 4.0 * PION_MASS**2) ** (spin + 0.5)
        detuning, damping = pole - s, scale * (excess**spin * jnp.sqrt(excess / s))
        angular = pairs[pair - 1] - pairs[pair - 2] if spin else 1.0
        size = angular / (detuning**2 + damping**2)
        real += size * (cosines[k] * detuning - sines[k] * damping)
        imaginary += size * (sines[k] * detuning + cosines[k] * damping)
    return real**2 + imaginary**2


def dalitz_plot(params, observed, simulated, purity):
    """Uses real arithmetic, and keeps the roots of the data out of the derivative."""
    scale = purity / jnp.mean(decay_intensity(params, simulated))
    return -jnp.mean(jnp.log(scale * decay_intensity(params, observed) + 1.0 - purity))


def dose_plan(amplitudes, influence, tumour, organs, tolerances):
    """Multiplies and sums, so that widening the matrix can fuse with reading it."""
    fluence = amplitudes**2
    dose = jnp.sum(influence * fluence.ravel(), axis=1)
    inside = (10.0 * nn.relu(60.0 - dose) ** 2 + 4.0 * nn.relu(dose - 64.0) ** 2) / jnp.sum(tumour)
    misdose = jnp.sum(jnp.where(tumour, inside, nn.relu(dose - 30.0) ** 2 / len(dose)))
    uniform = (organs @ dose**8 / jnp.sum(organs, axis=1)) ** 0.125
    harm = jnp.sum(nn.softplus(uniform - tolerances) ** 2)
    roughness = jnp.mean(jnp.diff(fluence, axis=1) ** 2) + jnp.mean(jnp.diff(fluence, axis=2) ** 2)
    return misdose + 0.1 * harm + 0.5 * roughness


def marketing_mix(params, spend, controls, revenue):
    """Puts the channels first, takes the lags in one product, and saturates without a power."""
    weeks, by_channel = revenue.shape[1], jnp.moveaxis(spend, 2, 0)
    lags = spend.shape[1] - weeks + 1
    distance = (jnp.arange(lags)[::-1] - params["delay"][:, None]) ** 2
    kernel = nn.softmax(jnp.log(params["retention"])[:, None] * distance)
    windows = jnp.stack([by_channel[:, :, k : k + weeks] for k in range(lags)], axis=1)
    carried = jnp.einsum("cl,clrw->crw", kernel, windows)
    log_ratio = jnp.log(carried) - jnp.log(params["half"])[:, None, None]
    response = nn.sigmoid(params["shape"][:, None, None] * log_ratio)
    returns = jnp.exp(params["typical"] + params["spread"] * params["local"])
    media = jnp.sum(response * returns.T[:, :, None], axis=0)
    expected = params["base"][:, None] + controls @ params["effects"] + media
    misfit = 2.5 * jnp.log1p((revenue - expected) ** 2 * (0.25 / params["noise"] ** 2))
    prior = 0.5 * jnp.sum(params["local"] ** 2) + 0.5 * jnp.sum(params["spread"] ** 2)
    return jnp.mean(misfit) + jnp.log(params["noise"]) + prior / revenue.size


def film_ratings(params, viewer, film, stars):
    """Treats the biases as two more factors, so that each side has one unchecked gather."""
    tastes, traits, generosity, quality = params
    left = jnp.column_stack([tastes, generosity, jnp.ones_like(generosity)])
    right = jnp.column_stack([traits, jnp.ones_like(quality), quality])
    left = left.at[viewer].get(mode="promise_in_bounds")
    right = right.at[film].get(mode="promise_in_bounds")
    residual = jnp.sum(left * right, axis=1) + jnp.mean(stars) - stars
    penalty = sum(jnp.sum(each**2) for each in params)
    return (jnp.sum(residual**2) + 5.0 * penalty) / len(stars)


def hartree_fock(coefficients, overlap, core, repulsion):
    """Solves a triangular system, and transforms each index in one matrix product."""
    size, occupied = coefficients.shape
    metric = jnp.linalg.cholesky(coefficients.T @ overlap @ coefficients)
    orbitals = solve_triangular(metric, coefficients.T, lower=True).T
    half = (repulsion.reshape(-1, size) @ orbitals).reshape(-1, size, occupied)
    pairs = (half.mT.reshape(-1, size) @ orbitals).reshape(-1, occupied, occupied)
    coulomb = jnp.sum(jnp.trace(pairs, axis1=1, axis2=2) ** 2)
    return 2.0 * jnp.sum(orbitals * (core @ orbitals)) + 2.0 * coulomb - jnp.sum(pairs**2)
