"""The programs of second.py, rewritten for JAX. Integer arguments are static.

JAX also runs each array program as written, and the faster form counts.
"""

import jax.numpy as jnp
from jax import checkpoint, lax
from jax.scipy.linalg import solve_triangular


def river_flow(params, rain, temperature, evaporation, gauged):
    """Scans the days, for all catchments at once. Recomputing a day beats storing its terms."""
    melt_rate, capacity, shape, quick, slow, seepage = params.T

    def step(stores, day):
        (snow, soil, upper, lower), (rain, temperature, evaporation) = stores, day
        freezes = temperature < 0.0
        melt = jnp.where(freezes, -rain, jnp.minimum(snow, melt_rate * temperature))
        water = rain + melt
        recharge = water * jnp.exp(shape * jnp.log(soil / capacity))
        soil = soil + water - recharge
        soil = soil - evaporation * jnp.minimum(soil / (0.7 * capacity), 1.0)
        percolation = jnp.minimum(seepage, upper + recharge)
        upper, lower = upper + recharge - percolation, lower + percolation
        flow = quick * upper + slow * lower
        return (snow - melt, soil, upper * (1.0 - quick), lower * (1.0 - slow)), flow

    stores = tuple(jnp.full(len(rain), level) for level in (0.0, 50.0, 5.0, 20.0))
    flow = lax.scan(checkpoint(step), stores, (rain.T, temperature.T, evaporation))[1]
    return jnp.mean((flow - gauged.T) ** 2)


def bandit_learning(params, choices, rewards, arms):
    """Scans only the learning, and selects with masks."""

    def step(values, trial):
        choice, reward = trial
        surprise = reward - values
        rate = jnp.where(surprise > 0.0, params["gain"], params["loss"])
        return values + (choice == jnp.arange(arms)[:, None]) * rate * surprise, values

    start = jnp.full((arms, len(choices)), 0.5)
    values = lax.scan(checkpoint(step), start, (choices.T, rewards.T))[1]
    chosen = choices.T[:, None, :] == jnp.arange(arms)[:, None]
    previous = jnp.pad(chosen[:-1], ((1, 0), (0, 0), (0, 0)))
    preferences = params["sharpness"] * values + params["habit"] * previous
    normalisers = sum(jnp.exp(preferences[:, arm]) for arm in range(arms))
    return jnp.sum(jnp.log(normalisers)) - jnp.sum(preferences * chosen)


def seismic_misfit(speed, wavelet, recorded):
    """Carries only the interior, since the edges stay at zero."""
    courant = (speed[1:-1, 1:-1] * 0.001 / 10.0) ** 2
    source = jnp.zeros(courant.shape).at[1, speed.shape[1] // 2 - 1].set(1.0)

    def step(fields, pulse):
        before, now = fields
        edged = jnp.pad(now, 1)
        around = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
        after = 2.0 * now - before + courant * (around - 4.0 * now) + pulse * source
        return (now, after), after[0]

    traces = lax.scan(step, (jnp.zeros(courant.shape),) * 2, wavelet)[1]
    return 0.5 * jnp.sum((jnp.pad(traces, ((0, 0), (1, 1))) - recorded) ** 2)


def arm_calibration(links, angles, measured):
    """Carries the tool's position back to the base, which needs no matrices."""

    def step(point, joint):
        (x, y, z), (angle, (length, twist, offset, zero)) = point, joint
        c, s, ct, st = jnp.cos(angle + zero), jnp.sin(angle + zero), jnp.cos(twist), jnp.sin(twist)
        x, y, z = x + length, ct * y - st * z, st * y + ct * z + offset
        return (c * x - s * y, s * x + c * y, z), None

    tool = lax.scan(step, (jnp.zeros(len(angles)),) * 3, (angles.T, links), reverse=True)[0]
    return jnp.sum((jnp.stack(tool) - measured.T) ** 2) / len(angles)


def volume_rendering(voxels, origins, directions, photograph):
    """Gathers every sample at once. Each step crosses one layer, so `side` steps suffice."""
    density, colour = voxels
    side = len(density)
    points = origins + jnp.arange(side)[:, None, None] * directions
    inside = jnp.all((points >= 0.0) & (points < side), axis=2)
    cells = jnp.clip(points.astype(int), 0, side - 1)
    index = (cells[..., 0] * side + cells[..., 1]) * side + cells[..., 2]
    opacity = (1.0 - jnp.exp(-density)).ravel()[index] * inside

    def step(transmittance, opacity):
        weight = jnp.where(transmittance > 0.01, transmittance * opacity, 0.0)
        return transmittance - weight, weight

    transmittance, weights = lax.scan(step, jnp.ones(len(origins)), opacity)
    pixels = jnp.sum(weights[..., None] * colour.reshape(-1, 3)[index], axis=0)
    return jnp.sum((pixels + transmittance[:, None] - photograph) ** 2) / len(origins)


def kriging(log_params, sites, grades):
    """Solves with the triangle, and sums over the three axes term by term."""
    sill, nugget, *ranges = jnp.exp(log_params)
    squares = sum((x[:, None] - x) ** 2 / length**2 for x, length in zip(sites.T, ranges))
    distance = jnp.sqrt(3.0 * squares + 1e-12)
    covariance = sill * (1.0 + distance) * jnp.exp(-distance) + nugget * jnp.eye(len(sites))
    factor = lax.linalg.cholesky(covariance, symmetrize_input=False)
    whitened = solve_triangular(factor, grades - grades.mean(), lower=True)
    return 0.5 * whitened @ whitened + jnp.sum(jnp.log(jnp.diag(factor)))


def wing_drag(design, edges, lift_wanted):
    """Avoids hypot, with which jax 0.10.2 is slower and, under jit, wrong on the large input."""
    chord, twist = design
    y, widths = 0.5 * (edges[1:] + edges[:-1]), jnp.diff(edges)
    dx = (0.3 * jnp.abs(y) + 0.5 * chord)[:, None] - 0.3 * jnp.abs(edges)
    dy = y[:, None] - edges
    r = jnp.sqrt(dx * dx + dy * dy)
    trailing = (1.0 + dx / r) / dy
    along = jnp.diff(0.3 * jnp.abs(edges)) * jnp.diff(dx / r) + widths * jnp.diff(dy / r)
    bound = along / (dx[:, 1:] * dy[:, :-1] - dx[:, :-1] * dy[:, 1:])
    influence = (bound + jnp.diff(trailing)) / (4.0 * jnp.pi)
    circulation = jnp.linalg.solve(influence, -jnp.sin(twist))
    downwash = -jnp.diff(1.0 / dy) @ circulation / (4.0 * jnp.pi)
    lift, drag = jnp.sum(circulation * widths), jnp.sum(circulation * downwash * widths)
    return drag + 10.0 * (lift - lift_wanted) ** 2
