"""What the frameworks share, through one whose arrays are NumPy's and whose graph is one node."""

import dataclasses
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from framework_models import RATE, STATE, noisy, positives, simulate

from adtransform import DifferentiationError, hessian, jacobian
from adtransform.frameworks.shapes import Type
from adtransform.frameworks.wrapping import Wrapped

FLOAT = np.dtype(float)
VECTOR, NUMBER = Type((3,), FLOAT), Type((), FLOAT)
SCALE = 2.0


class Tensor(np.ndarray):
    pass


class Eager(Wrapped):
    def is_array(self, value):
        return isinstance(value, Tensor)

    def apply(self, call, arrays):
        return call.run([np.asarray(array) for array in arrays])


class Lazy(Eager):
    def apply(self, call, arrays):
        self.call = call
        call.keep_constants()
        return call.result_types([Type(array.shape, array.dtype) for array in arrays])


def tensor(value, dtype=float):
    array = np.array(value, dtype).view(Tensor)
    array.flags.writeable = False
    return array


def node_of(function, *args, like=None):
    lazy = Lazy(function, like)
    lazy(*args)
    return lazy.call


@dataclasses.dataclass
class Model:
    weights: np.ndarray
    count: int

    def __post_init__(self):
        self.count += 1


def nested(model, scratch, *, options):
    history = []
    for _ in range(model.count):
        scratch += model.weights * options["gain"]
        history.append(scratch[0])
    return {"last": scratch[::-1], "history": history, "sign": (scratch > 0, options["name"])}


def test_containers_dtypes_and_arguments_that_stay_as_they_were():
    scratch, weights = np.zeros(2), tensor([1, -2], np.float32)
    options = {"gain": tensor(3, np.float32), "name": "run"}
    found = Eager(nested)(Model(weights, 1), scratch, options=options)
    np.testing.assert_array_equal(found["last"], np.float32([-12, 6]), strict=True)
    np.testing.assert_array_equal(found["history"], np.float32([3, 6]), strict=True)
    np.testing.assert_array_equal(found["sign"][0], [True, False], strict=True)
    assert found["sign"][1] == "run" and found["last"].flags.c_contiguous and not scratch.any()


def test_derivatives_and_batches_nest():
    def energy(state):
        return simulate(state, RATE, 2)[1]

    call, direction = node_of(simulate, tensor(STATE), tensor(RATE), 2), np.array([1.0, 2.0, 3.0])
    point = [STATE, np.array(RATE)]
    forward = call.pushforward((0,), (1,), [NUMBER])
    np.testing.assert_allclose(
        forward.run([*point, direction]), [jacobian(energy)(STATE) @ direction]
    )
    rows = call.pullback((0,), (1,), [VECTOR]).pushforward((0,), (0,), [VECTOR])
    rows = pickle.loads(pickle.dumps(rows.batch((False, False, False, True), 3)))
    np.testing.assert_allclose(
        rows.run([*point, np.array(1.0), np.eye(3)]), [hessian(energy)(STATE)]
    )


def test_rows_do_not_see_what_others_wrote_to_a_shared_argument():
    rows = node_of(simulate, tensor(STATE), tensor(RATE), 2).batch((False, True), 2)
    states, _, places = rows.run([STATE, np.full(2, RATE)])
    np.testing.assert_allclose(states, [simulate(STATE.copy(), RATE, 2)[0]] * 2)
    assert places.dtype.kind == "i"


def test_a_record_keeps_its_draws_and_globals(monkeypatch):
    call = node_of(lambda x: SCALE * noisy(x), tensor(STATE))
    (value,), pullback = call.record([STATE], (0,))
    monkeypatch.setitem(globals(), "SCALE", 5.0)
    np.testing.assert_allclose(pullback([STATE]), [value])


def test_a_derivative_that_would_draw_afresh_is_refused():
    def seeded(x):
        return x * np.random.default_rng(0).normal(size=3)

    def slope(function):
        return node_of(function, tensor(STATE)).pullback((0,), (0,), [VECTOR]).run([STATE, STATE])

    np.testing.assert_allclose(slope(seeded), [seeded(STATE)])
    with pytest.raises(DifferentiationError, match="noisy gives another derivative each time"):
        slope(noisy)


def test_shapes_are_read_with_no_run():
    def fussy(x, count):
        return np.outer(x[1:], np.ones(count)), np.full(count // len(x), math.log(x[0] - 100))

    assert Lazy(fussy)(tensor(STATE), 7) == (Type((2, 7), FLOAT), Type((2,), FLOAT))


def test_shapes_that_follow_values_are_guessed_and_then_checked():
    call = node_of(positives, tensor(STATE))
    np.testing.assert_array_equal(call.run([np.abs(STATE)]), [STATE**2])
    with pytest.raises(DifferentiationError, match=r"shape \(2,\) where \(3,\) was expected"):
        call.run([STATE])


def test_like_serves_where_no_guess_runs():
    def fussy(x):
        return positives(x) * math.log(-x[1])

    with pytest.raises(DifferentiationError, match=r"(?s)only a run tells the shapes.*like="):
        Lazy(fussy)(tensor(STATE))
    call = node_of(fussy, tensor(STATE), like=lambda x: x[:2])
    np.testing.assert_allclose(call.run([STATE]), [fussy(STATE)])


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (lambda x: x.astype(int), "returned float64 where int64 was expected"),
        (lambda x: (x,), "returned other containers"),
    ],
)
def test_a_result_that_is_not_as_promised(like, message):
    with pytest.raises(DifferentiationError, match=message):
        node_of(np.sin, tensor(STATE), like=like).run([STATE])


def test_a_graph_keeps_the_arrays_that_it_was_given():
    data = np.ones(3)
    call = node_of(lambda x, held: x * held[0], tensor(STATE), [data])
    data[:] = 0
    np.testing.assert_array_equal(call.run([STATE]), [STATE])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x * 1j, DifferentiationError, "returns complex numbers"),
        (lambda x: (x, 2**60 + 1), OverflowError, "integer result"),
        (lambda x: (x, range(2)), TypeError, "the result holds a range"),
    ],
)
def test_results_that_no_framework_gets(function, error, message):
    with pytest.raises(error, match=message):
        Eager(function)(tensor(STATE))


def test_a_node_takes_its_source_to_another_process(tmp_path):
    """As PyMC sends a script's model to the processes that it spawns."""
    pytest.importorskip("cloudpickle")
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, cloudpickle\n"
        "from adtransform.frameworks.operations import Primal\n"
        "layout = (tuple, (), ('array', 'constant'))\n"
        "sys.stdout.buffer.write(cloudpickle.dumps(Primal(lambda x: 7 * x, layout, 1)))\n"
    )
    sent = subprocess.check_output([sys.executable, script])
    script.unlink()
    assert pickle.loads(sent).kernel(((2.0,),), ({},)) == 14


def test_no_framework_is_imported_with_the_package():
    code = "import sys, adtransform; print(*{'jax', 'pytensor', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
