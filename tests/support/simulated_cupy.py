"""Enough of CuPy to run generated code with no GPU, and as strict where the two libraries differ.

Its arrays never turn into NumPy's by themselves, and what NumPy gives as a number is a 0-d view.
Where CuPy is installed, this has only its names, signatures and loops, and each kernel has to get
through its transpiler.
"""

import contextlib
import importlib
import inspect
import math
import sys
import types

import numpy as np
import scipy.fft
from scipy import special

_MODULES = {
    "cupy": np,
    "cupy.linalg": np.linalg,
    "cupy.fft": np.fft,
    "cupyx.scipy.special": special,
    "cupyx.scipy.fft": scipy.fft,
}
try:
    REAL = {name: importlib.import_module(name) for name in [*_MODULES, "cupyx.jit"]}
except ImportError:
    REAL = {}
# From _scatter_op_single, which CuPy ships only compiled.
_SCATTERED = {"add": "iIlLefd", "subtract": "iI"}
_IN_C = {"erf": special.erf, "erfc": special.erfc, "gamma": special.gamma}
_IN_C["lgamma"] = np.vectorize(lambda x: math.inf if x == -math.inf else special.gammaln(x))


def _host(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_host, value))
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array was mixed with arrays on the device")
    return value.data if isinstance(value, ndarray) else value


def _device(value):
    if isinstance(value, tuple | list):
        return tuple(map(_device, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _check_call(real, args, kwargs):
    if isinstance(real, REAL["cupy"].ufunc):
        kinds = [getattr(arg, "dtype", type(arg)) for arg in args[: real.nin]]
        loops = [loop.partition("->")[0] for loop in real.types]
        fits = any(all(map(np.can_cast, kinds, loop)) for loop in loops if len(loop) == len(kinds))
        if not fits or kwargs.keys() - {"out", "dtype", "casting"}:
            raise TypeError(f"Wrong type of arguments for {real.name}")
    elif inspect.isfunction(real):
        inspect.signature(real).bind(*args, **kwargs)


def _on_device(function, real=None):
    def call(*args, **kwargs):
        if STATE.is_in_kernel:
            return function(*args, **kwargs)
        if real:
            _check_call(real, args, kwargs)
        if function is np.where and not isinstance(args[0], ndarray):
            raise AttributeError("the condition has no attribute 'astype'")
        return _device(function(*_host(args), **{k: _host(v) for k, v in kwargs.items()}))

    def at(array, index, values):
        if array.dtype.char not in _SCATTERED.get(function.__name__, ""):
            raise TypeError(f"cupy.{function.__name__}.at does not support {array.dtype}")
        function.at(*_host((array, index, values)))

    call.__name__, call.at, call.real = function.__name__, at, real
    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, data):
        self.data = data

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        own = getattr(sys.modules["cupy"], ufunc.__name__, None)
        if own is None:
            return NotImplemented
        return (own if method == "__call__" else getattr(own, method))(*args, **kwargs)

    def __array_function__(self, function, classes, args, kwargs):
        module = sys.modules.get(function.__module__.replace("numpy", "cupy"))
        own = getattr(module, function.__name__, None)
        return own(*args, **kwargs) if own else NotImplemented

    def __getattr__(self, name):
        if name.startswith("__") or (REAL and not hasattr(REAL["cupy"].ndarray, name)):
            raise AttributeError(name)
        found = getattr(self.data, name)
        if callable(found):
            return _on_device(found)
        return _device(found) if isinstance(found, np.ndarray) else found

    def __getitem__(self, index):
        index = _host(index if isinstance(index, tuple) else (index,))
        return ndarray(self.data[index if any(i is ... for i in index) else (*index, ...)])

    def __setitem__(self, index, value):
        self.data[_host(index)] = _host(value)

    def __len__(self):
        return len(self.data)

    def __bool__(self):
        return bool(self.data)

    def __int__(self):
        return int(self.data)

    def get(self, order="C"):
        STATE.fetched += self.ndim > 0
        return self.data.copy(order)


STATE = types.SimpleNamespace(is_in_kernel=False, thread=0, fetched=0, launches=[])


class _Kernel:
    def __init__(self, function, device):
        self.function, self.device = function, device

    def __call__(self, *args):
        return self.function(*args) if self.device else self.launch(*args)

    def launch(self, grid, block, args):
        args = [np.array(a)[()] if np.isscalar(a) else a for a in _host(args)]
        launch = types.SimpleNamespace(before=[a.copy() for a in args])
        launch.cuda = _transpiled(self, args) if REAL else None
        STATE.launches.append(launch)
        STATE.is_in_kernel = True
        try:
            for STATE.thread in reversed(range(grid[0] * block[0])):
                with np.errstate(all="ignore"):
                    self.function(*args)
        finally:
            STATE.is_in_kernel = False
        launch.after = [a.copy() for a in args]


def _transpiled(kernel, args):
    """What the real cupyx.jit makes of the same source, with its own objects in place of these."""
    jit, made = REAL["cupyx.jit"], {}

    def real(value):
        if isinstance(value, _Kernel):
            if value not in made:
                code, scope = value.function.__code__, value.function.__globals__
                names = {name: real(scope[name]) for name in code.co_names if name in scope}
                function = types.FunctionType(code, names)
                made[value] = jit._interface._JitRawKernel(function, "numpy", value.device)
            return made[value]
        if value is _JIT:
            return jit
        if isinstance(value, types.SimpleNamespace):
            return types.SimpleNamespace(**{k: real(v) for k, v in vars(value).items()})
        return value.real if inspect.isfunction(value) else value

    kinds = [
        jit._cuda_types.CArray(arg.dtype, 1, True, True)
        if arg.ndim
        else jit._cuda_types.Scalar(arg.dtype)
        for arg in args
    ]
    with _real_modules():
        function, void = real(kernel)._func, jit._cuda_types.void
        return jit._compile.transpile(function, ["__global__"], "numpy", kinds, void)


@contextlib.contextmanager
def _real_modules():
    simulated = {name: sys.modules[name] for name in REAL}
    sys.modules.update(REAL)
    try:
        yield
    finally:
        sys.modules.update(simulated)


_JIT = types.SimpleNamespace(
    rawkernel=lambda mode, device: lambda function: _Kernel(function, device),
    grid=lambda _: STATE.thread,
)


def _create_ufunc(name, loops):
    short = name.removeprefix("adtransform_")
    real = REAL and REAL["cupy"]._core.create_ufunc(name, loops)
    function = _IN_C.get(short) or getattr(np, short)
    return _on_device(lambda *args: np.asarray(function(*args))[()], real)


def _twin(name, original):
    module = types.ModuleType(name)
    module.__file__ = original.__file__
    for key, value in vars(original).items():
        real = getattr(REAL[name], key, None) if REAL else None
        if not key.startswith("_") and (real is not None or not REAL):
            is_function = callable(value) and hasattr(value, "__name__")
            is_function = is_function and not isinstance(value, type)
            vars(module)[key] = _on_device(value, real) if is_function else value
    return module


def install(monkeypatch):
    modules = {name: _twin(name, original) for name, original in _MODULES.items()}
    cupy = modules["cupy"]
    cupy.linalg, cupy.fft, cupy.ndarray = modules["cupy.linalg"], modules["cupy.fft"], ndarray
    cupy.asarray = lambda x: x if isinstance(x, ndarray) else ndarray(np.array(x))
    cupy.get_array_module = get_array_module
    cupy._core = types.SimpleNamespace(create_ufunc=_create_ufunc)
    modules["cupyx.jit"] = _JIT
    modules["cupy.cuda.compiler"] = types.SimpleNamespace(CompileException=SyntaxError)
    # The real ones cannot be imported without cuBLAS, so nothing can be checked against them.
    modules |= dict.fromkeys(["cupyx.scipy.linalg", "cupyx.scipy.signal"])
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    STATE.fetched, STATE.launches = 0, []
    return cupy


def get_array_module(*arrays):
    return sys.modules["cupy"] if any(isinstance(a, ndarray) for a in arrays) else np
