"""Two things to do with what CuPy's transpiler writes, neither of which needs a GPU."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

# Just enough of CUDA for a C++ compiler, with one thread after another.
_WITHOUT_CUDA = """
#include <math.h>
#include <algorithm>
#include <tuple>
#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define CUDART_INF ((double) INFINITY)
#define CUDART_INF_F INFINITY
#define STD std
#include <cupy/complex.cuh>
using std::max;
using std::min;
template <typename T> T _floor_divide(T a, T b) { return b ? floorl((long double) a / b) : 0; }
struct { unsigned x; } threadIdx, blockIdx, blockDim;
template <typename T, int, bool, bool> struct CArray {
    T* data;
    T& operator[](long long index) const { return data[index]; }
};
template <typename... T, size_t... k>
void call(void (*kernel)(T...), void** places, std::index_sequence<k...>) {
    kernel(*(T*) places[k]...);
}
template <typename... T> void run(void (*kernel)(T...), void** places, long long threads) {
    for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)
        call(kernel, places, std::index_sequence_for<T...>());
}
"""
_THRUST = "#define THRUST_NAMESPACE_BEGIN namespace thrust {\n#define THRUST_NAMESPACE_END }\n"


def _together(launches):
    """One source for all, since most of a compiler's time goes on the headers."""
    codes = (re.sub(r"#include.*", "", launch.cuda.code) for launch in launches)
    return "\n".join(f"namespace n{k} {{\n{code}\n}}" for k, code in enumerate(codes))


def _headers(cupy):
    return Path(cupy.__file__).parent / "_core/include"


def compile_with_nvrtc(cupy, launches):
    compiler, own = cupy.cuda.compiler, _headers(cupy)
    folders = [own, *(own / "cupy/_cccl" / part for part in ("cub", "thrust", "libcudacxx"))]
    folders += Path(cupy.__file__).parent.parent.glob("nvidia/*/include")
    options = (*launches[0].cuda.options, *(f"-I{folder}" for folder in folders))
    headers = [*cupy._core.core._cupy_header_list, "cupy/float16.cuh"]
    source = "".join(f"#include <{name}>\n" for name in headers) + _together(launches)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            compiler, "_get_arch_for_options_for_nvrtc", lambda _: ("-arch=sm_90", "cubin")
        )
        return compiler.compile_using_nvrtc(source, options, arch="90")[0]


def run_on_the_cpu(cupy, launches, folder):
    """Each launch again, as C++. Returns what each leaves in its arguments."""
    (folder / "thrust/detail/config").mkdir(parents=True)
    (folder / "thrust/detail/config/namespace.h").write_text(_THRUST)
    entries = "".join(
        f'extern "C" void run{k}(void** places, long long threads) '
        f"{{ run(n{k}::{launch.cuda.func_name}, places, threads); }}\n"
        for k, launch in enumerate(launches)
    )
    (folder / "kernels.cpp").write_text(_WITHOUT_CUDA + _together(launches) + entries)
    command = ["c++", "-std=c++17", "-w", "-shared", "-fPIC", "-I.", f"-I{_headers(cupy)}"]
    subprocess.run([*command, "kernels.cpp", "-o", "kernels.so"], cwd=folder, check=True)
    library, results = ctypes.CDLL(str(folder / "kernels.so")), []
    for k, launch in enumerate(launches):
        results.append(arguments := [np.array(arg) for arg in launch.before])
        values = [np.array(a.ctypes.data) if a.ndim else a for a in arguments]
        places = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        library[f"run{k}"](places, ctypes.c_longlong(len(arguments[1])))
    return results
