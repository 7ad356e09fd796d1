"""ndimage's filters and resampling, recursive filters with a state, and rotations."""

import numpy as np
import pytest
from agreement import assert_agrees
from differences import assert_close
from scipy import ndimage, signal
from scipy.spatial.transform import Rotation

from adtransform import DifferentiationError, gradient, hessian, jacobian, jvp, value_and_gradient

IMAGE = np.sin(np.arange(1.0, 21.0) ** 2).reshape(4, 5)
SIGNAL = np.sin(np.arange(1.0, 41.0) ** 2)
POINT = np.array([1.0, 2.0, -0.5])
SECTIONS = signal.butter(4, 0.3, output="sos")
MODES = ["constant", "grid-constant", "grid-wrap", "mirror", "nearest", "reflect", "wrap"]


def assert_linear(function, x):
    """Against the matrix that SciPy itself gives, a column at a time."""
    units = np.eye(x.size).reshape(-1, *x.shape)
    weights = np.cos(np.arange(function(x).size)).reshape(function(x).shape)

    def loss(x):
        return np.sum(weights * function(x))

    value, slopes = value_and_gradient(loss, mode="reverse", backend="numpy")(x)
    assert_close(value, loss(x), rtol=1e-11)
    assert_close(slopes, np.array([loss(unit) - loss(0 * x) for unit in units]), rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_each_boundary_mode(mode):
    def blurred_and_sampled(x):
        blurred = ndimage.gaussian_filter1d(x, 2.0, mode=mode, cval=0.3)
        return ndimage.map_coordinates(blurred, [np.arange(-50, 90, 0.7)], mode=mode, cval=0.4)

    assert_linear(blurred_and_sampled, SIGNAL)


@pytest.mark.slow
def test_an_image_in_the_shift_of_its_coordinates():
    where = np.array([[2.0, 1.0], [2.0, 3.0]])
    assert_agrees(
        lambda shift: ndimage.map_coordinates(IMAGE, where + shift[:, None], order=1) ** 2,
        (np.array([0.3, -0.4]),),
    )


@pytest.mark.slow
def test_filters_that_are_read_from_scipys_source_write_to_their_outputs():
    assert_linear(lambda image: ndimage.sobel(ndimage.laplace(image)), IMAGE)


def test_a_tiny_change_in_the_weights_is_not_taken_for_none():
    change = np.array([[1.0, 2.0], [-3.0, 5.0]])
    pushed = jvp(lambda weights: ndimage.correlate(IMAGE, weights), backend="numpy")
    slope = pushed(np.ones((2, 2)), 1e-30 * change)[1]
    assert_close(1e30 * slope, ndimage.correlate(IMAGE, change), rtol=1e-12)


@pytest.mark.slow
def test_a_weight_of_zero_passes_over_nan():
    row = np.array([[1.0, np.nan, 2.0, 3.0]])
    pushed = jvp(lambda s: ndimage.correlate(s * row, [[1.0, 0.0, 1.0]])[0, 1], backend="numpy")
    assert pushed(2.0, 1.0) == (6.0, 3.0)


def test_a_call_on_constants_stays_scipys_own():
    counts = np.array([0, 9, 2, 7])
    slopes = gradient(lambda x: x @ ndimage.gaussian_filter(counts, [1.0]), backend="numpy")
    assert_close(slopes(np.ones(4)), ndimage.gaussian_filter(counts, 1.0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: ndimage.gaussian_filter1d(1j * x, 1.0).imag, "complex numbers"),
        (lambda x: ndimage.median_filter(x * [1, np.nan, 1], 3), "rank of NaN"),
        (lambda x: Rotation.from_rotvec(0 * x).as_euler("zxz"), "gimbal lock"),
        (lambda x: signal.find_peaks(x, height=0)[1]["peak_heights"], "no derivative"),
    ],
)
def test_what_has_no_derivative_is_refused(function, reason):
    with pytest.raises(DifferentiationError, match=reason):
        jacobian(function, backend="numpy")(POINT)


@pytest.mark.slow
def test_a_signal_filtered_in_blocks_is_the_signal_filtered_whole():
    def in_blocks(x):
        state, blocks = np.zeros((2, 2)), []
        for start in range(0, len(x), 13):
            block, state = signal.sosfilt(SECTIONS, x[start : start + 13], zi=state)
            blocks.append(block)
        return np.concatenate(blocks)

    assert_linear(in_blocks, SIGNAL)


def test_a_rotation_vector_is_smooth_at_zero():
    slopes = jacobian(lambda w: Rotation.from_rotvec(w).apply(POINT), backend="numpy")
    assert_close(slopes(np.zeros(3)), np.cross(np.eye(3), POINT).T, rtol=1e-14)


@pytest.mark.slow
def test_the_logarithm_of_a_rotation_undoes_its_exponential_at_zero():
    curvature = hessian(lambda w: np.sum(Rotation.from_rotvec(w).as_rotvec() ** 2), backend="numpy")
    assert_close(curvature(np.zeros(3)), 2 * np.eye(3), rtol=1e-14)


@pytest.mark.slow
def test_a_rotation_matrix_that_is_already_orthogonal():
    matrix = Rotation.from_rotvec(POINT).as_matrix()
    assert_agrees(lambda m: Rotation.from_matrix(m).as_euler("ZYX"), (matrix,))
