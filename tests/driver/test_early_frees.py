"""Long NumPy source deletes its dead arrays, and short source is left alone."""

import tracemalloc

import numpy as np
import pytest
from differences import assert_close, differences

from adtransform import gradient, jvp
from adtransform.emit import frees


def shallow_water(depth, flow):
    speed = flow / depth
    wave = np.sqrt(9.81 * depth)
    fastest = np.abs(speed) + wave
    pressure = 4.905 * depth**2
    momentum = flow * speed + pressure
    bound = 0.5 * (fastest[1:] + fastest[:-1])
    depth_jump = depth[1:] - depth[:-1]
    flow_jump = flow[1:] - flow[:-1]
    mass_flux = 0.5 * (flow[1:] + flow[:-1] - bound * depth_jump)
    momentum_flux = 0.5 * (momentum[1:] + momentum[:-1] - bound * flow_jump)
    mass_change = mass_flux[1:] - mass_flux[:-1]
    flow_change = momentum_flux[1:] - momentum_flux[:-1]
    new_depth = depth[1:-1] - 0.01 * mass_change
    new_flow = flow[1:-1] - 0.01 * flow_change
    new_speed = new_flow / new_depth
    drag = 0.03 * new_speed**2 / np.cbrt(new_depth)
    slowed = new_speed - 0.01 * drag
    kinetic = 0.5 * new_depth * slowed**2
    potential = 4.905 * new_depth**2
    energy = kinetic + potential
    froude = slowed / np.sqrt(9.81 * new_depth)
    weight = 1.0 + np.tanh(froude)
    return np.sum(weight * np.log(energy))


def stepped(depth, flow):
    total = 0.0
    for step in range(len(depth) - 6):
        if step % 2:
            total += shallow_water(depth, flow)
            depth = depth + 0.01 * total
        else:
            flow = np.sin(flow * depth)
    return total + shallow_water(depth, flow)


def peak_in_arrays(length=50_000):
    derivative = gradient(lambda *args: shallow_water(*args), backend="numpy")
    args = np.linspace(1, 2, length), np.linspace(0.1, 0.5, length)
    derivative(*args)
    tracemalloc.start()
    try:
        derivative(*args)
        return tracemalloc.get_traced_memory()[1] / args[0].nbytes
    finally:
        tracemalloc.stop()


def test_a_long_program_does_not_keep_its_temporaries(monkeypatch):
    freeing = peak_in_arrays()
    monkeypatch.setattr(frees, "_PILE", 10**6)
    assert freeing < 0.7 * peak_in_arrays(50_001)


def test_short_source_has_no_del():
    source = gradient(lambda x: np.sum(np.tanh(np.exp(x) * x))).source(np.ones(9))
    assert "del " not in source


@pytest.mark.parametrize("length", [6, 7, 11])
def test_deleting_at_once_changes_nothing_in_loops_and_branches(length, monkeypatch):
    monkeypatch.setattr(frees, "_PILE", 1)
    monkeypatch.setattr(frees, "_BATCH", 1)
    depth, flow = np.linspace(1, 2, length), np.linspace(0.1, 0.5, length)
    slopes = differences(stepped, (depth, flow)).ravel()
    assert_close(gradient(stepped, backend="numpy")(depth, flow), slopes)
    assert_close(jvp(stepped, backend="numpy")(depth, flow, flow)[1], slopes @ flow)
