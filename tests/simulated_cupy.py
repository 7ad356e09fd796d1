"""Enough of CuPy to run generated code with no GPU, and as strict where the two libraries differ.

Its arrays never turn into NumPy's by themselves, and what NumPy gives as a number is a 0-d view.
"""

import sys
import types

import numpy as np
from scipy import special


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


def _on_device(function):
    def call(*args, **kwargs):
        if KERNEL.is_running:
            return function(*args, **kwargs)
        return _device(function(*_host(args), **{k: _host(v) for k, v in kwargs.items()}))

    call.__name__ = function.__name__
    if isinstance(function, np.ufunc):
        call.at = _on_device(function.at)
    return call


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"

    def __init__(self, data):
        self.data = data

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return _on_device(getattr(ufunc, method))(*args, **kwargs)

    def __array_function__(self, function, classes, args, kwargs):
        return _on_device(function)(*args, **kwargs)

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.data, name)
        return _on_device(found) if callable(found) else _device(found) if name == "T" else found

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

    def get(self):
        return self.data.copy()


KERNEL = types.SimpleNamespace(is_running=False, thread=0, launches=0)


def rawkernel(mode, device):
    def launcher(function):
        def launch(grid, block, args):
            KERNEL.is_running, KERNEL.launches = True, KERNEL.launches + 1
            try:
                for KERNEL.thread in reversed(range(grid[0] * block[0])):
                    with np.errstate(all="ignore"):
                        function(*[np.float64(a) if type(a) is float else a for a in _host(args)])
            finally:
                KERNEL.is_running = False

        return function if device else launch

    return launcher


def _twin(name, original, missing=()):
    module = types.ModuleType(name)
    module.__file__ = original.__file__
    for key, value in vars(original).items():
        if not key.startswith("_") and key not in missing:
            is_function = callable(value) and hasattr(value, "__name__")
            vars(module)[key] = (
                _on_device(value) if is_function and not isinstance(value, type) else value
            )
    return module


def install(monkeypatch):
    cupy = _twin("cupy", np)
    cupy.linalg = _twin("cupy.linalg", np.linalg, missing=["det"])
    cupy.ndarray = ndarray
    cupy.asarray = lambda x: x if isinstance(x, ndarray) else ndarray(np.array(x))
    cupy.get_array_module = get_array_module
    jit = types.SimpleNamespace(rawkernel=rawkernel, grid=lambda _: KERNEL.thread)
    modules = {"cupy": cupy, "cupy.linalg": cupy.linalg, "cupyx.jit": jit}
    modules["cupyx.scipy.special"] = _twin("cupyx.scipy.special", special)
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    return cupy


def get_array_module(*arrays):
    return sys.modules["cupy"] if any(isinstance(a, ndarray) for a in arrays) else np
