"""Published packages, unmodified, at their entry points. Each is skipped unless it is installed.

A case takes the package's module, and returns a function and a point.
"""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest
from differences import assert_close, differences

from adtransform import jacobian

X = np.array([0.0, 0.7, 1.5, 2.1, 3.0, 4.2])
Y = np.array([0.3, 1.1, 0.4, -0.6, 0.2, 0.9])
CASES = {}


def case(package, module, calls):
    def register(make):
        CASES[package] = module, calls, make
        return make

    return register


@case("ambiance", "ambiance", "`Atmosphere`")
def atmosphere(ambiance):
    return lambda km: ambiance.Atmosphere(1e3 * km).density, np.array([1.0, 15.0])


@case("astropy", "astropy", "Quantities and their conversions, `Gaussian1D`, `biweight_location`")
def quantities(astropy):
    u, stats, models = (
        importlib.import_module(f"astropy.{name}") for name in ("units", "stats", "modeling.models")
    )

    def function(x):
        speed = (x[0] * u.km / u.s).to(u.m / u.s).value
        return speed * models.Gaussian1D(2.0, 0.5, x[1])(X) + stats.biweight_location(x)

    return function, Y[:5]


@case("biopython", "Bio.PDB.vectors", "`calc_dihedral`")
def dihedral(vectors):
    point = vectors.Vector

    def function(p):
        return vectors.calc_dihedral(point(p), point(0, 0, 0), point(0, 1, 0), point(0.3, 1, 1))

    return function, Y[:3]


@case("chemicals", "chemicals", "`flash_inner_loop`")
def flash(chemicals):
    ratios = np.array([1.685, 0.742, 0.532])
    return lambda k: chemicals.flash_inner_loop([0.5, 0.3, 0.2], list(k))[0], ratios


@case("colour-science", "colour", "`sRGB_to_XYZ`, `XYZ_to_Lab`")
def lightness(colour):
    return lambda rgb: colour.XYZ_to_Lab(colour.sRGB_to_XYZ(rgb)), np.array([0.7, 0.2, 0.3])


@case("control", "control", "`ss`, `step_response`, `tf`")
def responses(control):
    def function(k):
        plant = control.ss([[0.0, 1.0], [-k, -0.5]], [[0.0], [1.0]], [[1.0, 0.0]], 0.0)
        gain = abs(control.tf([k], [1.0, 2.0, k])(1.5j))
        return gain * control.step_response(plant, np.linspace(0, 2, 6)).y[0, 0]

    return function, 2.0


@case("filterpy", "filterpy.kalman", "`KalmanFilter` and its `log_likelihood`")
def likelihood(kalman):
    def function(noise):
        kf, total = kalman.KalmanFilter(dim_x=2, dim_z=1), 0.0
        kf.F, kf.H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
        kf.Q *= noise[0]
        kf.R *= noise[1]
        for z in Y:
            kf.predict()
            kf.update(z)
            total += kf.log_likelihood
        return total

    return function, np.array([0.1, 0.5])


@case("fluids", "fluids", "`friction_factor`, `TANK`")
def pipework(fluids):
    def function(d):
        tank = fluids.TANK(D=d, L=4.0, horizontal=True)
        return fluids.friction_factor(Re=1e5 * d, eD=1e-4) * tank.V_from_h(0.5)

    return function, 1.2


@case("ht", "ht", "`Nu_conv_internal`")
def convection(ht):
    return lambda prandtl: ht.Nu_conv_internal(Re=1e5, Pr=prandtl, eD=1e-4), 0.7


@case("iapws", "iapws", "`IAPWS97`")
def steam(iapws):
    return lambda t: iapws.IAPWS97(T=100 * t, P=1.0).h, 6.0


@case("numpy-financial", "numpy_financial", "`pmt`, `npv`")
def loan(npf):
    return lambda r: npf.pmt(r / 12, 180, 2e5) + npf.npv(r, [-4e4, 5e3, 8e3, 3e4]), 0.05


@case("pint", "pint", "Quantities and their conversions")
def conversion(pint):
    units = pint.UnitRegistry()
    return lambda v: units.Quantity(v, "km").to("m").magnitude, 3.0


@case("pvlib", "pvlib", "`get_solarposition`, `get_total_irradiance`")
def irradiance(pvlib):
    times = importlib.import_module("pandas").date_range("2020-06-01 10:00", periods=3, freq="h")

    def function(latitude):
        sun = pvlib.solarposition.get_solarposition(times, latitude, 5.0)
        light = 800.0, 700.0, 100.0
        found = pvlib.irradiance.get_total_irradiance(30, 180, sun.zenith, sun.azimuth, *light)
        return found["poa_global"].to_numpy()

    return function, 40.0


@case("py_vollib", "py_vollib.black_scholes", "`black_scholes`")
def option(module):
    return lambda sigma: module.black_scholes("c", 100.0, 95.0, 0.5, 0.01, sigma), 0.2


@case("pyromat", "pyromat", "The enthalpy of an ideal gas")
def enthalpy(pyromat):
    nitrogen = pyromat.get("ig.N2")
    return lambda t: nitrogen.h(T=100 * t), 4.5


@case("scikit-fem", "skfem", "`BilinearForm.assemble`, `condense`, `solve`")
def diffusion(skfem):
    basis = skfem.Basis(skfem.MeshTri().refined(2), skfem.ElementTriP1())
    load, boundary = np.ones(basis.N), basis.get_dofs()

    @skfem.BilinearForm
    def form(u, v, w):
        return (1.0 + w.a * w.x[0]) * np.sum(u.grad * v.grad, axis=0)

    def function(a):
        return skfem.solve(*skfem.condense(form.assemble(basis, a=a), load, D=boundary))

    return function, 0.5


@case(
    "scikit-learn", "sklearn.gaussian_process", "`GaussianProcessRegressor`: likelihood, `predict`"
)
def regression(module):
    kernel = 1.0 * module.kernels.RBF(1.0) + module.kernels.WhiteKernel(0.1)
    model = module.GaussianProcessRegressor(kernel, optimizer=None).fit(X[:, None], Y)
    return lambda x: model.log_marginal_likelihood(x) * model.predict(x[:, None]), Y[1:4]


@case("sgp4", "sgp4.model", "`Satrec`, in its Python form")
def orbit(model):
    satellite = model.Satrec()
    elements = 2.8e-5, 0.0, 0.0, 0.1859, 5.79, 0.6, 0.3373, 0.0472, 6.08
    satellite.sgp4init(model.WGS72, "i", 5, 18441.785, *elements)
    return lambda minutes: np.array(satellite.sgp4_tsince(minutes)[1]), 30.0


@case("tmm", "tmm", "`coh_tmm`")
def coating(tmm):
    depths = [np.inf, 95.0, 60.0, np.inf]
    return lambda n: tmm.coh_tmm("p", [1.0, n, 2.3, 1.52], depths, 0.3, 550.0)["T"], 1.46


@case("uncertainties", "uncertainties", "Arithmetic on `ufloat`")
def spread(module):
    return lambda x: (module.ufloat(x, 0.1) * module.ufloat(3.0, 0.2) + 1).std_dev, 2.0


@case("windpowerlib", "windpowerlib.power_output", "`power_curve`")
def turbine(module):
    speeds = importlib.import_module("pandas").Series([0.4, 1.9, 3.3])
    return lambda k: module.power_curve(k * speeds, X, Y).sum(), 1.1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("package", CASES)
def test_package(package):
    module, _, make = CASES[package]
    function, point = make(pytest.importorskip(module))
    expected = differences(function, (point,))
    for mode in ("forward", "reverse"):
        assert_close(jacobian(function, mode=mode, backend="numpy")(point), expected)


def test_the_docs_list_these_packages():
    page = (Path(__file__).parents[3] / "docs" / "integrations.md").read_text()
    section = page.partition("| Package | Tested calls |\n|---|---|\n")[2].partition("\n\n")[0]
    listed = re.findall(r"^\| (.*) \| (.*) \|$", section, re.MULTILINE)
    assert listed == [(package, calls) for package, (_, calls, _) in CASES.items()]
