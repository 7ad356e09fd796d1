"""The programs of fourth.py, rewritten for JAX. Integer arguments are static.

JAX also runs each array program as written, and the faster form counts. No rewriting of
crystal_refinement was faster, so it has none.
"""

import jax.numpy as jnp
from jax import checkpoint, lax, vmap


def car_following(drivers, leader, spacings, dt):
    """Scans the steps, for all cars at once. Recomputing a step beats storing its terms."""
    desired, headway, jam, throttle, brake = drivers.T
    caution = 0.5 / jnp.sqrt(throttle * brake)

    def step(state, first):
        gap, v = state
        closing = v - jnp.concatenate([first[None], v[:-1]])
        wanted = jam + jnp.maximum(0.0, v * (headway + closing * caution))
        acceleration = throttle * (1.0 - (v / desired) ** 4 - (wanted / gap) ** 2)
        gap = gap - dt * closing
        return jnp.stack([gap, jnp.maximum(v + dt * acceleration, 0.0)]), gap

    start = jnp.stack([spacings[0], jnp.full(len(drivers), leader[0])])
    gaps = lax.scan(checkpoint(step), start, leader[:-1])[1]
    return jnp.sum(jnp.log(gaps / spacings[1:]) ** 2) / spacings.size


def league_ratings(params, fixtures, margins, teams):
    """Scans whole rounds, relying on each team playing once in a round."""

    def chances(edge):
        return (1.0 / (1.0 + jnp.exp(params["draw"] + lead)) for lead in (-edge, edge))

    def play(rating, games):
        pairs, weight, result = games
        both = rating[pairs]
        edge = both[:, 0] - both[:, 1] + params["home"]
        win, lose = chances(edge)
        change = weight * (result - win + lose)
        return rating.at[pairs].add(jnp.stack([change, -change], axis=1)), edge

    def season(rating, rounds):
        rating, edges = lax.scan(checkpoint(play), rating, rounds)
        return rating * params["carry"], edges

    margins = margins.reshape(len(margins), -1, teams // 2)
    weights = 0.5 * params["k"] * (1.0 + jnp.abs(margins)) ** params["blowout"]
    seasons = fixtures.reshape(*margins.shape, 2), weights, 1.0 * jnp.sign(margins)
    win, lose = chances(lax.scan(season, jnp.zeros(teams), seasons)[1])
    chance = jnp.where(margins > 0, win, jnp.where(margins < 0, lose, 1.0 - win - lose))
    return -jnp.mean(jnp.log(chance))


def stock_assessment(params, mature_weight, catches, mortality):
    """Scans the years, for all stocks and ages at once."""
    log_effort, deviations, half_selected = params
    stocks, years, ages = catches.shape
    selectivity = 1.0 / (1.0 + jnp.exp(half_selected[:, None] - jnp.arange(ages)))
    start = jnp.exp(-mortality * jnp.arange(ages))
    unfished = start @ mature_weight

    def step(numbers, year):
        effort, luck, landed = year
        fishing = effort[:, None] * selectivity
        survivors = numbers * jnp.exp(-fishing - mortality)
        caught = fishing / (fishing + mortality) * (numbers - survivors)
        ratio = jnp.where(landed > 0.0, caught / jnp.where(landed > 0.0, landed, 1.0), 1.0)
        spawners = numbers @ mature_weight
        recruits = 3.0 * spawners / (0.25 * unfished + 2.75 * spawners) * luck
        aged = recruits[:, None], survivors[:, :-2], survivors[:, -2:-1] + survivors[:, -1:]
        return jnp.hstack(aged), jnp.sum(jnp.log(ratio) ** 2)

    history = jnp.exp(log_effort.T), jnp.exp(deviations.T), catches.swapaxes(0, 1)
    misfits = lax.scan(checkpoint(step), jnp.tile(start, (stocks, 1)), history)[1]
    return (jnp.sum(misfits) + 2.0 * jnp.sum(deviations**2)) / (stocks * years)


def slope_stability(soils, circles, floors, water_table, slices):
    """Takes all circles and slices at once, and clips each layer to the slice."""
    cohesion, friction, unit_weight = soils
    grips = jnp.tan(friction)

    def bishop(circle):
        x0, y0, radius, left, right = circle
        x = left + (jnp.arange(slices) + 0.5) * (right - left) / slices
        sine = (x - x0) / radius
        cosine = jnp.sqrt(1.0 - sine * sine)
        base, ground = y0 - radius * cosine, jnp.clip(0.5 * x, 0.0, 10.0)
        top, stress = ground, 0.0
        for floor, weight in zip(floors, unit_weight):
            bottom = jnp.clip(floor, base, ground)
            stress, top = stress + weight * (top - bottom), bottom
        layer = sum(1 * (floor > base) for floor in floors)
        pore = 9.81 * jnp.maximum(jnp.minimum(water_table, ground) - base, 0.0)
        grip = grips[layer]
        strength, lean = cohesion[layer] + (stress - pore) * grip, sine * grip
        driving = jnp.sum(stress * sine)

        def step(safety, _):
            return jnp.sum(strength / (cosine + lean / safety)) / driving, None

        return lax.scan(checkpoint(step), 1.5, length=8)[0]

    return -jnp.log(jnp.sum(jnp.exp(-5.0 * vmap(bishop)(circles)))) / 5.0


def beam_transport(strengths, kinds, lengths, bunch):
    """Scans the elements, for all particles at once. One kick for every kind beats a switch."""
    delta = bunch[:, 4]
    scale = 1.0 / (1.0 + delta)

    def step(state, element):
        x, px, y, py = state
        quadrupole, sextupole, bend, length = element
        px = px + scale * (bend * delta - quadrupole * x - 0.5 * sextupole * (x * x - y * y))
        py = py + scale * (quadrupole + sextupole * x) * y
        path = length * lax.rsqrt(1.0 - px * px - py * py)
        return (x + path * px, px, y + path * py, py), None

    magnets = (jnp.where(kinds == kind, strengths, 0.0) for kind in range(3))
    x, _, y, _ = lax.scan(checkpoint(step), tuple(bunch.T[:4]), (*magnets, lengths))[0]
    return 1e6 * jnp.mean(x * x + y * y)


def hubble_diagram(params, grid, redshift, light_curves, errors):
    """Interpolates from a table of slopes."""

    def interp(x, nodes, values):
        i = jnp.clip(jnp.searchsorted(nodes, x) - 1, 0, len(nodes) - 2)
        return values[i] + (x - nodes[i]) * (jnp.diff(values) / jnp.diff(nodes))[i]

    def integral(values):
        areas = 0.5 * (values[1:] + values[:-1]) * jnp.diff(grid)
        return jnp.concatenate([jnp.zeros(1), jnp.cumsum(areas)])

    matter, w = params["matter"], interp(grid, jnp.linspace(0.0, 2.0, 8), params["w"])
    dark = jnp.exp(3.0 * integral((1.0 + w) / (1.0 + grid)))
    expansion = jnp.sqrt(matter * (1.0 + grid) ** 3 + (1.0 - matter) * dark)
    distance = 4283.0 * (1.0 + redshift) * interp(redshift, grid, integral(1.0 / expansion))
    peak, stretch, colour = light_curves
    alpha, beta = params["alpha"], params["beta"]
    residual = peak + alpha * stretch - beta * colour - 5.0 * jnp.log10(distance) - 25.0
    variance = errors[0] ** 2 + (alpha * errors[1]) ** 2 + (beta * errors[2]) ** 2
    variance = variance + params["scatter"] ** 2
    offset = jnp.average(residual, weights=1.0 / variance)
    return 0.5 * jnp.mean((residual - offset) ** 2 / variance + jnp.log(variance))


def bundle_adjustment(scene, camera_index, point_index, pixels):
    """Finds each camera's axis and angle once, and gathers column by column, so that it fuses."""
    cameras, points = scene
    angle = jnp.linalg.norm(cameras[:, :3], axis=1, keepdims=True)
    table = jnp.hstack([cameras[:, :3] / angle, jnp.cos(angle), jnp.sin(angle), cameras[:, 3:]])
    a, b, c, cos, sin, tx, ty, tz, focal, k1, k2 = (column[camera_index] for column in table.T)
    x, y, z = (column[point_index] for column in points.T)
    along = (1.0 - cos) * (a * x + b * y + c * z)
    depth = cos * z + sin * (a * y - b * x) + along * c + tz
    u = -(cos * x + sin * (b * z - c * y) + along * a + tx) / depth
    v = -(cos * y + sin * (c * x - a * z) + along * b + ty) / depth
    r2 = u * u + v * v
    zoom = focal * (1.0 + k1 * r2 + k2 * r2**2)
    squares = (zoom * u - pixels[:, 0]) ** 2 + (zoom * v - pixels[:, 1]) ** 2
    return jnp.mean(jnp.where(squares < 4.0, squares, 4.0 * jnp.sqrt(squares) - 4.0))


def downlink_rate(precoders, channels, noise):
    """Keeps the antennas on the last axis, and squares magnitudes without taking their roots."""
    phases, real, imaginary = precoders
    beams = jnp.einsum("ar,cvr->cva", jnp.exp(1j * phases), lax.complex(real, imaginary).mT)
    gains = jnp.einsum("cua,cva->cuv", channels.conj(), beams)
    sent = jnp.sum(beams.real**2 + beams.imag**2, axis=(1, 2), keepdims=True)
    power = (gains.real**2 + gains.imag**2) / sent
    signal = jnp.diagonal(power, axis1=1, axis2=2)
    interference = power.sum(axis=2) - signal
    return jnp.sum(jnp.log(jnp.log2(1.0 + signal / (interference + noise)).mean(axis=0)))


def mortality_surface(params, deaths, exposure, expectancy):
    """Scans the ages from the oldest, which beats cumprod, and slices out each one's cohorts."""
    level, response, period, cohort = params
    _, ages, years = deaths.shape
    shape = response / response.sum(axis=1, keepdims=True)
    trend = period - period.mean(axis=1, keepdims=True)

    def step(lived, age):
        first, base, slope, died, exposed = age
        born = lax.dynamic_slice_in_dim(cohort, first, years, axis=1)
        log_rate = base[:, None] + slope[:, None] * trend + born
        rate = jnp.exp(log_rate)
        lived = (1.0 - rate / (1.0 + 0.5 * rate)) * (1.0 + lived)
        return lived, jnp.sum(exposed * rate - died * log_rate)

    rows = jnp.arange(ages)[::-1], level.T, shape.T, deaths.swapaxes(0, 1), exposure.swapaxes(0, 1)
    lived, terms = lax.scan(checkpoint(step), jnp.zeros_like(trend), rows, reverse=True)
    poisson = jnp.sum(terms) / jnp.sum(deaths)
    walk = jnp.var(jnp.diff(trend, axis=1), axis=1).mean() + jnp.mean(jnp.diff(cohort) ** 2)
    return poisson + 0.01 * jnp.mean((0.5 + lived - expectancy) ** 2) + 0.01 * walk
