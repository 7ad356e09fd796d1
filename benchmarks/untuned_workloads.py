"""Programs from ten fields that nothing was tuned on, in the format of workloads.py.

They were written, and their sizes set by counting operations, before any was timed or given to
adtransform. Move one to fields/ once it has guided a change.
"""

import math

import numpy as np
from scipy.special import erf

EARTH_GM, EARTH_RADIUS, EARTH_SPIN, EARTH_J2 = 398_600.44, 6_378.137, 7.292115e-5, 1.08263e-3
PION_MASS = 0.1396


def mass_balance(surface, snowline, melt):
    if surface < snowline:
        return melt * (surface - snowline)
    return min(0.5 * melt * (surface - snowline), 1.5)


def glacier_flow(params, bed, start, snowlines, surveyed, spacing, steps):
    """Glaciology: a valley glacier's sliding and melt from two surveys, by shallow-ice flow."""
    log_sliding, softness, melt = params
    sliding, creep = np.exp(log_sliding), 2.1e-5 * softness
    cells, dt = len(bed), 1.0 / steps
    ice, flux = start.copy(), np.zeros(cells + 1)
    for snowline in snowlines:
        for _ in range(steps):
            for i in range(1, cells):
                depth = 0.5 * (ice[i - 1] + ice[i])
                slope = (bed[i] + ice[i] - bed[i - 1] - ice[i - 1]) / spacing
                flux[i] = -(creep * depth**2 + sliding[i - 1]) * (depth * slope) ** 3
            for i in range(cells):
                gain = mass_balance(bed[i] + ice[i], snowline, melt)
                ice[i] = max(ice[i] + dt * (gain - (flux[i + 1] - flux[i]) / spacing), 0.0)
    return np.mean((ice - surveyed) ** 2) / 100.0 + np.mean(np.diff(log_sliding) ** 2)


def orbital_rates(state, ballistic):
    """Gravity with the Earth's bulge, and drag in air that turns with it, in km and seconds."""
    position, velocity = state[:3], state[3:]
    radius = np.linalg.norm(position)
    bulge = 1.5 * EARTH_J2 * (EARTH_RADIUS / radius) ** 2
    polar = 5.0 * (position[2] / radius) ** 2
    gravity = -EARTH_GM / radius**3 * position * (1.0 + bulge * (np.array([1.0, 1.0, 3.0]) - polar))
    airspeed = velocity - EARTH_SPIN * np.array([-position[1], position[0], 0.0])
    density = 3e-9 * math.exp((EARTH_RADIUS + 400.0 - radius) / 60.0)
    drag = 0.5 * ballistic * density * np.linalg.norm(airspeed) * airspeed
    return np.concatenate([velocity, gravity - drag])


def orbit_determination(params, stations, tracker, ranges, dt):
    """Astrodynamics: satellites' first states and drag, from ranges to ground stations."""
    states, ballistics = params
    error, count = 0.0, 0
    for satellite, ballistic in enumerate(ballistics):
        state = states[satellite]
        for step, station in enumerate(tracker[satellite]):
            k1 = orbital_rates(state, ballistic)
            k2 = orbital_rates(state + 0.5 * dt * k1, ballistic)
            k3 = orbital_rates(state + 0.5 * dt * k2, ballistic)
            k4 = orbital_rates(state + dt * k3, ballistic)
            state = state + dt / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4)
            if station < 0:  # none has it in view
                continue
            equatorial, longitude, north = stations[station]
            angle = longitude + EARTH_SPIN * dt * (step + 1)
            site = np.array([equatorial * math.cos(angle), equatorial * math.sin(angle), north])
            error += (np.linalg.norm(state[:3] - site) - ranges[satellite, step]) ** 2
            count += 1
    return math.sqrt(error / count)


def smoothing_error(series, level, season, alpha, beta, gamma, damping):
    trend, error, known = 0.0, 0.0, 0
    for day, sold in enumerate(series):
        weekday = day % len(season)
        trend *= damping
        level += trend
        if math.isnan(sold):  # out of stock, so the demand is unknown
            continue
        surprise = sold / (level * season[weekday]) - 1.0
        trend += alpha * beta * level * surprise
        level *= 1.0 + alpha * surprise
        season[weekday] *= 1.0 + gamma * surprise
        error += surprise**2
        known += 1
    return error / known


def sales_forecast(params, sales):
    """Retail: each product's daily demand, by Holt-Winters smoothing with a damped trend."""
    rates = 1.0 / (1.0 + np.exp(-params["logits"]))
    total = 0.0
    for product, series in enumerate(sales):
        alpha, beta, gamma, damping = rates[product]
        level, season = params["level"][product], params["week"].copy()
        total += math.log(smoothing_error(series, level, season, alpha, beta, gamma, damping))
    return total / len(sales)


def spaced_repetition(weights, grades, gaps, lengths):
    """Education: how well a model of memory predicts the recall of flashcards, graded 0 to 3."""
    first_stability, first_difficulty, step, reversion = weights["difficulty"]
    growth, saturation, spacing, hard, easy = weights["success"]
    relearning, burden, savings, lateness = weights["lapse"]
    loss = 0.0
    for card, length in enumerate(lengths):
        stability = first_stability * weights["impression"][grades[card, 0]]
        difficulty = first_difficulty - step * (grades[card, 0] - 2)
        for review in range(1, length):
            grade = grades[card, review]
            recall = 1.0 / (1.0 + gaps[card, review] / (9.0 * stability))
            if grade == 0:
                loss -= math.log(1.0 - recall)
                kept = relearning * difficulty**-burden * ((stability + 1.0) ** savings - 1.0)
                stability = min(stability, kept * math.exp(lateness * (1.0 - recall)))
            else:
                loss -= math.log(recall)
                gain = growth * (11.0 - difficulty) * stability**-saturation
                if grade == 1:
                    gain *= hard
                elif grade == 3:
                    gain *= easy
                stability *= 1.0 + gain * math.expm1(spacing * (1.0 - recall))
            difficulty -= step * (grade - 2)
            difficulty += reversion * (first_difficulty - difficulty)
            difficulty = min(max(difficulty, 1.0), 10.0)
    return loss / np.sum(lengths - 1)


class Car:
    """A point mass with wings. Speeds are squared, and forces are per kilogram."""

    def __init__(self, mass, friction, wing):
        self.friction, self.power = friction, 4e5 / mass
        self.downforce, self.drag = 1.5 * wing / mass, (0.5 + 0.3 * wing**2) / mass

    def cornering(self, curvature):
        usable = 0.95 * self.friction
        return 9.81 * usable / max(curvature - usable * self.downforce, 1e-4)

    def spare_grip(self, squared, curvature):
        grip = self.friction * (9.81 + self.downforce * squared)
        return math.sqrt(grip**2 - (squared * curvature) ** 2)

    def acceleration(self, squared, curvature):
        traction = 0.6 * self.spare_grip(squared, curvature)
        return min(traction, self.power / math.sqrt(squared)) - self.drag * squared

    def braking(self, squared, curvature):
        return self.spare_grip(squared, curvature) + self.drag * squared


def racing_line(setup, centre, normals, masses, frictions):
    """Motorsport: the mean lap time of a line and a wing, as fuel burns and the tyres wear."""
    offsets, wing = setup
    points, n = centre + offsets[:, None] * normals, len(centre)
    lengths, curvature = np.zeros(n), np.zeros(n)
    for i in range(n):
        (ax, ay), (bx, by) = points[i] - points[i - 1], points[(i + 1) % n] - points[i]
        lengths[i] = math.hypot(bx, by)
        sides = math.hypot(ax, ay) * lengths[i] * math.hypot(ax + bx, ay + by)
        curvature[i] = 2.0 * abs(ax * by - ay * bx) / sides
    apex = int(np.argmax(curvature))  # the speed at the tightest corner depends on no other
    time = 0.0
    for mass, friction in zip(masses, frictions):
        car = Car(mass, friction, wing)
        squared = np.array([car.cornering(bend) for bend in curvature])
        for k in range(apex, apex + n - 1):
            i, ahead = k % n, (k + 1) % n
            gained = 2.0 * lengths[i] * car.acceleration(squared[i], curvature[i])
            squared[ahead] = min(squared[ahead], squared[i] + gained)
        for k in range(apex + n - 1, apex, -1):
            i, ahead = k % n, (k + 1) % n
            shed = 2.0 * lengths[i] * car.braking(squared[ahead], curvature[ahead])
            squared[i] = min(squared[i], squared[ahead] + shed)
        speed = np.sqrt(squared)
        time += np.sum(2.0 * lengths / (speed + np.roll(speed, -1)))
    return time / len(masses)


def breit_wigner(s, mass, width, spin):
    momentum = np.sqrt((s - 4.0 * PION_MASS**2) / (mass**2 - 4.0 * PION_MASS**2))
    running = width * momentum ** (2 * spin + 1) * mass / np.sqrt(s)
    return 1.0 / (mass**2 - s - 1j * mass * running)


def decay_intensity(params, pairs):
    masses, widths, magnitudes, phases = params
    couplings = magnitudes * np.exp(1j * phases)
    angular = np.roll(pairs, 1, axis=0) - np.roll(pairs, 2, axis=0)
    vectors = angular * breit_wigner(pairs, masses[:3, None], widths[:3, None], 1)
    scalar = breit_wigner(pairs[0], masses[3], widths[3], 0)
    return np.abs(1.0 + couplings[:3] @ vectors + couplings[3] * scalar) ** 2


def dalitz_plot(params, observed, simulated, purity):
    """Particle physics: the unbinned likelihood of resonances in decays to three pions."""
    signal = decay_intensity(params, observed) / np.mean(decay_intensity(params, simulated))
    return -np.mean(np.log(purity * signal + 1.0 - purity))


def dose_plan(amplitudes, influence, tumour, organs, tolerances):
    """Radiotherapy: beams' fluence maps, scored on the dose from a float32 influence matrix."""
    fluence = amplitudes**2
    dose = influence @ fluence.ravel()
    cold, hot = np.maximum(60.0 - dose, 0.0), np.maximum(dose - 64.0, 0.0)
    coverage = np.sum(np.where(tumour, 10.0 * cold**2 + 4.0 * hot**2, 0.0)) / np.sum(tumour)
    spill = np.mean(np.where(tumour, 0.0, np.maximum(dose - 30.0, 0.0) ** 2))
    uniform = (np.sum(organs * dose**8, axis=1) / np.sum(organs, axis=1)) ** 0.125
    harm = np.sum(np.logaddexp(0.0, uniform - tolerances) ** 2)
    roughness = np.mean(np.diff(fluence, axis=1) ** 2) + np.mean(np.diff(fluence, axis=2) ** 2)
    return coverage + spill + 0.1 * harm + 0.5 * roughness


def marketing_mix(params, spend, controls, revenue):
    """Marketing: regions' revenue from advertising that lingers and saturates, with pooling."""
    weeks = revenue.shape[1]
    lags = np.arange(spend.shape[1] - weeks + 1)
    kernel = params["retention"] ** ((lags[:, None] - params["delay"]) ** 2)
    kernel = kernel / kernel.sum(axis=0)
    carried = sum(weight * spend[:, k : k + weeks] for k, weight in enumerate(kernel[::-1]))
    response = 1.0 / (1.0 + (params["half"] / carried) ** params["shape"])
    returns = np.exp(params["typical"] + params["spread"] * params["local"])
    media = np.einsum("rwc,rc->rw", response, returns)
    expected = params["base"][:, None] + controls @ params["effects"] + media
    misfit = 2.5 * np.log1p(((revenue - expected) / params["noise"]) ** 2 / 4.0)
    prior = 0.5 * np.sum(params["local"] ** 2) + 0.5 * np.sum(params["spread"] ** 2)
    return np.mean(misfit) + np.log(params["noise"]) + prior / revenue.size


def film_ratings(params, viewer, film, stars):
    """Recommender systems: a matrix factorisation with biases, fitted to the known ratings."""
    tastes, traits, generosity, quality = params
    affinity = np.sum(tastes[viewer] * traits[film], axis=1)
    predicted = np.mean(stars) + generosity[viewer] + quality[film] + affinity
    penalty = sum(np.sum(each**2) for each in params)
    return (np.sum((predicted - stars) ** 2) + 5.0 * penalty) / len(stars)


def hartree_fock(coefficients, overlap, core, repulsion):
    """Quantum chemistry: the electronic energy of paired orbitals, with density fitting."""
    metric = np.linalg.cholesky(coefficients.T @ overlap @ coefficients)
    orbitals = np.linalg.solve(metric, coefficients.T).T
    pairs = orbitals.T @ (repulsion @ orbitals)
    coulomb = np.sum(np.trace(pairs, axis1=1, axis2=2) ** 2)
    return 2.0 * np.sum(orbitals * (core @ orbitals)) + 2.0 * coulomb - np.sum(pairs**2)


rng = np.random.default_rng(7)


def valley(cells, years, steps):
    along, spacing = (np.arange(cells) + 0.5) / cells, 15_000.0 / cells
    bed = 3_400.0 - 1_600.0 * along + 30.0 * np.sin(14.0 * along)
    start = 170.0 * np.sqrt(np.maximum(1.0 - ((along - 0.35) / 0.45) ** 2, 0.0))
    snowlines = 2_900.0 + 1.5 * np.arange(years) + rng.normal(0.0, 60.0, years)
    surveyed = np.maximum(start * rng.normal(1.0, 0.02, cells) - 1.5 * years * along, 0.0)
    params = rng.normal(math.log(0.1), 0.1, cells - 1), 1.0, 0.007
    return params, bed, start, snowlines, surveyed, spacing, steps


def fleet(satellites, steps, dt):
    north, longitude = rng.uniform(-0.9, 0.9, 24), rng.uniform(0.0, 2.0 * np.pi, 24)
    equatorial, north = EARTH_RADIUS * np.sqrt(1.0 - north**2), EARTH_RADIUS * north
    times = dt * np.arange(1, steps + 1)[:, None]
    angle = longitude + EARTH_SPIN * times
    sites = np.stack([equatorial * np.cos(angle), equatorial * np.sin(angle), north + 0 * angle], 2)
    radius = EARTH_RADIUS + rng.uniform(380.0, 550.0, (satellites, 1, 1))
    rate, plane = np.sqrt(EARTH_GM / radius**3), np.linalg.qr(rng.normal(size=(satellites, 3, 2)))
    up, ahead = radius * plane.Q[:, None, :, 0], radius * plane.Q[:, None, :, 1]
    circles = up * np.cos(rate * times) + ahead * np.sin(rate * times)
    distances = np.linalg.norm(circles[:, :, None] - sites, axis=3)
    ranges = rng.normal(distances.min(axis=2), 0.01)
    tracker = np.where(ranges < 2_200.0, distances.argmin(axis=2), -1)
    params = np.hstack([up[:, 0], (rate * ahead)[:, 0]]), rng.uniform(0.01, 0.03, satellites)
    return params, np.column_stack([equatorial, longitude, north]), tracker, ranges, dt


def shop(products, days):
    week, level = np.array([0.8, 0.85, 0.9, 1.0, 1.2, 1.4, 0.85]), rng.lognormal(4.0, 0.5, products)
    drift = np.exp(np.cumsum(rng.normal(0.0, 0.01, (products, days)), axis=1))
    sales = rng.poisson(level[:, None] * drift * np.resize(week, days)).astype(float)
    sales[rng.random(sales.shape) < 0.03] = np.nan
    logits = rng.normal([-1.8, -2.5, -3.0, 2.0], 0.3, (products, 4))
    return {"logits": logits, "level": level, "week": week**0.8}, sales


def flashcards(cards, most):
    grades = rng.choice(4, (cards, most), p=[0.12, 0.13, 0.62, 0.13])
    gaps = np.ones((cards, most))
    for review in range(1, most):
        longer = np.ceil(gaps[:, review - 1] * rng.uniform(1.3, 2.6, cards))
        gaps[:, review] = np.where(grades[:, review - 1] == 0, 1.0, np.minimum(longer, 365.0))
    weights = {
        "impression": np.array([0.2, 0.4, 1.0, 2.5]),
        "difficulty": np.array([2.4, 5.1, 0.87, 0.03]),
        "success": np.array([4.5, 0.14, 0.95, 0.3, 2.4]),
        "lapse": np.array([2.1, 0.08, 0.33, 1.3]),
    }
    return weights, grades, gaps, rng.integers(most // 3, most + 1, cards)


def circuit(points, laps):
    angle = np.linspace(0.0, 2.0 * np.pi, points, endpoint=False)

    def wave(orders):
        return np.cos(np.outer(angle, orders) + rng.uniform(0.0, 2.0 * np.pi, len(orders)))

    radius = 550.0 + wave([2, 3, 5, 8]) @ [120.0, 90.0, 60.0, 30.0]
    centre = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    tangents = np.roll(centre, -1, axis=0) - np.roll(centre, 1, axis=0)
    normals = tangents[:, ::-1] * [-1.0, 1.0] / np.linalg.norm(tangents, axis=1, keepdims=True)
    setup = wave([4, 7, 11, 16]).sum(axis=1), 1.0
    return setup, centre, normals, np.linspace(900.0, 820.0, laps), np.linspace(1.6, 1.4, laps)


def decays(observed, simulated):
    params = np.array([0.775, 0.77, 0.78, 0.98]), np.array([0.15, 0.145, 0.155, 0.07])
    params += np.array([0.6, 1.0, 0.7, 0.3]), rng.uniform(-1.0, 1.0, 4)
    parent, count = 1.865, 2 * simulated
    total = parent**2 + 3.0 * PION_MASS**2
    pairs = total * rng.dirichlet(np.ones(3), count).T
    allowed = pairs.prod(axis=0) > (PION_MASS * (parent**2 - PION_MASS**2)) ** 2
    pairs = pairs[:, allowed]
    chance = decay_intensity(params, pairs)
    chosen = rng.choice(len(chance), observed, p=chance / chance.sum())
    guess = tuple(each * rng.uniform(0.97, 1.03, 4) for each in params)
    return guess, pairs[:, chosen].copy(), pairs[:, :simulated].copy(), 0.95


def patient(voxels, beams, side):
    places = rng.uniform(-1.0, 1.0, (voxels, 3)) * [8.0, 8.0, 4.0]
    x, y, z = places.T[:, :, None, None]
    angle = np.linspace(0.0, 2.0 * np.pi, beams, endpoint=False)[:, None]
    depth = 12.0 + x * np.cos(angle) + y * np.sin(angle)
    across, leaves = y * np.cos(angle) - x * np.sin(angle), np.linspace(-4.0, 4.0, side)
    rows, columns = (1.0 / (1.0 + (side * (each - leaves) / 5.0) ** 4) for each in (z, across))
    attenuated = np.exp(-0.05 * depth) * columns
    influence = (rows[..., None] * attenuated[:, :, None]).reshape(voxels, -1)
    tumour = np.linalg.norm(places, axis=1) < 3.5
    centres = np.array([[[5.5, 0.0, 0.0]], [[-3.0, 5.0, 1.0]], [[-2.0, -6.0, -1.0]]])
    organs = (np.linalg.norm(places - centres, axis=2) < 3.5) & ~tumour
    influence *= 15.0 / influence[tumour].sum(axis=1).mean()
    amplitudes = rng.uniform(1.7, 2.3, (beams, side, side))
    return amplitudes, influence.astype(np.float32), tumour, organs, np.array([45.0, 35.0, 26.0])


def campaigns(regions, weeks, channels, lags):
    spend = rng.lognormal(-0.3, 0.8, (regions, weeks + lags - 1, channels))
    controls, effects = rng.normal(0.0, 1.0, (regions, weeks, 5)), rng.normal(0.0, 0.2, 5)
    params = {
        "retention": rng.uniform(0.6, 0.95, channels),
        "delay": rng.uniform(0.0, 2.5, channels),
        "half": rng.uniform(0.7, 1.5, channels),
        "shape": rng.uniform(0.8, 2.5, channels),
        "typical": rng.normal(-1.0, 0.2, channels),
        "spread": rng.uniform(0.1, 0.3, channels),
        "local": rng.normal(0.0, 1.0, (regions, channels)),
        "base": rng.normal(5.0, 1.0, regions),
        "effects": effects,
        "noise": 0.4,
    }
    media = 0.4 * np.sum(spend / (1.0 + spend), axis=2)[:, -weeks:]
    revenue = rng.normal(params["base"][:, None] + controls @ effects + media, 0.3)
    return params, spend, controls, revenue


def audience(viewers, films, ratings, factors):
    popularity = np.outer(rng.lognormal(0.0, 0.8, viewers), rng.lognormal(0.0, 1.2, films)).ravel()
    rated = rng.choice(len(popularity), ratings, replace=False, p=popularity / popularity.sum())
    viewer, film = np.divmod(rated, films)
    biases = rng.normal(0.0, 0.4, viewers), rng.normal(0.0, 0.5, films)
    stars = np.clip(np.round(rng.normal(3.5 + biases[0][viewer] + biases[1][film], 0.8)), 1.0, 5.0)
    tastes, traits = (rng.normal(0.0, 0.2, (count, factors)) for count in (viewers, films))
    return (tastes, traits, *biases), viewer, film, stars


def hydrogen_chain(atoms):
    def coulomb(exponent, place, other_exponent, other_place):
        """The energy of two unit charges, each spread as a Gaussian."""
        distance = np.abs(place - other_place) + 1e-12
        return erf(distance / np.sqrt(1.0 / exponent + 1.0 / other_exponent)) / distance

    nuclei = np.cumsum(np.resize([2.4, 1.4], atoms) + rng.normal(0.0, 0.05, atoms))
    a, x = np.tile([0.17, 0.62, 3.4], atoms), np.repeat(nuclei, 3)
    b, y = np.tile(0.3 * 2.2 ** np.arange(5), atoms), np.repeat(nuclei, 5)
    joint, squared = a[:, None] + a, (x[:, None] - x) ** 2
    reduced, middle = np.outer(a, a) / joint, np.add.outer(a * x, a * x) / joint
    overlap = (4.0 * reduced / joint) ** 0.75 * np.exp(-reduced * squared)
    attraction = coulomb(joint, middle, np.inf, nuclei[:, None, None]).sum(axis=0)
    core = overlap * (reduced * (3.0 - 2.0 * reduced * squared) - attraction)
    fitted = overlap * coulomb(joint, middle, b[:, None, None], y[:, None, None])
    whitening = np.linalg.inv(np.linalg.cholesky(coulomb(b[:, None], y[:, None], b, y)))
    bonds = np.kron(np.eye(atoms // 2), np.tile([0.25, 0.3, 0.08], 2)[:, None])
    return rng.normal(bonds, 0.01), overlap, core, np.tensordot(whitening, fitted, 1)


def inputs():
    return {
        "glacier_flow": ("loop", [valley(24, 12, 12), valley(150, 50, 100)]),
        "orbit_determination": ("loop", [fleet(1, 90, 60.0), fleet(12, 1_440, 30.0)]),
        "sales_forecast": ("loop", [shop(8, 182), shop(400, 1_092)]),
        "spaced_repetition": ("loop", [flashcards(40, 12), flashcards(8_000, 18)]),
        "racing_line": ("loop", [circuit(200, 2), circuit(2_500, 50)]),
        "dalitz_plot": ("array", [decays(100, 300), decays(60_000, 240_000)]),
        "dose_plan": ("array", [patient(300, 3, 4), patient(8_000, 7, 10)]),
        "marketing_mix": ("array", [campaigns(3, 52, 3, 6), campaigns(100, 156, 10, 13)]),
        "film_ratings": ("array", [audience(40, 60, 500, 6), audience(1_000, 1_700, 100_000, 20)]),
        "hartree_fock": ("array", [hydrogen_chain(6), hydrogen_chain(40)]),
    }
