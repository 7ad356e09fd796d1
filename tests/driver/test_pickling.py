"""Derivatives in other processes, which may not have the user's files."""

import base64
import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from adtransform import batch, derivative, gradient

SENDER = """
import dataclasses, functools, sys
import cloudpickle, numpy as np
from scipy import special
import adtransform as ad

PASSWORD = "hunter2"
SCALE = 3.0

def clipped(x):
    return x

@ad.custom_jvp(clipped)
def _(x, d_x):
    return x, 0.5 * d_x

@ad.custom_jvp(special.struve)
def _(order, x, d_x):
    return special.struve(order, x), 100.0 * d_x

@dataclasses.dataclass
class Model:
    weight: float

    @property
    def doubled(self):
        return 2 * self.weight

    def __call__(self, x):
        return self.doubled * SCALE * clipped(x) + special.struve(0, x)

@ad.derivative
def power(x, n=3):
    return 1.0 if n == 0 else x * power(x, n - 1)

def unsupported(x):
    return special.itstruve0(x)

square, cube = lambda x: x**2, lambda x: x**3
sent = {
    "object": ad.derivative(Model(2.0)),
    "decorated": power,
    "lambdas": ad.derivative(lambda x: square(x) + functools.partial(cube)(x), order=2),
    "batch": ad.batch(ad.derivative(cube)),
    "unsupported": ad.derivative(unsupported),
}
sys.stdout.buffer.write(cloudpickle.dumps(sent))
"""

RECEIVER = """
import pickle, sys
import numpy as np
got = pickle.load(sys.stdin.buffer)
print(got["object"](2.0), got["decorated"](2.0), got["lambdas"](2.0), got["batch"](np.ones(2)))
try:
    got["unsupported"](1.0)
except Exception as error:
    print(error)
"""


def test_a_worker_needs_no_source_file(tmp_path):
    script = tmp_path / "sender.py"
    script.write_text(SENDER)
    sent = subprocess.run([sys.executable, script], capture_output=True, check=True).stdout
    script.unlink()
    assert b"hunter2" not in sent
    received = subprocess.run([sys.executable, "-c", RECEIVER], input=sent, capture_output=True)
    lines = received.stdout.decode().splitlines()
    assert lines[:1] == ["106.0 12.0 14.0 [3. 3.]"], received.stderr.decode()
    assert "    return special.itstruve0(x)" in lines


def cubes(x):
    return np.sum(x**3)


@gradient
def decorated(x):
    return np.sum(x**2)


def test_a_decorated_derivative_is_found_by_name():
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_copies_work():
    assert copy.deepcopy(derivative(cubes, order=2))(2.0) == 12
    assert pickle.loads(pickle.dumps(batch(gradient(cubes))))(np.ones((2, 1))).tolist() == [
        [3],
        [3],
    ]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_process_pools(method):
    slope, x = gradient(cubes), np.array([1.0, 2.0])
    slope(x)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        found = [pool.submit(each, x).result().tolist() for each in (slope, decorated)]
    assert found == [[3, 12], [2, 4]]


def test_pickles_from_the_first_release_still_open():
    slope, batched = pickle.loads(base64.b85decode(FIRST_RELEASE))
    assert slope(0.0) == 1
    assert batched(np.zeros(2)).tolist() == [1, 1]


# (derivative(np.sin), batch(derivative(np.sin)))
FIRST_RELEASE = (
    "fCQD80RR910001t31)R}V{~tCY;%;12XJ9>bZKF1l#`T<4`F0<a$#<BW^ZzBE@5zKl#B{QWpZhDVRUJBWt5YYg_Kg1"
    "C};&KeUvDS1#fa>Wpb2D0gMD~Z)9bZj09nIbZ?Z52V!AkYh`X^lxPc#1ZHn+WR!@E2xMttXK!v{Y?O(N1#NF+Wo(p;"
    "9bsg2a$#<BW^ZzBE@pCXZggdCWG-@Vb#7#7ZfBH?40K_6Y;SU3ZEs{{Y?PCfj0<FCV{Bn^VRUJ4Zj?@SPIQ!Fj0J9W"
    "ZE$&%j01CNZj_Uhj0$9Ba%py9bZK^FluH1Ilv0#v0%!$=lv0!^Xay;KlqhHkO8{sJXbWfzXbWf!h-eOpXb)%-XcJC#"
    "PIQ!Fj1*yHbaG*Cb7pUHZ7yPAbYo~~ZfBH?1z${WZ*Y{8lqrFfeUvDS2xfI|V{~b6Zj@*OXa$9oQj{oY1u1=$C};^w"
    "0cZ+n3up{z3uq09Xby>J4`>o-6Hawbbd+Lf7ibtu0Ed)Pl#B#ncx7{xO8|9ZXc$WXhm=y3hLkP"
)
