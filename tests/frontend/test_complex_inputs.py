"""Derivatives with respect to complex numbers."""

import cmath
import functools

import numpy as np
import pytest

import adtransform as ad
from adtransform import DifferentiationError

Z = np.array([1 + 2j, 0.5 - 1j, -0.3 + 0.4j])
A = np.array([[1, 2j, 0], [0.5 - 1j, 1, 3]])
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]
near = functools.partial(np.testing.assert_allclose, rtol=1e-12)


def misfit(z, scale):
    return scale * np.sum(np.abs(A @ z - 1j) ** 2)


def steepest(z):
    return 2 * A.conj().T @ (A @ z - 1j)


def waves(z):
    return A @ np.exp(z)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_the_gradient_is_the_steepest_ascent(mode, backend):
    in_z, in_scale = ad.gradient(misfit, (0, 1), mode=mode, backend=backend)(Z, 3.0)
    near(in_z, 3 * steepest(Z))
    near(in_scale, misfit(Z, 1.0))
    assert np.isrealobj(in_scale)


@pytest.mark.parametrize("mode", ["auto", "forward", "reverse"])
def test_real_results(mode):
    near(ad.derivative(lambda z: z.real * z.imag**2, mode=mode)(2 + 3j), 9 + 12j)
    near(ad.jacobian(np.abs, mode=mode)(Z), np.diag(Z / np.abs(Z)))


def test_containers_elements_and_single_precision():
    found = ad.gradient(lambda p: p["k"] * abs(p["z"][1]) ** 2)({"z": [1j, 1 + 2j], "k": 2.0})
    near([*found["z"], found["k"]], [0, 4 + 8j, 5])
    near(ad.gradient(misfit, "z[1]")(Z, 1.0), steepest(Z)[1])
    single = ad.gradient(misfit)(Z.astype(np.complex64), 1.0)
    assert single.dtype == np.complex64
    np.testing.assert_allclose(single, steepest(Z), rtol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_products(backend):
    tangent, seed = np.array([1j, 2, 1 - 1j]), np.array([2 - 1j, 0.5j])
    near(ad.jvp(waves, backend=backend)(Z, tangent)[1], A @ (np.exp(Z) * tangent))
    near(ad.vjp(waves, backend=backend)(Z)[1](seed), (A * np.exp(Z)).conj().T @ seed)
    near(ad.hvp(misfit, backend=backend)(Z, tangent, 1.0), 2 * A.conj().T @ A @ tangent)


def test_a_real_tangent_for_a_complex_number():
    near(ad.jvp(lambda z: z.conjugate() * z + z.imag)(1 + 2j, 1.0), (7, 2))


def test_a_real_number_takes_no_complex_tangent():
    with pytest.raises(TypeError, match="expected a real tangent"):
        ad.jvp(np.abs)(np.ones(2), np.array([1j, 1]))


def test_a_gradient_is_complex_even_where_it_could_be_real():
    assert np.iscomplexobj(ad.gradient(lambda z: z.real)(1j))


def test_a_long_list_of_complex_numbers():
    points = [k + 1j for k in range(40)]
    near(ad.gradient(lambda zs: sum(abs(z) ** 2 for z in zs))(points), 2 * np.array(points))


def test_pullbacks_chain_from_a_real_input():
    value, pullback = ad.vjp(lambda x: np.exp(1j * x))(0.3)
    near(pullback(ad.gradient(lambda z: z.imag)(value)), np.cos(0.3))


@pytest.mark.parametrize("backend", BACKENDS)
def test_holomorphic_functions(backend):
    near(ad.jacobian(waves, backend=backend)(Z), A * np.exp(Z))
    near(ad.derivative(cmath.sin, backend=backend)(1 + 2j), cmath.cos(1 + 2j))
    with pytest.raises(DifferentiationError, match="not holomorphic"):
        ad.derivative(lambda z: z * abs(z), backend=backend)(1 + 2j)


def test_higher_orders_of_holomorphic_functions():
    def by_parts(z):
        return np.exp(z.real) * (np.cos(z.imag) + 1j * np.sin(z.imag))

    near(ad.derivative(by_parts, order=2)(1 + 2j), cmath.exp(1 + 2j))
    near(ad.hessian(lambda z: np.sum(z**3))(Z), np.diag(6 * Z))
    near(ad.hvp(lambda z: np.sum(z**3))(Z, 1j * Z), 6j * Z * Z)


def test_the_hessian_product_of_a_complex_result_keeps_its_imaginary_part():
    near(ad.hvp(lambda x: np.exp(1j * x))(0.3, 2.0), -2 * np.exp(0.3j))


def test_a_shortcut_at_a_complex_number():
    def scaled(z):
        return 1.0 + 0j if z == 0 else cmath.exp(z)

    near(ad.derivative(scaled)(0j), 1)


def through_a_rule(z):
    return z * z


@ad.custom_vjp(through_a_rule)
def _rule(z):
    return ad.vjp(lambda w: w * w, wrt=(0,))(z)


@pytest.mark.parametrize(
    ("transform", "function", "reason"),
    [
        (ad.derivative, np.conj, "not holomorphic"),
        (ad.jacobian, lambda z: np.array([z, 1e-20 * z.conjugate()]), "not holomorphic"),
        (ad.hessian, abs, "no single second derivative"),
        (functools.partial(ad.derivative, order=2), abs, "no single second derivative"),
        (functools.partial(ad.hessian, diagonal=True), cmath.exp, "diagonal of a complex"),
        (ad.estimate_error, abs, "complex argument"),
        (ad.gradient, lambda z: through_a_rule(z).real, "not conjugated"),
    ],
)
def test_what_is_ambiguous_is_refused(transform, function, reason):
    with pytest.raises(DifferentiationError, match=reason):
        transform(function)(1 + 2j)


def test_checking_moves_both_parts():
    def imaginary(z):
        return z.imag

    ad.check_derivative(lambda z: (misfit(z, 1.0), waves(z)), Z)
    ad.custom_jvp(imaginary)(lambda z, d_z: (z.imag, -d_z.imag))
    with pytest.raises(AssertionError, match="in 1 entry"):
        ad.check_derivative(imaginary, 1 + 2j)
