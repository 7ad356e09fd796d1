"""Programs from ten more fields, in the format of workloads.py."""

import math

import numpy as np


def river_flow(params, rain, temperature, evaporation, gauged):
    """Hydrology: buckets of snow, soil and groundwater, calibrated to each catchment's gauge."""
    catchments, days = rain.shape
    error = 0.0
    for c in range(catchments):
        melt_rate, capacity, shape, quick, slow, seepage = params[c]
        snow, soil, upper, lower = 0.0, 50.0, 5.0, 20.0
        for day in range(days):
            if temperature[c, day] < 0.0:
                snow += rain[c, day]
                water = 0.0
            else:
                melt = min(snow, melt_rate * temperature[c, day])
                snow -= melt
                water = rain[c, day] + melt
            recharge = water * (soil / capacity) ** shape
            soil += water - recharge
            soil -= evaporation[day] * min(soil / (0.7 * capacity), 1.0)
            percolation = min(seepage, upper + recharge)
            upper += recharge - percolation
            lower += percolation
            flow = quick * upper + slow * lower
            upper *= 1.0 - quick
            lower *= 1.0 - slow
            error += (flow - gauged[c, day]) ** 2
    return error / (catchments * days)


def bandit_learning(params, choices, rewards, arms):
    """Psychology: the likelihood of people's choices, if they learn values from rewards."""
    log_likelihood = 0.0
    for person in range(len(choices)):
        values = np.full(arms, 0.5)
        previous = -1
        for choice, reward in zip(choices[person], rewards[person]):
            preferences = params["sharpness"][person] * values
            if previous >= 0:
                preferences[previous] += params["habit"][person]
            log_likelihood += preferences[choice] - np.log(np.sum(np.exp(preferences)))
            surprise = reward - values[choice]
            rate = params["gain"][person] if surprise > 0.0 else params["loss"][person]
            values[choice] += rate * surprise
            previous = choice
    return -log_likelihood


def seismic_misfit(speed, wavelet, recorded):
    """Seismology: waveform inversion of one shot, with receivers just under the surface."""
    nz, nx = speed.shape
    dt, dx = 0.001, 10.0
    before, now, after = np.zeros((nz, nx)), np.zeros((nz, nx)), np.zeros((nz, nx))
    misfit = 0.0
    for step in range(len(wavelet)):
        for i in range(1, nz - 1):
            for j in range(1, nx - 1):
                around = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1]
                courant = (speed[i, j] * dt / dx) ** 2
                after[i, j] = 2.0 * now[i, j] - before[i, j] + courant * (around - 4.0 * now[i, j])
        after[2, nx // 2] += wavelet[step]
        before, now, after = now, after, before
        for j in range(nx):
            misfit += 0.5 * (now[1, j] - recorded[step, j]) ** 2
    return misfit


def arm_calibration(links, angles, measured):
    """Robotics: an arm's Denavit-Hartenberg parameters, from where its tool was seen."""
    error = 0.0
    for joints, seen in zip(angles, measured):
        pose = np.eye(4)
        for angle, (length, twist, offset, zero) in zip(joints, links):
            c, s = math.cos(angle + zero), math.sin(angle + zero)
            ct, st = math.cos(twist), math.sin(twist)
            link = np.array(
                [
                    [c, -s * ct, s * st, length * c],
                    [s, c * ct, -c * st, length * s],
                    [0.0, st, ct, offset],
                    [0.0, 0.0, 0.0, 1.0],
                ]
            )
            pose = pose @ link
        error += np.sum((pose[:3, 3] - seen) ** 2)
    return error / len(angles)


def volume_rendering(voxels, origins, directions, photograph):
    """Graphics: rays march through coloured fog until they leave it or are absorbed."""
    density, colour = voxels
    side, loss = len(density), 0.0
    for ray in range(len(origins)):
        pixel, transmittance = np.zeros(3), 1.0
        step = 0
        while transmittance > 0.01:
            x, y, z = origins[ray] + step * directions[ray]
            if min(x, y, z) < 0.0 or max(x, y, z) >= side:
                break
            i, j, k = int(x), int(y), int(z)
            opacity = 1.0 - math.exp(-density[i, j, k])
            pixel += transmittance * opacity * colour[i, j, k]
            transmittance *= 1.0 - opacity
            step += 1
        loss += np.sum((pixel + transmittance - photograph[ray]) ** 2)
    return loss / len(origins)


def kriging(log_params, sites, grades):
    """Geostatistics: the likelihood of ore grades under an anisotropic Matern covariance."""
    sill, nugget, ranges = np.exp(log_params[0]), np.exp(log_params[1]), np.exp(log_params[2:])
    scaled = sites / ranges
    squares = np.sum((scaled[:, None, :] - scaled[None, :, :]) ** 2, axis=-1)
    distance = np.sqrt(3.0 * squares + 1e-12)
    covariance = sill * (1.0 + distance) * np.exp(-distance) + nugget * np.eye(len(sites))
    factor = np.linalg.cholesky(covariance)
    whitened = np.linalg.solve(factor, grades - grades.mean())
    return 0.5 * whitened @ whitened + np.sum(np.log(np.diag(factor)))


def grid_state(state, ends, impedance, charging, flows, voltmeters):
    """Power systems: a robust estimate of bus voltages from the power at both ends of each line."""
    magnitude, angle = state
    voltage = magnitude * np.exp(1j * angle)
    sending, receiving = voltage[ends[0]], voltage[ends[1]]
    current = (sending - receiving) / impedance
    sent = sending * np.conj(current + 0.5j * charging * sending)
    received = receiving * np.conj(0.5j * charging * receiving - current)
    residuals = (np.stack([sent.real, sent.imag, received.real, received.imag]) - flows) / 0.5
    huber = np.where(np.abs(residuals) < 1.5, 0.5 * residuals**2, 1.5 * np.abs(residuals) - 1.125)
    return np.sum(huber) + 0.5 * np.sum(((magnitude - voltmeters) / 0.01) ** 2)


def bubble_pressure(params, fractions, temperature, antoine, measured):
    """Chemical engineering: the NRTL model of liquid mixtures, fitted to boiling pressures."""
    a, b = params
    tau = (a + b / temperature[:, None, None]) * (1.0 - np.eye(len(a)))
    g = np.exp(-0.3 * tau)
    weight = np.einsum("nk,nkj->nj", fractions, g)
    mean = np.einsum("nk,nkj->nj", fractions, tau * g) / weight
    log_activity = mean + np.einsum("nj,nij->ni", fractions / weight, g * (tau - mean[:, None, :]))
    saturation = 10.0 ** (antoine[0] - antoine[1] / (temperature[:, None] + antoine[2]))
    pressure = np.sum(fractions * np.exp(log_activity) * saturation, axis=1)
    return np.mean((pressure / measured - 1.0) ** 2)


def wing_drag(design, edges, lift_wanted):
    """Aerodynamics: a swept wing's induced drag at a given lift, by horseshoe vortices."""
    chord, twist = design
    y, widths = 0.5 * (edges[1:] + edges[:-1]), np.diff(edges)
    dx = (0.3 * np.abs(y) + 0.5 * chord)[:, None] - 0.3 * np.abs(edges)
    dy = y[:, None] - edges
    r = np.hypot(dx, dy)
    trailing = (1.0 + dx / r) / dy
    along = np.diff(0.3 * np.abs(edges)) * np.diff(dx / r) + widths * np.diff(dy / r)
    bound = along / (dx[:, 1:] * dy[:, :-1] - dx[:, :-1] * dy[:, 1:])
    influence = (bound + np.diff(trailing)) / (4.0 * np.pi)
    circulation = np.linalg.solve(influence, -np.sin(twist))
    downwash = -np.diff(1.0 / dy) @ circulation / (4.0 * np.pi)
    lift, drag = np.sum(circulation * widths), np.sum(circulation * downwash * widths)
    return drag + 10.0 * (lift - lift_wanted) ** 2


def registration(flow, moving, fixed):
    """Medical imaging: a smooth warp of one scan onto another, by their correlation."""
    height, width = fixed.shape
    rows = np.clip(np.arange(height)[:, None] + flow[0], 0.0, height - 1.001)
    columns = np.clip(np.arange(width) + flow[1], 0.0, width - 1.001)
    i, j = np.floor(rows).astype(int), np.floor(columns).astype(int)
    u, v = rows - i, columns - j
    top = (1.0 - v) * moving[i, j] + v * moving[i, j + 1]
    bottom = (1.0 - v) * moving[i + 1, j] + v * moving[i + 1, j + 1]
    warped = (1.0 - u) * top + u * bottom
    covariance = np.mean((warped - warped.mean()) * (fixed - fixed.mean()))
    roughness = np.mean(np.diff(flow, axis=1) ** 2) + np.mean(np.diff(flow, axis=2) ** 2)
    return 0.1 * roughness - covariance / (warped.std() * fixed.std())


rng = np.random.default_rng(3)


def normal(*shape):
    return rng.standard_normal(shape)


def basins(catchments, days):
    params = np.array([3.0, 250.0, 2.0, 0.2, 0.03, 1.5]) * rng.uniform(0.8, 1.2, (catchments, 6))
    season = np.sin(2.0 * np.pi * np.arange(days) / 365.0)
    rain = rng.exponential(6.0, (catchments, days)) * (rng.random((catchments, days)) < 0.4)
    temperature = 5.0 + 10.0 * season + 4.0 * normal(catchments, days)
    return params, rain, temperature, 1.5 + season, rng.exponential(1.5, rain.shape)


def experiment(people, trials):
    params = {name: rng.uniform(0.1, 0.6, people) for name in ("gain", "habit", "loss")}
    params["sharpness"] = rng.uniform(1.0, 6.0, people)
    choices = rng.integers(0, 4, (people, trials))
    return params, choices, 1.0 * (rng.random(choices.shape) < 0.2 * (1 + choices)), 4


def shot(nz, nx, steps):
    speed = np.linspace(1500.0, 4000.0, nz)[:, None] + 50.0 * normal(nz, nx)
    phase = (6.0 * (np.arange(steps) / steps * 3.0 - 0.5)) ** 2
    return speed, (1.0 - 2.0 * phase) * np.exp(-phase), 0.1 * normal(steps, nx)


def poses(count):
    lengths, offsets = [0.0, -0.43, -0.39, 0.0, 0.0, 0.0], [0.09, 0.0, 0.0, 0.11, 0.09, 0.08]
    twists = 0.5 * np.pi * np.array([1, 0, 0, 1, -1, 0])
    links = np.column_stack([lengths, twists, offsets, np.zeros(6)]) + 0.01 * normal(6, 4)
    return links, rng.uniform(-np.pi, np.pi, (count, 6)), 0.4 * normal(count, 3)


def fog(side, rays):
    voxels = rng.exponential(4.0 / side, (side,) * 3), rng.random((side, side, side, 3))
    origins = np.column_stack([side * rng.random((rays, 2)), np.full(rays, 0.5)])
    directions = np.column_stack([0.3 * (origins[:, :2] / side - 0.5), np.ones(rays)])
    return voxels, origins, directions, rng.random((rays, 3))


def boreholes(count):
    sites = rng.random((count, 3)) * [1000.0, 1000.0, 100.0]
    return np.log([1.0, 0.1, 200.0, 150.0, 20.0]), sites, 2.0 + normal(count)


def transmission(buses):
    lines = buses * 3 // 2
    first = np.arange(lines) % buses
    ends = np.stack([first, (first + rng.integers(1, 12, lines)) % buses])
    impedance = rng.uniform(0.01, 0.03, lines) + 1j * rng.uniform(0.05, 0.2, lines)
    state = 1.0 + 0.02 * normal(buses), 0.05 * normal(buses)
    meters = 0.5 * normal(4, lines), 1.0 + 0.02 * normal(buses)
    return state, ends, impedance, 0.05 * rng.random(lines), *meters


def mixtures(points, species):
    params = 0.3 * normal(species, species), 100.0 * normal(species, species)
    antoine = np.array([[4.5], [1400.0], [-45.0]]) * rng.uniform(0.95, 1.05, (3, species))
    fractions, temperature = rng.dirichlet(np.ones(species), points), rng.uniform(320, 380, points)
    return params, fractions, temperature, antoine, rng.uniform(0.5, 2.0, points)


def wing(panels):
    edges = -5.0 * np.cos(np.linspace(0.0, np.pi, panels + 1))
    outboard = np.abs(edges[1:] + edges[:-1]) / 10.0
    return (1.5 - 0.9 * outboard, 0.1 - 0.04 * outboard), edges, 2.0


def scans(side):
    y, x = np.meshgrid(*[np.linspace(0.0, 6.0, side)] * 2, indexing="ij")
    flow = 2.0 * np.stack([np.sin(x + y), np.cos(x - y)]) + 0.1 * normal(2, side, side)
    moving, fixed = (np.sin(3.0 * x + shift) * np.cos(2.0 * y) for shift in (0.0, 0.4))
    return flow, moving + 0.1 * normal(side, side), fixed + 0.1 * normal(side, side)


def inputs():
    return {
        "river_flow": ("loop", [basins(1, 365), basins(100, 3_650)]),
        "bandit_learning": ("loop", [experiment(3, 50), experiment(500, 300)]),
        "seismic_misfit": ("loop", [shot(10, 12, 20), shot(80, 120, 300)]),
        "arm_calibration": ("loop", [poses(20), poses(20_000)]),
        "volume_rendering": ("loop", [fog(8, 30), fog(48, 5_000)]),
        "kriging": ("array", [boreholes(30), boreholes(400)]),
        "grid_state": ("array", [transmission(30), transmission(300_000)]),
        "bubble_pressure": ("array", [mixtures(40, 3), mixtures(20_000, 6)]),
        "wing_drag": ("array", [wing(20), wing(500)]),
        "registration": ("array", [scans(16), scans(1_024)]),
    }
