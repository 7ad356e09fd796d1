"""What the compiler cannot see is followed or refused, never taken for a constant."""

import collections
import contextlib
import copy
import dataclasses
import decimal
import functools
import importlib.util
import io
import logging
import math
import pickle
import queue
import struct
import sys
import threading
import types
import warnings

import numpy as np
import pytest
from agreement import V, assert_agrees, at
from differences import assert_close, differences
from scipy import integrate, interpolate, linalg, ndimage, optimize

from adtransform import DifferentiationError, derivative, gradient, jacobian, value_and_gradient
from adtransform.origins import is_library_file

MODES = pytest.mark.parametrize("mode", ["forward", "reverse"])
LOG, BOX, JOBS = [], types.SimpleNamespace(), queue.Queue()
TABLE = np.array([1.0, 2.0, 3.0, 4.0])
MASKED = np.ma.masked_equal([1.0, -999.0, 2.0, 4.0], -999.0)


def unreadable(function):
    """The same function, with no source."""
    return types.FunctionType(function.__code__.replace(co_filename="<none>"), function.__globals__)


@unreadable
def last_logged():
    return LOG[-1]


@unreadable
def doubles_the_table():
    TABLE[:] *= 2


@unreadable
def the_table():
    return TABLE


@functools.cache
def cached_buffer():
    return np.zeros(4)


class Collector(logging.Handler):
    def __init__(self):
        super().__init__()
        self.values = []

    def emit(self, record):
        self.values.append(record.args[0])


COLLECTOR, LOGGER = Collector(), logging.Logger("collected")
LOGGER.addHandler(COLLECTOR)


def through_a_filter(x):
    return np.sum(ndimage.fourier_gaussian(x, 1.0))


def through_a_queue(x):
    JOBS.put(x[0])
    return JOBS.get() * x[1]


def through_a_pickle(x):
    return pickle.loads(pickle.dumps(x))[0] * x[1]


def through_bytes(x):
    return struct.unpack("d", struct.pack("d", x[0]))[0] * x[1]


def through_bits(x):
    return np.frombuffer(x.tobytes())[0] * x[1]


def through_digits(x):
    return int(f"{x[0]:.15f}".replace(".", "")) / 1e15 * x[1]


def through_a_decimal(x):
    return int(decimal.Decimal(x[0]) * 10**15) / 1e15 * x[1]


def through_a_ratio(x):
    top, bottom = x[0].as_integer_ratio()
    return top / bottom * x[1]


def through_redirected_output(x):
    text = io.StringIO()
    with contextlib.redirect_stdout(text):
        print(x[0])
    return float(text.getvalue()) * x[1]


def through_a_log_handler(x):
    LOGGER.warning("%s", x[0])
    return COLLECTOR.values[-1] * x[1]


def through_a_recorded_warning(x):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.warn(f"{x[0]}", stacklevel=1)
    return float(str(caught[0].message)) * x[1]


def through_a_list_that_unknown_code_reads(x):
    LOG.append(x[0])
    return last_logged() * x[1]


def through_a_cached_buffer(x):
    cached_buffer()[0] = x[0]
    return cached_buffer()[0] * x[1]


def through_a_buffer_that_is_handed_out_twice(x):
    the_table()[0] = x[0]
    return the_table()[0] * x[1]


def unknown_code_changes_an_array_that_was_read(x):
    y = np.sum(TABLE * x)
    doubles_the_table()
    return y


def masked_array_in_a_list(x):
    return np.sum(np.stack([x, MASKED]) ** 2) + np.sum(np.multiply(x, MASKED))


def masked_array_added_in_place(x):
    y = x.copy()
    y *= MASKED
    return np.sum(y)


def ufunc_from_a_python_function(x):
    return np.sum(np.frompyfunc(math.sin, 1, 1)(x).astype(float))


ROUTES = [value for name, value in dict(globals()).items() if name.startswith("through_")]
ROUTES += [unknown_code_changes_an_array_that_was_read, masked_array_in_a_list]
ROUTES += [masked_array_added_in_place, ufunc_from_a_python_function]


@MODES
@pytest.mark.parametrize("function", ROUTES)
def test_a_route_that_cannot_be_followed_is_refused_at_a_line(function, mode):
    with pytest.raises(DifferentiationError) as caught:
        gradient(function, mode=mode, backend="numpy")(V)
    assert f"in {function.__name__}" in caught.value.location.render()
    assert "fault in adtransform" not in caught.value.reason


def test_a_file_that_is_read_again_by_name_is_refused(tmp_path):
    def f(x, name):
        with open(name, "w") as file:
            print(x, file=file)
        return float(np.loadtxt(name)) * x

    with pytest.raises(DifferentiationError, match="read back"):
        derivative(f)(1.5, str(tmp_path / "value.txt"))


def test_a_log_file_is_for_a_person(tmp_path):
    def f(x, name):
        for k in range(len(x)):
            with open(name, "a") as file:
                print(x[k], file=file)
        return x @ x

    assert_close(gradient(f, backend="numpy")(V, str(tmp_path / "log.txt")), 2 * V)
    assert (tmp_path / "log.txt").read_text().split() == [str(value) for value in V]


def test_a_stored_value_may_decide_a_branch():
    history = [1.0]

    def f(x):
        history.append(x * x)
        return x if history[-1] > history[-2] else 3 * x

    slope = derivative(f, backend="numpy")
    assert (slope(2.0), slope(1.0)) == (1, 3)


@at(V)
def test_library_arrays_as_buffers(x):
    window, matrix = np.blackman(4), linalg.pascal(4).astype(float)
    first, _ = np.polynomial.legendre.leggauss(4)
    for k in range(len(x)):
        if x[k] > 0:
            window[k], first[k] = x[k] ** 2, np.sin(x[k])
        matrix[k] *= x[k]
    return matrix @ window + first


FORCING = interpolate.CubicSpline([0.0, 1.0, 2.0, 3.0], [1.0, 0.5, 2.0, 0.0])


@at(0.7)
def test_a_spline_on_constants_is_known_to_be_pure(k):
    return integrate.quad(lambda t: np.exp(-k * t) * float(FORCING(t)), 0.0, 1.0)[0]


PACKAGE = """
import numpy as np
SCALE = 2.0
class Filter:
    gain = 1.0
    def __init__(self, n):
        self.noise = np.eye(n)
    def spread(self):
        return self.gain * np.sum(self.noise**2)
def make_filter(n):
    return Filter(n)
def grid(n):
    return np.linspace(0.0, 1.0, n)
def scaled(value):
    return SCALE * Filter.gain * value
def set_scale(value):
    global SCALE
    SCALE = value
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """As `pip install --target` leaves one."""
    file = tmp_path / "filters.py"
    file.write_text(PACKAGE)
    (tmp_path / "filters-1.0.dist-info").mkdir()
    (tmp_path / "filters-1.0.dist-info" / "RECORD").write_text("filters.py,,\n")
    spec = importlib.util.spec_from_file_location("filters", file)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "filters", module)
    spec.loader.exec_module(module)
    assert is_library_file(str(file)) and not is_library_file(str(tmp_path / "script.py"))
    return module


def test_fields_of_an_installed_object_are_followed(package):
    def assigned(x):
        kf = package.Filter(2)
        kf.noise = x * np.eye(2)
        return kf.spread()

    def written(x):
        kf = package.make_filter(2)
        kf.noise[0, 1] = x
        return kf.spread()

    def buffer(x):
        a, b = package.grid(3), package.grid(3)
        for k in range(len(a)):
            a[k] = x * b[k]
        return a

    for function in (assigned, written, buffer):
        assert_agrees(function, (1.5,))


def test_installed_code_sees_what_the_function_sets(package):
    def through_a_global(x):
        package.SCALE = x
        return package.scaled(3.0)

    def through_a_class(x):
        package.Filter.gain = x
        return package.scaled(3.0)

    assert derivative(through_a_global)(2.0) == 3
    assert derivative(through_a_class)(1.0) == 6


def test_a_global_that_installed_code_changes_is_not_missed(package):
    def f(x):
        package.set_scale(5.0)
        return package.scaled(x)

    with contextlib.suppress(DifferentiationError):
        assert derivative(f)(1.0) == 5


def test_advice_inside_a_package_is_about_the_call(package):
    with pytest.raises(DifferentiationError) as caught:
        gradient(through_a_filter)(V)
    assert caught.value.advice.startswith("This line is in an installed package. Give the")


class Settings(dict):
    def __init__(self, gain, **rest):
        super().__init__(gain=gain, **rest)

    def scaled(self, key):
        return self["gain"] * self[key]


@at(V)
def test_a_dict_subclass_keeps_its_contents(x):
    settings = Settings(x[0], offset=x[1])
    result = optimize.OptimizeResult(x=x, fun=x[2])
    twin = copy.copy(settings)
    return settings.scaled("offset") + result.fun * result["x"][3] + twin["gain"]


def test_a_dict_subclass_that_unknown_code_sees_keeps_its_contents():
    def f(x):
        settings = Settings(2.0, offset=3.0)
        return x * len(pickle.loads(pickle.dumps(dict(settings)))) * settings["gain"]

    assert derivative(f)(1.0) == 4


class LastPoint:
    point = None

    def by_distance(self, x):
        if self.point is None or np.linalg.norm(x - self.point) > 1e-14:
            self.point, self.value = x.copy(), np.sin(x)
        return np.sum(self.value)

    def by_early_return(self, x):
        if self.point is not None and (x == self.point[0]).all():
            return self.point[1]
        self.point = x.copy(), np.sum(np.sin(x))
        return self.point[1]

    def in_place(self, x):
        if self.point is None:
            self.point, self.value = np.zeros(4), np.zeros(4)
        if np.any(x != self.point):
            self.point[:] = x
            self.value[:] = np.sin(x)
        return np.sum(self.value)

    def by_rounded_key(self, x):
        key = round(1e12 * x[0])
        if key != self.point:
            self.point, self.value = key, np.sin(x)
        return np.sum(self.value)

    def by_dict(self, x):
        self.point = {} if self.point is None else self.point
        if tuple(x) not in self.point:
            self.point[tuple(x)] = np.sum(np.sin(x))
        return self.point[tuple(x)]

    def by_bytes(self, x):
        if x.tobytes() != self.point:
            self.point, self.value = x.tobytes(), np.sin(x)
        return np.sum(self.value)


@pytest.mark.parametrize("method", [name for name in vars(LastPoint) if "_" in name.strip("_")])
def test_a_remembered_result_is_never_a_constant(method):
    function = getattr(LastPoint(), method)
    function(V)
    try:
        found = gradient(function, backend="numpy")(V)
    except DifferentiationError as error:
        assert "fault in adtransform" not in error.reason
    else:
        assert_close(found, np.cos(V))


def test_a_new_point_is_not_refused():
    function = LastPoint().by_distance
    function(2 * V)
    assert_close(gradient(function, backend="numpy")(V), np.cos(V))


class Material:
    def __init__(self):
        self.largest, self.plastic, self.mean = 1.0, 0.25, 0.5

    def stress(self, strain):
        if strain > self.largest:
            self.largest = strain
        trial = strain - self.plastic
        if abs(trial) > 2.0:
            self.plastic = strain - 2.0
        self.mean = 0.9 * self.mean + 0.1 * strain
        return (strain - self.plastic) * self.largest + self.mean


@pytest.mark.parametrize("strain", [0.5, 1.5, 3.0])
def test_state_that_a_call_carries_on_from_is_a_constant(strain):
    expected = differences(lambda strain: Material().stress(strain), (strain,))
    assert_close(derivative(Material().stress, backend="numpy")(strain), expected)


@dataclasses.dataclass
class Beam:
    width: float
    height: float

    @functools.cached_property
    def area(self):
        return self.width * self.height


class LazyBeam:
    def __init__(self, width, height):
        self.width, self.height, self._area = width, height, None

    def area(self):
        if self._area is None:
            self._area = self.width * self.height
        return self._area


def test_a_cached_property_is_computed_again():
    beam = Beam(2.0, 3.0)
    assert beam.area == 6
    slope = gradient(lambda beam: 2 * beam.area + beam.width)
    assert (slope(beam).width, slope(beam).height) == (7, 4)
    assert gradient(lambda beam: beam.area, wrt="beam.width")(beam) == 3
    beam.width = 5.0
    with pytest.raises(DifferentiationError, match="does not match"):
        slope(beam)


def test_a_lazy_field_that_was_filled_before_is_refused():
    beam, slope = LazyBeam(2.0, 3.0), gradient(lambda beam: beam.area() * beam.area())
    assert slope(beam).width == 36
    beam.area()
    with pytest.raises(DifferentiationError, match="reuses _area"):
        slope(beam)


@functools.cache
def stiffness():
    return 2 * BOX.modulus


def test_a_cached_function_sees_what_the_function_sets():
    def f(x):
        BOX.modulus = x
        return stiffness()

    BOX.modulus = 1.0
    assert derivative(f)(3.0) == 2


@MODES
def test_unknown_code_changes_a_copy_of_an_argument(mode):
    def f(x, waiting, options):
        np.random.default_rng(0).shuffle(options["order"])
        return x * waiting.popleft() * len(waiting) * options["order"][0]

    given = collections.deque([2.0, 3.0, 4.0]), {"order": [1.0, 2.0, 3.0]}
    before, expected = copy.deepcopy(given), f(np.eye(4), *copy.deepcopy(given))
    assert_close(jacobian(f, mode=mode, backend="numpy")(V, *given), expected)
    assert given == before


class Holder:
    def __init__(self, lock):
        self.lock = lock

    def __enter__(self):
        self.lock.acquire()

    def __exit__(self, *exception):
        self.lock.release()


@contextlib.contextmanager
def holding(lock):
    lock.acquire()
    try:
        yield
    finally:
        lock.release()


def in_with(x, lock, work):
    with lock:
        return work(x)


def in_a_class(x, lock, work):
    with Holder(lock):
        return work(x)


def in_a_generator(x, lock, work):
    with holding(lock):
        return work(x)


def in_finally(x, lock, work):
    is_held = False
    try:
        is_held = lock.acquire()
        return work(x)
    finally:
        if is_held:
            lock.release()


def refused_in_a_branch(x):
    return eval("x") if x[0] > 0 else x[0]


@pytest.mark.parametrize("work", [through_a_filter, refused_in_a_branch, through_a_pickle])
@pytest.mark.parametrize("function", [in_with, in_a_class, in_a_generator, in_finally])
def test_clean_up_runs_after_a_refusal(function, work):
    lock = threading.Lock()
    with pytest.raises(DifferentiationError):
        gradient(function, backend="numpy")(V, lock, work)
    assert not lock.locked()
    assert_close(gradient(function, backend="numpy")(V, lock, np.sum), np.ones(4))
    assert not lock.locked()


def test_clean_up_runs_after_ctrl_c():
    def interrupt():
        raise KeyboardInterrupt

    lock, stop = threading.Lock(), unreadable(interrupt)
    with pytest.raises(KeyboardInterrupt):
        gradient(in_with, backend="numpy")(V, lock, lambda x: stop() or x[0])
    assert not lock.locked()


def test_the_functions_own_errstate_chooses_the_branch():
    def f(x):
        with np.errstate(all="ignore"):
            quiet = np.isnan(np.sqrt(x))
        with np.errstate(invalid="raise"):
            try:
                return np.sqrt(x)
            except FloatingPointError:
                return 5 * x * quiet

    slope, before = derivative(f, backend="numpy"), np.geterr()
    assert (slope(4.0), slope(-4.0), np.geterr()) == (0.25, 5, before)


def test_a_derivative_follows_a_change_of_the_callers_filters():
    def f(x):
        try:
            return np.minimum(np.log(x), 1.0) + x
        except Exception:
            return 7 * x

    slope = derivative(f, backend="numpy")
    for action, expected in [("ignore", 0), ("error", 7), ("ignore", 0)]:
        with warnings.catch_warnings():
            warnings.simplefilter(action)
            assert slope(-1.0) == expected


def test_errors_of_huge_numbers_are_caught():
    def f(x):
        try:
            return x + 0 * math.sin(x)
        except ValueError:
            return 3 * x

    assert derivative(f, backend="numpy")(math.inf) == 3


@at(1.3, [1, 2.5] * 10)
def test_ints_in_a_long_list_stay_ints(x, items):
    last = 0.5
    for item in items[:-1]:
        last = item
    return x * isinstance(last, int) + sum(x * item for item in items if type(item) is float)


@at(1.3)
def test_where_on_numbers_gives_an_array(x):
    y = alias = np.where(x > 0, x, 0.0)
    for _ in range(2):
        alias *= x
    return y * (2 if isinstance(y, np.ndarray) else 1)


def test_the_square_of_a_length_keeps_its_value_and_its_curvature():
    value, slope = value_and_gradient(lambda x: math.hypot(x, 1.0) ** 2)(1.0)
    assert (value, slope) == (math.hypot(1.0, 1.0) ** 2, 2)
    assert derivative(lambda x: math.hypot(x, 0.0) ** 2, order=2)(0.0) == 2


@at(1.3, "constant")
def test_an_instance_lacks_what_only_its_metaclass_has(x, method):
    return x * (1 + 2 * hasattr(x, "__call__") + 4 * hasattr(method, "mro"))  # noqa: B004
