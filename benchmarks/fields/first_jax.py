"""The programs of first.py, rewritten for JAX. Integer arguments are static.

JAX also runs each array program as written, and the faster form counts.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax


def sequence_alignment(scores, first, second, gap):
    """Scans the anti-diagonals, whose cells do not depend on each other."""
    n, m, outside = len(first), len(second), -1e30
    # Products with one-hot rows, and a reshape to skew the table, leave no scatter to the gradient.
    letters = jnp.eye(len(scores))
    pairs = jnp.pad(letters[first] @ scores @ letters[second].T, ((1, 0), (1, n + 1)))
    skewed = pairs.ravel()[: (n + 1) * (n + m + 1)].reshape(n + 1, n + m + 1).T

    def shifted(diagonal):
        return jnp.pad(diagonal[:-1], (1, 0), constant_values=outside)

    def step(diagonals, pair):
        older, last = diagonals
        match, delete, insert = shifted(older) + pair, shifted(last) - gap, last - gap
        best = lax.stop_gradient(jnp.maximum(match, jnp.maximum(delete, insert)))
        total = jnp.exp(match - best) + jnp.exp(delete - best) + jnp.exp(insert - best)
        return (last, best + jnp.log(total)), None

    empty = jnp.full(n + 1, outside)
    return lax.scan(step, (empty, empty.at[0].set(0.0)), skewed[1:])[0][1][n]


def drug_levels(params, weights, times, doses, measured):
    typical, effects = params
    size, factors = weights / 70.0, jnp.exp(effects.T)
    absorption, volume = typical[0] * factors[0], typical[2] * size * factors[2]
    elimination = typical[1] * size**0.75 * factors[1] / volume
    dt = jnp.diff(times, prepend=0.0).T
    unabsorbed, remaining = jnp.exp(-absorption * dt), jnp.exp(-elimination * dt)
    transfer = absorption / (absorption - elimination) * (remaining - unabsorbed)

    def step(state, record):
        (gut, blood), (unabsorbed, remaining, transfer, dose) = state, record
        blood = blood * remaining + gut * transfer
        return (gut * unabsorbed + dose, blood), blood

    empty = jnp.zeros(len(weights))
    level = lax.scan(step, (empty, empty), (unabsorbed, remaining, transfer, doses.T))[1] / volume
    variance = typical[3] ** 2 + (typical[4] * level) ** 2
    terms = jnp.log(variance) + (measured.T - level) ** 2 / variance
    return jnp.sum(jnp.where(doses.T > 0.0, 0.0, terms)) + jnp.sum(effects**2) / 0.09


def lens_spot(params, indices, pupil, field_angle, aperture):
    def refract(rays, surface):
        (x, y, z, dx, dy, dz, passes), (c, spacing, mu) = rays, surface
        f = c * (x * x + y * y + z * z) - 2.0 * z
        g = dz - c * (dx * x + dy * y + dz * z)
        cos_in = jnp.sqrt(g * g - c * f)
        distance = f / (g + cos_in)
        x, y, z = x + distance * dx, y + distance * dy, z + distance * dz
        bend = jnp.sqrt(1.0 - mu * mu * (1.0 - cos_in * cos_in)) - mu * cos_in
        direction = mu * dx - bend * c * x, mu * dy - bend * c * y, mu * dz + bend * (1.0 - c * z)
        return (x, y, z - spacing, *direction, passes & (x * x + y * y <= aperture**2)), None

    zero = jnp.zeros(len(pupil))
    rays = *pupil.T, zero, zero, zero + jnp.sin(field_angle), zero + jnp.cos(field_angle), zero == 0
    x, y, z, dx, dy, dz, passes = lax.scan(refract, rays, (*params, indices[:-1] / indices[1:]))[0]
    return jnp.sqrt(jnp.var(x - z * dx / dz, where=passes) + jnp.var(y - z * dy / dz, where=passes))


def particle_in_cell(velocities, positions, cells, steps):
    dt, charge = 0.1, cells / len(positions)

    def step(state, _):
        x, v = state
        left = x.astype(jnp.int32)
        share, right = x - left, jnp.where(left == cells - 1, 0, left + 1)
        density = jnp.ones(cells).at[left].add(-charge * (1.0 - share), mode="promise_in_bounds")
        density = density.at[right].add(-charge * share, mode="promise_in_bounds")
        field = jnp.cumsum(density) - 0.5 * density
        field -= field.mean()
        v -= dt * ((1.0 - share) * field[left] + share * field[right])
        x += dt * v
        x = jnp.where(x < 0.0, x + cells, jnp.where(x >= cells, x - cells, x))
        return (x, v), 0.5 * jnp.sum(field**2)

    return lax.scan(step, (positions, velocities), length=steps)[1].mean()


def two_stream(cloud, gas, ground, observed):
    cloud = cloud.T
    depth = gas[:, None] + cloud
    # With no scattering, the cloudy layer's formulas give the clear layer's.
    scattering = jnp.where(cloud > 0.0, 0.999 * cloud / depth, 0.0)
    gamma1, gamma2 = 2.0 - 1.85 * scattering, 0.15 * scattering
    rate = jnp.sqrt(gamma1**2 - gamma2**2)
    decay = jnp.exp(-rate * depth)
    scale = 1.0 / (rate + gamma1 + (rate - gamma1) * decay**2)
    layers = gamma2 * (1.0 - decay**2) * scale, 2.0 * rate * decay * scale

    def add(albedo, layer):
        reflected, transmitted = layer
        passed = transmitted / (1.0 - reflected * albedo)
        return reflected + transmitted * albedo * passed, passed

    passed = lax.scan(add, ground, layers, reverse=True)[1]
    fluxes = lax.scan(lambda flux, share: (flux * share,) * 2, jnp.ones(len(ground)), passed)[1]
    return jnp.sum((fluxes - observed.T) ** 2)


def neo_hookean(displacements, elements, shape_gradients, volumes, loads):
    """Spells out the 3 by 3 algebra, so that it fuses."""
    shear, lame = 1.0, 10.0
    corners = displacements[elements]
    deformation = np.eye(3) + sum(
        corners[:, a, :, None] * shape_gradients[:, a, None, :] for a in range(4)
    )
    stretch = jnp.sum(deformation**2, axis=(1, 2))
    normal = jnp.cross(deformation[:, 1], deformation[:, 2])
    log_volume = jnp.log(jnp.sum(deformation[:, 0] * normal, axis=1))
    density = 0.5 * shear * (stretch - 3.0) - shear * log_volume + 0.5 * lame * log_volume**2
    return jnp.dot(volumes, density) - jnp.sum(loads * displacements)


def mixed_logit(params, attributes, available, chosen, draws):
    """Selects with a mask, and does not differentiate the maximum."""
    means, log_spreads = params
    utility = jnp.einsum("ptjk,prk->ptjr", attributes, means + jnp.exp(log_spreads) * draws)
    top = lax.stop_gradient(utility.max(axis=2, keepdims=True))
    odds = jnp.exp(utility - top) * available[..., None]
    is_chosen = chosen[..., None] == jnp.arange(odds.shape[2])
    of_choice = jnp.sum(odds * is_chosen[..., None], axis=2) / odds.sum(axis=2)
    return -jnp.sum(jnp.log(of_choice.prod(axis=1).mean(axis=1)))
