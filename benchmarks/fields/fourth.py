"""Ten more programs, in the format of workloads.py."""

import math

import numpy as np


def car_following(drivers, leader, spacings, dt):
    """Traffic engineering: the intelligent driver model, fitted to the gaps in a line of cars."""
    steps, cars = spacings.shape
    gap, speed = spacings[0].copy(), np.full(cars, leader[0])
    error = 0.0
    for t in range(1, steps):
        ahead = leader[t - 1]
        for car in range(cars):
            desired, headway, jam, throttle, brake = drivers[car]
            v = speed[car]
            closing = v - ahead
            wanted = jam + max(0.0, v * headway + v * closing / (2.0 * math.sqrt(throttle * brake)))
            acceleration = throttle * (1.0 - (v / desired) ** 4 - (wanted / gap[car]) ** 2)
            speed[car] = v + dt * acceleration
            if speed[car] < 0.0:
                speed[car] = 0.0
            gap[car] -= dt * closing
            error += math.log(gap[car] / spacings[t, car]) ** 2
            ahead = v
    return error / (steps * cars)


def league_ratings(params, fixtures, margins, teams):
    """Sports analytics: how well Elo ratings forecast wins, draws and losses over many seasons."""
    rating = np.zeros(teams)
    loss = 0.0
    for season in range(len(fixtures)):
        for (home, away), margin in zip(fixtures[season], margins[season]):
            edge = rating[home] - rating[away] + params["home"]
            win = 1.0 / (1.0 + math.exp(params["draw"] - edge))
            lose = 1.0 / (1.0 + math.exp(params["draw"] + edge))
            if margin > 0:
                score, chance = 1.0, win
            elif margin < 0:
                score, chance = 0.0, lose
            else:
                score, chance = 0.5, 1.0 - win - lose
            loss -= math.log(chance)
            weight = params["k"] * (1.0 + abs(margin)) ** params["blowout"]
            change = weight * (score - 0.5 * (1.0 + win - lose))
            rating[home] += change
            rating[away] -= change
        rating *= params["carry"]
    return loss / margins.size


def stock_assessment(params, mature_weight, catches, mortality):
    """Fisheries: fish stocks followed by age, fitted to catches by Baranov's equation."""
    log_effort, deviations, half_selected = params
    stocks, years, ages = catches.shape
    misfit = 0.0
    for stock in range(stocks):
        selectivity = 1.0 / (1.0 + np.exp(half_selected[stock] - np.arange(ages)))
        numbers = np.zeros((years + 1, ages))
        numbers[0] = np.exp(-mortality * np.arange(ages))
        unfished = np.sum(numbers[0] * mature_weight)
        for year in range(years):
            spawners = 0.0
            for age in range(ages):
                fishing = math.exp(log_effort[stock, year]) * selectivity[age]
                total = fishing + mortality
                survivors = numbers[year, age] * math.exp(-total)
                if catches[stock, year, age] > 0.0:
                    caught = fishing / total * (numbers[year, age] - survivors)
                    misfit += math.log(caught / catches[stock, year, age]) ** 2
                spawners += numbers[year, age] * mature_weight[age]
                numbers[year + 1, min(age + 1, ages - 1)] += survivors
            recruits = 3.0 * spawners / (0.25 * unfished + 2.75 * spawners)
            numbers[year + 1, 0] = recruits * math.exp(deviations[stock, year])
    return (misfit + 2.0 * np.sum(deviations**2)) / (stocks * years)


def slope_stability(soils, circles, floors, water_table, slices):
    """Geotechnics: a layered slope's safety over trial slip circles, by Bishop's method."""
    cohesion, friction, unit_weight = soils
    risk = 0.0
    for x0, y0, radius, left, right in circles:
        width = (right - left) / slices
        parts, driving = [], 0.0
        for i in range(slices):
            x = left + (i + 0.5) * width
            sine = (x - x0) / radius
            cosine = math.sqrt(1.0 - sine * sine)
            base, ground = y0 - radius * cosine, min(max(0.5 * x, 0.0), 10.0)
            layer, top, stress = 0, ground, 0.0
            while floors[layer] > base:
                if floors[layer] < top:
                    stress += unit_weight[layer] * (top - floors[layer])
                    top = floors[layer]
                layer += 1
            stress += unit_weight[layer] * (top - base)
            pore = 9.81 * max(min(water_table, ground) - base, 0.0)
            grip = math.tan(friction[layer])
            parts.append((width * (cohesion[layer] + (stress - pore) * grip), cosine, sine * grip))
            driving += width * stress * sine
        safety = 1.5
        for _ in range(8):
            resisting = 0.0
            for strength, cosine, lean in parts:
                resisting += strength / (cosine + lean / safety)
            safety = resisting / driving
        risk += math.exp(-5.0 * safety)
    return -math.log(risk) / 5.0


def beam_transport(strengths, kinds, lengths, bunch):
    """Accelerator physics: a bunch's size after a line of quadrupoles, sextupoles and bends."""
    size = 0.0
    for x, px, y, py, delta in bunch:
        for element, kind in enumerate(kinds):
            k = strengths[element] / (1.0 + delta)
            if kind == 0:  # quadrupole
                px -= k * x
                py += k * y
            elif kind == 1:  # sextupole
                px -= 0.5 * k * (x * x - y * y)
                py += k * x * y
            else:  # bend
                px += k * delta
            path = lengths[element] / math.sqrt(1.0 - px * px - py * py)
            x += path * px
            y += path * py
        size += x * x + y * y
    return 1e6 * size / len(bunch)


def crystal_refinement(atoms, electrons, operators, miller, resolution, observed):
    """Crystallography: atoms' sites and thermal motion, refined against diffraction amplitudes."""
    sites, b_factors = atoms
    rotations, shifts = operators
    copies = np.einsum("sij,aj->sai", rotations, sites) + shifts[:, None, :]
    phases = 2.0 * np.pi * np.einsum("hi,sai->hsa", miller, copies)
    scattering = electrons * np.exp(-np.outer(0.25 / resolution**2, b_factors + 8.0))
    amplitudes = np.abs(np.sum(scattering[:, None, :] * np.exp(1j * phases), axis=(1, 2)))
    scale = np.dot(observed, amplitudes) / np.dot(amplitudes, amplitudes)
    return np.sum((observed - scale * amplitudes) ** 2) / np.sum(observed**2)


def hubble_diagram(params, grid, redshift, light_curves, errors):
    """Cosmology: dark energy's history, from the distances of standardised supernovae."""
    matter, w = params["matter"], np.interp(grid, np.linspace(0.0, 2.0, 8), params["w"])

    def integral(values):
        areas = 0.5 * (values[1:] + values[:-1]) * np.diff(grid)
        return np.concatenate([np.zeros(1), np.cumsum(areas)])

    dark = np.exp(3.0 * integral((1.0 + w) / (1.0 + grid)))
    expansion = np.sqrt(matter * (1.0 + grid) ** 3 + (1.0 - matter) * dark)
    distance = 4283.0 * (1.0 + redshift) * np.interp(redshift, grid, integral(1.0 / expansion))
    peak, stretch, colour = light_curves
    alpha, beta = params["alpha"], params["beta"]
    residual = peak + alpha * stretch - beta * colour - 5.0 * np.log10(distance) - 25.0
    variance = errors[0] ** 2 + (alpha * errors[1]) ** 2 + (beta * errors[2]) ** 2
    variance = variance + params["scatter"] ** 2
    offset = np.average(residual, weights=1.0 / variance)
    return 0.5 * np.mean((residual - offset) ** 2 / variance + np.log(variance))


def bundle_adjustment(scene, camera_index, point_index, pixels):
    """Computer vision: the robust reprojection error of cameras and points, at float32 pixels."""
    cameras, points = scene[0][camera_index], scene[1][point_index]
    angle = np.linalg.norm(cameras[:, :3], axis=1)[:, np.newaxis]
    axis = cameras[:, :3] / angle
    along = np.sum(points * axis, axis=1)[:, np.newaxis]
    cos, sin = np.cos(angle), np.sin(angle)
    seen = cos * points + sin * np.cross(axis, points) + (1.0 - cos) * along * axis
    seen += cameras[:, 3:6]
    plane = -seen[:, :2] / seen[:, 2, np.newaxis]
    focal, k1, k2 = cameras[:, 6:].T
    r2 = np.sum(plane**2, axis=1)
    projected = plane * (focal * (1.0 + k1 * r2 + k2 * r2**2))[:, np.newaxis]
    squares = np.sum((projected - pixels) ** 2, axis=1)
    return np.mean(np.where(squares < 4.0, squares, 4.0 * np.sqrt(squares) - 4.0))


def downlink_rate(precoders, channels, noise):
    """Telecommunications: the fairness of users' data rates, with beams steered by phase alone."""
    phases, real, imaginary = precoders
    beams = np.exp(1j * phases) @ (real + 1j * imaginary)
    beams = beams / np.linalg.norm(beams, axis=(1, 2), keepdims=True)
    power = np.abs(np.einsum("cua,cav->cuv", channels.conj(), beams)) ** 2
    signal = np.diagonal(power, axis1=1, axis2=2)
    interference = power.sum(axis=2) - signal
    rates = np.log2(1.0 + signal / (interference + noise)).mean(axis=0)
    return np.sum(np.log(rates))


def mortality_surface(params, deaths, exposure, expectancy):
    """Demography: a Lee-Carter model with cohorts, fitted to deaths and life expectancies."""
    level, response, period, cohort = params
    _, ages, years = deaths.shape
    born = np.arange(years) - np.arange(ages)[:, None] + ages - 1
    shape = response / response.sum(axis=1, keepdims=True)
    trend = period - period.mean(axis=1, keepdims=True)
    log_rate = level[:, :, None] + shape[:, :, None] * trend[:, None, :] + cohort[:, born]
    rate = np.exp(log_rate)
    poisson = np.sum(exposure * rate - deaths * log_rate) / np.sum(deaths)
    dying = rate / (1.0 + 0.5 * rate)
    lifespan = 0.5 + np.cumprod(1.0 - dying, axis=1).sum(axis=1)
    walk = np.var(np.diff(trend, axis=1), axis=1).mean() + np.mean(np.diff(cohort) ** 2)
    return poisson + 0.01 * np.mean((lifespan - expectancy) ** 2) + 0.01 * walk


rng = np.random.default_rng(5)


def platoon(cars, steps):
    drivers = np.array([30.0, 1.5, 2.0, 1.4, 2.0]) * rng.uniform(0.9, 1.1, (cars, 5))
    leader = 15.0 + 4.0 * np.sin(0.02 * np.arange(steps))
    return drivers, leader, rng.normal(26.0, 1.5, (steps, cars)), 0.2


def league(teams, seasons, rounds):
    params = {"k": 0.1, "home": 0.3, "draw": 0.55, "blowout": 0.5, "carry": 0.8}
    order = rng.random((seasons, rounds, teams)).argsort(axis=2)
    fixtures, skill = order.reshape(seasons, -1, 2), rng.lognormal(0.0, 0.3, teams)
    goals = rng.poisson(skill[fixtures] * [1.5, 1.1])
    return params, fixtures, goals[:, :, 0] - goals[:, :, 1], teams


def landings(stocks, years, ages):
    age, shape = np.arange(ages), (stocks, years)
    params = rng.normal(-1.5, 0.3, shape), rng.normal(0.0, 0.4, shape), rng.uniform(2, 4, stocks)
    weight = (1.0 - np.exp(-0.3 * (age + 1.0))) ** 3 / (1.0 + np.exp(3.0 - age))
    catches = rng.lognormal(-2.0 - 0.3 * age, 0.5, (*shape, ages))
    return params, weight, catches * (rng.random(catches.shape) < 0.9), 0.2


def embankment(circles, slices, layers):
    soils = tuple(rng.uniform(*span, layers) for span in ((8, 20), (0.4, 0.6), (17, 21)))
    left, right = rng.uniform(-5.0, -1.0, circles), rng.uniform(22.0, 28.0, circles)
    rise = rng.uniform(0.5, 0.8, circles)
    x0, y0 = 0.5 * (left + right) - 10.0 * rise, 5.0 + rise * (right - left)
    trials = np.column_stack([x0, y0, np.hypot(x0 - left, y0), left, right])
    return soils, trials, np.append(np.linspace(7.0, -1.0, layers - 1), -50.0), 2.0, slices


def beamline(cells, particles):
    kinds = np.tile([0, 1, 2, 0, 1, 2], cells)
    strengths = np.tile([0.5, 2.0, 0.05, -0.5, -3.0, 0.05], cells) * rng.normal(1, 0.01, 6 * cells)
    bunch = rng.normal(0.0, [1e-3, 2e-4, 1e-3, 2e-4, 1e-3], (particles, 5))
    return strengths, kinds, np.tile([0.3, 1.0, 1.2], 2 * cells), bunch


def diffraction(atoms, order):
    miller = 1.0 + np.indices((order,) * 3).reshape(3, -1).T
    resolution = 2.0 * order / np.linalg.norm(miller * [1.0, 0.9, 0.8], axis=1)
    signs = np.array([[1, 1, 1], [-1, -1, 1], [-1, 1, -1], [1, -1, -1]])
    shifts = 0.5 * np.array([[0, 0, 0], [1, 0, 1], [0, 1, 1], [1, 1, 0]])
    model = rng.random((atoms, 3)), rng.uniform(3.0, 12.0, atoms)
    observed = rng.rayleigh(30.0, len(miller)) * np.exp(-4.0 / resolution**2)
    electrons, operators = rng.choice([6.0, 7.0, 8.0], atoms), (signs[:, None] * np.eye(3), shifts)
    return model, electrons, operators, miller, resolution, observed


def supernovae(count, nodes):
    params = {"matter": 0.3, "alpha": 0.14, "beta": 3.1, "scatter": 0.1}
    params["w"] = rng.normal(-1.0, 0.1, 8)
    z = rng.uniform(0.02, 1.8, count)
    stretch, colour = rng.normal(0.0, 1.0, count), rng.normal(0.0, 0.1, count)
    peak = 5.0 * np.log10(4283.0 * z * (1.0 + 0.55 * z)) + 5.7 - 0.13 * stretch + 3.0 * colour
    curves = np.stack([peak + rng.normal(0.0, 0.15, count), stretch, colour])
    errors = np.array([[0.05], [0.3], [0.03]]) * rng.uniform(0.5, 1.5, (3, count))
    return params, np.linspace(0.0, 1.9, nodes), z, curves, errors


def photographs(views, count, sightings):
    typical = [0.0, 0.0, 0.0, 0.0, 0.0, -8.0, 500.0, 0.0, 0.0]
    cameras = rng.normal(typical, [0.02] * 3 + [0.5] * 3 + [10.0, 0.01, 0.001], (views, 9))
    points = rng.uniform(-2.0, 2.0, (count, 3))
    camera, point = rng.integers(0, views, count * sightings), np.arange(count).repeat(sightings)
    seen = points[point] + np.cross(cameras[camera, :3], points[point]) + cameras[camera, 3:6]
    pixels = -cameras[camera, 6:7] * seen[:, :2] / seen[:, 2:] + rng.normal(0, 1.5, (len(seen), 2))
    return (cameras, points), camera, point, pixels.astype(np.float32)


def base_station(carriers, users, antennas):
    phases = rng.uniform(0.0, 2.0 * np.pi, (antennas, users))
    real, imaginary = rng.standard_normal((2, carriers, users, antennas))
    return (phases, *rng.standard_normal((2, carriers, users, users))), real + 1j * imaginary, 0.1


def life_tables(countries, ages, years):
    level = np.linspace(-8.0, -1.5, ages) + rng.normal(0.0, 0.1, (countries, ages))
    period = 0.4 * ages * np.linspace(1.0, -1.0, years) + rng.normal(0, 1.0, (countries, years))
    cohort = rng.normal(0.0, 0.05, (countries, ages + years - 1))
    exposure = rng.uniform(1e4, 1e5, (countries, ages, years))
    deaths = 1.0 * rng.poisson(exposure * np.exp(level[:, :, None]))
    params = level, rng.uniform(0.5, 1.5, (countries, ages)), period, cohort
    return params, deaths, exposure, rng.normal(0.7 * ages, 2.0, (countries, years))


def inputs():
    return {
        "car_following": ("loop", [platoon(4, 60), platoon(50, 4_500)]),
        "league_ratings": ("loop", [league(6, 3, 10), league(20, 100, 38)]),
        "stock_assessment": ("loop", [landings(2, 15, 8), landings(300, 60, 20)]),
        "slope_stability": ("loop", [embankment(10, 12, 3), embankment(4_000, 40, 5)]),
        "beam_transport": ("loop", [beamline(3, 30), beamline(30, 3_000)]),
        "crystal_refinement": ("array", [diffraction(6, 3), diffraction(40, 12)]),
        "hubble_diagram": ("array", [supernovae(200, 50), supernovae(200_000, 1_000)]),
        "bundle_adjustment": ("array", [photographs(4, 30, 3), photographs(50, 20_000, 5)]),
        "downlink_rate": ("array", [base_station(8, 4, 16), base_station(600, 8, 64)]),
        "mortality_surface": ("array", [life_tables(2, 18, 12), life_tables(120, 100, 70)]),
    }
