"""A built module carries the kernels that the slopes of special functions call."""

from commands import cli  # noqa: F401
from test_build import assert_holds, build  # noqa: F401

TERMS = (
    "special.betaln(x, 30.0) + special.poch(-x, 2.2) + special.i0e(40 * x) + special.erfcx(9 * x)"
    " + special.kve(2, 90 * x) + special.gammainc(2, x) + special.betainc(2, 3, x)"
    " + special.voigt_profile(x, x, x) + special.ellipkinc(x, x) + special.gammaln(-x)"
    " + special.gammainc(x, 2) + special.betainc(x, 3, 0.4) + special.jv(x, 2) + special.iv(-x, 2)"
)


def test_kernels_are_embedded(build):  # noqa: F811
    script = f"""
        from scipy import special
        f = lambda x: {TERMS}
        assert_allclose(f_dx(0.7), (f(0.7 + 1e-6) - f(0.7 - 1e-6)) / 2e-6, rtol=1e-7)
    """
    assert_holds(build(f"def f(x: float):\n    return {TERMS}\n", "f"), script)
