"""Programs from ten fields, in the format of workloads.py."""

import math

import numpy as np


def sequence_alignment(scores, first, second, gap):
    """Bioinformatics: the log partition function of all global alignments of two proteins."""
    n, m = len(first), len(second)
    table = np.zeros((n + 1, m + 1))
    for i in range(1, n + 1):
        table[i, 0] = -gap * i
    for j in range(1, m + 1):
        table[0, j] = -gap * j
    for i in range(1, n + 1):
        for j in range(1, m + 1):
            match = table[i - 1, j - 1] + scores[first[i - 1], second[j - 1]]
            delete = table[i - 1, j] - gap
            insert = table[i, j - 1] - gap
            best = max(match, delete, insert)
            total = math.exp(match - best) + math.exp(delete - best) + math.exp(insert - best)
            table[i, j] = best + math.log(total)
    return table[n, m]


def drug_levels(params, weights, times, doses, measured):
    """Pharmacology: a population model of an oral drug. Each record is a dose or a sample."""
    typical, effects = params
    total = 0.0
    for patient in range(len(weights)):
        size = weights[patient] / 70.0
        absorption = typical[0] * math.exp(effects[patient, 0])
        clearance = typical[1] * size**0.75 * math.exp(effects[patient, 1])
        volume = typical[2] * size * math.exp(effects[patient, 2])
        elimination = clearance / volume
        gut = blood = now = 0.0
        for record in range(times.shape[1]):
            dt = times[patient, record] - now
            now = times[patient, record]
            unabsorbed, remaining = math.exp(-absorption * dt), math.exp(-elimination * dt)
            transfer = absorption / (absorption - elimination) * (remaining - unabsorbed)
            blood = blood * remaining + gut * transfer
            gut *= unabsorbed
            if doses[patient, record] > 0.0:
                gut += doses[patient, record]
            else:
                level = blood / volume
                variance = typical[3] ** 2 + (typical[4] * level) ** 2
                total += math.log(variance) + (measured[patient, record] - level) ** 2 / variance
        for k in range(3):
            total += effects[patient, k] ** 2 / 0.09
    return total


def lens_spot(params, indices, pupil, field_angle, aperture):
    """Optical design: the RMS radius of the spot that rays make behind spherical surfaces."""
    curvatures, spacings = params
    hits = np.zeros((len(pupil), 2))
    count = 0
    for ray in range(len(pupil)):
        x, y, z = pupil[ray, 0], pupil[ray, 1], 0.0
        dx, dy, dz = 0.0, math.sin(field_angle), math.cos(field_angle)
        blocked = False
        for surface in range(len(curvatures)):
            c = curvatures[surface]
            f = c * (x * x + y * y + z * z) - 2.0 * z
            g = dz - c * (dx * x + dy * y + dz * z)
            cos_in = math.sqrt(g * g - c * f)
            distance = f / (g + cos_in)
            x += distance * dx
            y += distance * dy
            z += distance * dz
            if x * x + y * y > aperture**2:
                blocked = True
                break
            mu = indices[surface] / indices[surface + 1]
            bend = math.sqrt(1.0 - mu * mu * (1.0 - cos_in * cos_in)) - mu * cos_in
            dx = mu * dx - bend * c * x
            dy = mu * dy - bend * c * y
            dz = mu * dz + bend * (1.0 - c * z)
            z -= spacings[surface]
        if not blocked:
            hits[count, 0] = x - z * dx / dz
            hits[count, 1] = y - z * dy / dz
            count += 1
    spot = hits[:count] - hits[:count].mean(axis=0)
    return math.sqrt(np.sum(spot**2) / count)


def particle_in_cell(velocities, positions, cells, steps):
    """Plasma physics: the field energy of electrons in a periodic box, in units of one cell."""
    x, v, dt = positions.copy(), velocities.copy(), 0.1
    density, field = np.zeros(cells), np.zeros(cells)
    charge = cells / len(x)
    energy = 0.0
    for _ in range(steps):
        density[:] = 1.0
        for p in range(len(x)):
            left = int(x[p])
            share = x[p] - left
            density[left] -= charge * (1.0 - share)
            density[(left + 1) % cells] -= charge * share
        field[0] = 0.0
        for i in range(1, cells):
            field[i] = field[i - 1] + 0.5 * (density[i - 1] + density[i])
        field -= field.mean()
        for p in range(len(x)):
            left = int(x[p])
            share = x[p] - left
            v[p] -= dt * ((1.0 - share) * field[left] + share * field[(left + 1) % cells])
            x[p] += dt * v[p]
            if x[p] < 0.0:
                x[p] += cells
            elif x[p] >= cells:
                x[p] -= cells
        energy += 0.5 * np.sum(field**2)
    return energy / steps


def two_stream(cloud, gas, ground, observed):
    """Atmospheric science: the misfit of downward fluxes, by adding layers of cloud and gas."""
    columns, layers = cloud.shape
    reflected, transmitted, albedo = np.empty(layers), np.empty(layers), np.empty(layers + 1)
    misfit = 0.0
    for column in range(columns):
        for k in range(layers):
            depth = gas[k] + cloud[column, k]
            if cloud[column, k] > 0.0:
                scattering = 0.999 * cloud[column, k] / depth
                gamma1 = 2.0 - 1.85 * scattering
                gamma2 = 0.15 * scattering
                rate = math.sqrt(gamma1**2 - gamma2**2)
                decay = math.exp(-rate * depth)
                scale = 1.0 / (rate + gamma1 + (rate - gamma1) * decay**2)
                reflected[k] = gamma2 * (1.0 - decay**2) * scale
                transmitted[k] = 2.0 * rate * decay * scale
            else:
                reflected[k] = 0.0
                transmitted[k] = math.exp(-2.0 * depth)
        albedo[layers] = ground[column]
        for k in range(layers - 1, -1, -1):
            bounces = 1.0 / (1.0 - reflected[k] * albedo[k + 1])
            albedo[k] = reflected[k] + transmitted[k] ** 2 * albedo[k + 1] * bounces
        flux = 1.0
        for k in range(layers):
            flux *= transmitted[k] / (1.0 - reflected[k] * albedo[k + 1])
            misfit += (flux - observed[column, k]) ** 2
    return misfit


def cox_survival(beta, covariates, times, died):
    """Epidemiology: Cox's partial likelihood with a ridge penalty."""
    order = np.argsort(-times)
    risk = (covariates @ beta)[order]
    risk = risk - risk.max()
    at_risk = np.cumsum(np.exp(risk))
    return -np.sum(died[order] * (risk - np.log(at_risk))) / died.sum() + 0.01 * beta @ beta


def wavefront(coefficients, modes, pupil, defocus, images):
    """Astronomy: a telescope's aberrations, from images of a star at several focus positions."""
    phase = np.tensordot(coefficients, modes, axes=1)
    field = pupil * np.exp(1j * (phase + defocus))
    spread = np.abs(np.fft.fftshift(np.fft.fft2(field), axes=(1, 2))) ** 2
    model = 1e5 * spread / spread.sum(axis=(1, 2), keepdims=True) + 10.0
    return np.sum(model - images * np.log(model))


def neo_hookean(displacements, elements, shape_gradients, volumes, loads):
    """Solid mechanics: the potential energy of a rubber block meshed with tetrahedra."""
    shear, lame = 1.0, 10.0
    deformation = np.eye(3) + np.einsum("eai,eaj->eij", displacements[elements], shape_gradients)
    stretch = np.sum(deformation**2, axis=(1, 2))
    log_volume = np.log(np.linalg.det(deformation))
    density = 0.5 * shear * (stretch - 3.0) - shear * log_volume + 0.5 * lame * log_volume**2
    return np.dot(volumes, density) - np.sum(loads * displacements)


def band_structure(params, neighbours, wavevectors, reference):
    """Condensed matter: a tight-binding model fitted to the bands near the Fermi level."""
    onsite, hopping = params
    phases = np.exp(2j * np.pi * wavevectors @ neighbours.T)
    bonds = np.einsum("kr,rab->kab", phases, hopping)
    hamiltonian = np.diag(onsite) + bonds + bonds.conj().transpose(0, 2, 1)
    bands = np.linalg.eigvalsh(hamiltonian)
    return np.mean(np.exp(-0.1 * reference**2) * (bands - reference) ** 2)


def mixed_logit(params, attributes, available, chosen, draws):
    """Economics: the simulated likelihood of repeated choices by people whose tastes differ."""
    means, log_spreads = params
    tastes = means + np.exp(log_spreads) * draws
    utility = np.einsum("ptjk,prk->ptjr", attributes, tastes)
    odds = np.exp(utility - utility.max(axis=2, keepdims=True)) * available[..., None]
    shares = odds / odds.sum(axis=2, keepdims=True)
    of_choice = np.take_along_axis(shares, chosen[:, :, None, None], axis=2)[:, :, 0]
    return -np.sum(np.log(of_choice.prod(axis=1).mean(axis=1)))


rng = np.random.default_rng(2)


def normal(*shape):
    return rng.standard_normal(shape)


def proteins(n, m):
    return normal(20, 20) + 4.0 * np.eye(20), rng.integers(0, 20, n), rng.integers(0, 20, m), 2.0


def trial(patients, records):
    params = np.array([1.2, 4.0, 40.0, 0.1, 0.2]), 0.2 * normal(patients, 3)
    times = np.cumsum(rng.uniform(0.5, 6.0, (patients, records)), axis=1)
    doses = 100.0 * (rng.random(times.shape) < 0.3)
    doses[:, 0] = 100.0
    return params, rng.uniform(50, 100, patients), times, doses, 4.0 * rng.random(times.shape)


def triplet(rays):
    curvatures = 1.0 / np.array([22.0, -436.0, -22.2, 20.3, 79.7, -18.4])
    spacings = np.array([3.26, 6.01, 1.0, 4.75, 2.95, 42.2])
    indices = np.array([1.0, 1.62, 1.0, 1.62, 1.0, 1.62, 1.0])
    radius, angle = 6.0 * np.sqrt(rng.random(rays)), 2.0 * np.pi * rng.random(rays)
    pupil = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return (curvatures, spacings), indices, pupil, 0.1, 6.5


def beams(particles, cells, steps):
    velocities = rng.choice([-2.0, 2.0], particles) + 0.3 * normal(particles)
    return velocities, cells * rng.random(particles), cells, steps


def sky(columns, layers):
    cloud = rng.exponential(0.5, (columns, layers)) * (rng.random((columns, layers)) < 0.3)
    gas = np.linspace(0.001, 0.01, layers)
    return cloud, gas, rng.uniform(0.05, 0.6, columns), rng.random(cloud.shape)


def cohort(people, factors):
    died = 1.0 * (rng.random(people) < 0.4)
    return 0.1 * normal(factors), normal(people, factors), rng.exponential(5.0, people), died


def telescope(pixels, degree):
    y, x = np.meshgrid(*[np.linspace(-2.0, 2.0, pixels)] * 2, indexing="ij")
    pupil = 1.0 * (np.abs(np.hypot(x, y) - 0.6) < 0.4)
    modes = np.array([pupil * x**i * y ** (n - i) for n in range(1, degree) for i in range(n + 1)])
    defocus = np.array([-3.0, 0.0, 3.0])[:, None, None] * (x * x + y * y)
    return 0.3 * normal(len(modes)), modes, pupil, defocus, 1.0 * rng.poisson(12.0, defocus.shape)


def block(side):
    nodes = np.indices((side,) * 3).reshape(3, -1).T
    corners = np.flatnonzero(np.all(nodes < side - 1, axis=1))
    strides = side * side, side, 1
    paths = [np.cumsum([0, a, b, sum(strides) - a - b]) for a in strides for b in strides if a != b]
    elements = (corners[:, None, None] + np.array(paths)).reshape(-1, 4)
    frames = np.concatenate([np.ones((len(elements), 4, 1)), nodes[elements]], axis=2)
    gradients = np.ascontiguousarray(np.linalg.inv(frames)[:, 1:].transpose(0, 2, 1))
    volumes = np.abs(np.linalg.det(frames)) / 6.0
    return 0.03 * normal(len(nodes), 3), elements, gradients, volumes, 0.01 * normal(len(nodes), 3)


def crystal(orbitals, points):
    neighbours = np.indices((3, 3, 3)).reshape(3, -1).T[14:] - 1.0
    params = normal(orbitals), 0.2 * normal(len(neighbours), orbitals, orbitals)
    return params, neighbours, rng.random((points, 3)), np.sort(3.0 * normal(points, orbitals))


def survey(people, tasks, draws):
    chosen, available = rng.integers(0, 4, (people, tasks)), rng.random((people, tasks, 4)) < 0.8
    available = 1.0 * (available | (chosen[..., None] == np.arange(4)))
    params = 0.5 * normal(5), 0.2 * normal(5) - 1.0
    return params, normal(people, tasks, 4, 5), available, chosen, normal(people, draws, 5)


def inputs():
    return {
        "sequence_alignment": ("loop", [proteins(20, 25), proteins(500, 600)]),
        "drug_levels": ("loop", [trial(12, 11), trial(5_000, 40)]),
        "lens_spot": ("loop", [triplet(50), triplet(50_000)]),
        "particle_in_cell": ("loop", [beams(100, 16, 10), beams(20_000, 128, 50)]),
        "two_stream": ("loop", [sky(4, 30), sky(4_000, 60)]),
        "cox_survival": ("array", [cohort(200, 5), cohort(100_000, 20)]),
        "wavefront": ("array", [telescope(16, 3), telescope(256, 6)]),
        "neo_hookean": ("array", [block(3), block(24)]),
        "band_structure": ("array", [crystal(4, 20), crystal(10, 1_000)]),
        "mixed_logit": ("array", [survey(10, 4, 10), survey(500, 8, 100)]),
    }
