"""The programs of fifth.py, rewritten for JAX. Integer arguments are static.

JAX also runs each array program as written, and the faster form counts. The exception is
bird_abundance, whose SciPy functions it cannot run.
"""

import jax.numpy as jnp
from jax import checkpoint, lax, nn
from jax.scipy.special import erf, gammaln, logsumexp


def battery_module(params, knots, load, measured, dt):
    """Scans the steps, for all cells at once, and reads the curve from a table of lines."""
    constants, curve = params
    capacity, resistance, polarisation, relaxation, cooling = constants.T
    decay, drain, cold = jnp.exp(-dt / relaxation), dt / (3600.0 * capacity), 1.0 / resistance
    uptake, retained = (1.0 - decay) * polarisation, 1.0 - dt * cooling / 45.0
    slopes = jnp.diff(curve) / jnp.diff(knots)
    lines = jnp.stack([curve[:-1] - slopes * knots[:-1], slopes], axis=1)

    def step(state, demand):
        charge, lag, warming = state
        intercept, slope = lines[jnp.sum(charge[:, None] >= knots[1:-1], axis=1)].T
        volts, conductance = intercept + slope * charge - lag, cold * jnp.exp(0.03 * warming)
        terminal = (jnp.sum(volts * conductance) - demand) / jnp.sum(conductance)
        current = (volts - terminal) * conductance
        warming = retained * warming + dt / 45.0 * current * (volts - terminal + lag)
        state = charge - drain * current, decay * lag + uptake * current, warming
        return jnp.stack(state), terminal

    start = jnp.zeros((3, len(constants))).at[0].set(0.93)
    terminals = lax.scan(checkpoint(step), start, load)[1]
    return 1e3 * jnp.sqrt(jnp.mean((terminals - measured) ** 2))


def later_of(mean, variance, other_mean, other_variance):
    lead, spread = mean - other_mean, jnp.sqrt(variance + other_variance)
    chance = 0.5 * (1.0 + erf(lead / spread / jnp.sqrt(2.0)))
    overlap = spread * jnp.exp(-0.5 * (lead / spread) ** 2) / jnp.sqrt(2.0 * jnp.pi)
    excess = lead * chance + overlap
    square = (lead**2 + variance) * chance + other_variance * (1.0 - chance) + lead * overlap
    return other_mean + excess, square - excess**2


def gate_sizing(log_sizes, drivers, effort, wires, outputs):
    """Scans whole levels, relying on equal widths and on drivers at most three levels back."""
    sizes = jnp.exp(log_sizes)
    area = effort * sizes
    load = wires.at[drivers].add(jnp.where(drivers >= 0, area[:, None], 0.0))
    delay = effort + load / sizes
    own = jnp.stack([delay, 0.04 * delay**2 / sizes], axis=1).reshape(-1, outputs, 2)

    def step(recent, level):
        index, pins, added = level
        arrivals = recent[jnp.where(pins >= 0, pins - (index - 3) * outputs, -1)]
        latest = arrivals[0]
        for pin, arrival in zip(pins[1:], arrivals[1:]):
            merged = jnp.stack(later_of(*latest.T, *arrival.T), axis=1)
            latest = jnp.where(pin[:, None] >= 0, merged, latest)
        return jnp.concatenate([recent[outputs:], latest + added]), None

    levels = jnp.arange(1, len(own)), drivers.reshape(len(own), outputs, -1).mT[1:], own[1:]
    mean, variance = lax.scan(step, jnp.tile(own[0], (3, 1)), levels)[0][-outputs:].T
    return 10.0 * logsumexp(0.1 * (mean + 3.0 * jnp.sqrt(variance))) + 5.0 * jnp.mean(area)


def rainflow_cycles(stress):
    """The times of each cycle's two ends, for every row. Spare entries are (0, 0)."""
    welds, samples = stress.shape
    rows, times = jnp.arange(welds), jnp.arange(samples, dtype=jnp.int32)
    rise = stress - jnp.roll(stress, 1, axis=1)
    turning = rise * jnp.roll(rise, -1, axis=1) <= 0.0
    rank = jnp.cumsum(turning, axis=1, dtype=jnp.int32) - 1
    empty = jnp.zeros(stress.shape, jnp.int32)
    turns = empty.at[rows[:, None], jnp.where(turning, rank, samples)].set(times, mode="drop")
    start, count = rank[rows, jnp.argmax(stress, axis=1)], rank[:, -1] + 1

    # Batched by hand, because under vmap every step would copy the stacks.
    def step(state):
        stack, cycles, top, read, closed = state
        turn = turns[rows, (start + read) % count]
        now, last, before = stress[rows[:, None], jnp.column_stack([turn, top])].T
        depth = read - 2 * closed
        closes = (depth >= 2) & (jnp.abs(now - last) >= jnp.abs(last - before))
        pushes = ~closes & (read < count)
        cycles = cycles.at[rows, jnp.where(closes, closed, samples)].set(top, mode="drop")
        stack = stack.at[rows, jnp.where(pushes, depth, samples)].set(turn, mode="drop")
        read, closed = read + pushes, closed + closes
        top = stack[rows[:, None], (read - 2 * closed)[:, None] - jnp.array([1, 2])]
        return stack, cycles, top, read, closed

    state = empty, jnp.zeros((welds, samples // 2, 2), jnp.int32), empty[:, :2], 0 * rows, 0 * rows
    return lax.while_loop(lambda state: jnp.any(2 * state[-1] < count), step, state)[1]


def turbine_fatigue(design, influence, loads, strength):
    """Pairs the turning points of all welds at once, outside the derivative, then gathers them."""
    walls, relief = design
    stress = (influence * (1.0 - relief) / walls[:, None]) @ loads
    ends = stress[jnp.arange(len(walls))[:, None, None], rainflow_cycles(lax.stop_gradient(stress))]
    first, second = ends[:, :, 0], ends[:, :, 1]
    damage = jnp.sum(((first - second) / (1.0 - 0.5 * (first + second) / strength)) ** 4, axis=1)
    equivalent = jnp.mean((damage / loads.shape[1]) ** 0.25)
    return equivalent + 10.0 * jnp.mean(walls) + 20.0 * jnp.sum(relief**2)


def reactor_core(loading, nuclear_data, quadrature, width, iterations):
    """Scans the cells in and out, for all groups and angles at once, dividing only beforehand."""
    enrichment, poison = loading
    removal, capture, scattering, production, spectrum = nuclear_data
    cells = len(enrichment)
    streaming, weights = 2.0 * quadrature[:, 0] / width, quadrature[:, 1]

    def in_and_out(values):
        return jnp.concatenate([values[::-1], values])

    total = removal + jnp.outer(in_and_out(enrichment + poison), capture)
    inverse = 1.0 / (total[:, :, None] + streaming)

    def cross(edge, cell):
        source, inverse = cell
        centre = (source[:, None] + streaming * edge) * inverse
        return 2.0 * centre - edge, centre

    def iterate(state, _):
        flux, previous, k = state
        source = 0.5 * (flux @ scattering.T + jnp.outer(previous, spectrum) / k)
        path = in_and_out(source), inverse
        both = lax.scan(checkpoint(cross), jnp.zeros_like(inverse[0]), path)[1] @ weights
        flux = both[:cells][::-1] + both[cells:]
        fission = enrichment * (flux @ production)
        return (flux, fission, k * fission.sum() / previous.sum()), None

    start = jnp.ones((cells, len(removal))), enrichment * production.sum(), 1.0
    _, fission, k = lax.scan(iterate, start, length=iterations)[0]
    return 10.0 * (k - 1.0) ** 2 + jnp.mean((fission / fission.mean() - 1.0) ** 2)


def near_repeats(params, crimes, areas, window, memory):
    """Scans how far back to look, for all crimes at once, so that slices stand in for gathers."""
    times, places, districts, kinds = crimes
    background, boost = params["background"], params["boost"][kinds]
    decay, reach = params["decay"], params["reach"]
    x, y = places.T
    padded = [jnp.pad(column, (memory, 0)) for column in (times, x, y, boost)]
    closeness = 1.0 / reach**2

    def step(triggered, first):
        then, u, v, weight = (lax.dynamic_slice_in_dim(each, first, len(times)) for each in padded)
        lag, squared = times - then, (x - u) ** 2 + (y - v) ** 2
        term = weight * jnp.exp(-decay * lag) / (1.0 + squared * closeness) ** 2
        return triggered + jnp.where(lag > window, 0.0, term), None

    triggered = lax.scan(checkpoint(step), jnp.zeros_like(times), jnp.arange(memory))[0]
    rates = background[districts] + triggered * decay * closeness / jnp.pi
    offspring = boost * (1.0 - jnp.exp(-decay * jnp.minimum(window, times[-1] - times)))
    return times[-1] * (background @ areas) / len(times) + jnp.mean(offspring - jnp.log(rates))


def vibration_control(gains, plant, frequencies):
    """Takes one product for all frequencies, and squares magnitudes without taking their roots."""
    dynamics, actuators, sensors, disturbances, performance = plant
    feedback = gains @ sensors
    closed = dynamics - actuators @ feedback
    pencils = 1j * frequencies[:, None, None] * jnp.eye(len(closed)) - closed
    forcing = jnp.broadcast_to(disturbances, (len(frequencies), *disturbances.shape))
    states = jnp.linalg.solve(pencils, forcing).mT
    parts = jnp.concatenate([states.real, states.imag], axis=1)
    response = parts @ jnp.concatenate([performance, 0.5 * feedback]).T
    return jnp.mean(jnp.sum(response**2, axis=(1, 2)) ** 4) ** 0.125


def cell_fates(params, early, late, blur):
    """Scans the iterations, and never forms the plan."""
    regulation, basal, fitness = params
    moved = early + jnp.tanh(early @ regulation + basal)
    mass = nn.softmax(early @ fitness)
    cost = jnp.sum(moved**2, axis=1)[:, None] + jnp.sum(late**2, axis=1) - 2.0 * moved @ late.T
    kernel = jnp.exp(-cost / blur)

    def step(scalings, _):
        rows = mass / (kernel @ scalings[1])
        return (rows, 1.0 / (len(late) * (rows @ kernel))), None

    rows, columns = lax.scan(step, (mass, jnp.ones(len(late))), length=15)[0]
    return rows @ (kernel * cost) @ columns + 0.01 * jnp.sum(regulation**2)


def land_cover(weights, patches, labels):
    """Uses XLA's own convolution, and adds the first bias after pooling."""

    def convolved(images, filters):
        layout = "NHWC", "HWIO", "NHWC"
        return lax.conv_general_dilated(images, filters, (1, 1), "VALID", dimension_numbers=layout)

    first, first_bias, second, second_bias, dense = weights
    maps = convolved(patches.astype(first.dtype), first)
    count, height, width, channels = maps.shape
    pooled = maps.reshape(count, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
    maps = nn.relu(convolved(nn.relu(pooled + first_bias), second) + second_bias)
    scores = nn.log_softmax(maps.mean(axis=(1, 2)) @ dense)
    return -jnp.mean(scores[jnp.arange(count), labels])


def bird_abundance(params, habitat, weather, counts, most):
    """Sums over the visits first, so that no derivative passes through an array of three axes."""
    suitability, detectability, shape = params
    present = jnp.arange(most + 1)
    log_factorial = gammaln(present + 1.0)
    log_odds, logit = habitat @ suitability - jnp.log(shape), weather @ detectability
    missed = present - present[:, None]
    ways = log_factorial - log_factorial[:, None] - log_factorial[jnp.maximum(missed, 0)]
    ways = jnp.where(missed >= 0, ways, -jnp.inf)
    each_bird = nn.log_sigmoid(log_odds) + nn.log_sigmoid(-logit).sum(axis=1)
    joint = gammaln(present + shape) - log_factorial + present * each_bird[:, None]
    joint = joint + sum(ways[visit] for visit in counts.T)
    rest = shape * nn.log_sigmoid(-log_odds) + jnp.sum(counts * logit, axis=1)
    return gammaln(shape) - jnp.mean(logsumexp(joint, axis=1) + rest)


def fluorescence(factors, measured, noise):
    """Unfolds the tensor, so that the model is one matrix product."""
    amounts, excitation, emission = (factor**2 for factor in factors)
    model = (amounts[:, None] * excitation).reshape(-1, amounts.shape[1]) @ emission.T
    measured = measured.reshape(model.shape)
    missing = jnp.isnan(measured)
    squares = jnp.where(missing, 0.0, model - measured) ** 2 * noise**-2
    roughness = sum(jnp.sum(jnp.diff(each, 2, axis=0) ** 2) for each in (excitation, emission))
    return jnp.sum(squares) / jnp.sum(~missing) + 0.1 * roughness
