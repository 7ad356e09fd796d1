"""Each refusal, in full: the reason, the user's line with its call chain, and a way on."""

import re
import textwrap

import numpy as np
import pytest
import scipy.special

from adtransform import DifferentiationError, derivative, gradient

KEPT = []


def assert_refused(function, message):
    with pytest.raises(DifferentiationError) as caught:
        gradient(function, backend="numpy")(1.5)
    found = re.sub(r'File ".*test_errors\.py", line \d+,', "File ...", str(caught.value))
    assert found == textwrap.dedent(message).strip()


def test_function_without_a_rule_inside_a_helper():
    def field(radius):
        return 2 * scipy.special.struve(0, radius)

    def f(x):
        return field(x) + 1

    assert_refused(
        f,
        """
        no derivative is known for scipy.special.struve
          File ... in f
            return field(x) + 1
                   ^^^^^^^^
          File ... in field
            return 2 * scipy.special.struve(0, radius)
                       ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
        Its second argument depends on `radius`, and it has no Python source to differentiate.
        Give it a rule with custom_jvp, or wrap the argument in stop_gradient to hold it constant.
        """,
    )


def test_value_that_leaves_and_comes_back():
    def f(x):
        KEPT.append(x * x)
        return KEPT.pop()

    assert_refused(
        f,
        """
        this may read back a differentiated value that was stored or printed, without its derivative
          File ... in f
            return KEPT.pop()
                   ^^^^^^^^^^
        Keep the value in a variable, or wrap it in stop_gradient at `KEPT.append(x * x)`.
        """,
    )


def test_value_that_passes_through_text():
    def f(x):
        return float(f"{x}") * x

    assert_refused(
        f,
        """
        the derivative cannot pass through str.format
          File ... in f
            return float(f"{x}") * x
                         ^^^^^^
        Give it a rule with custom_jvp, or wrap the argument in stop_gradient to hold it constant.
        """,
    )


def test_value_that_passes_through_its_bits():
    def f(x):
        values = np.array([x])
        bits = values.view(np.int64)
        return bits.view(np.float64)[0]

    assert_refused(
        f,
        """
        an array cannot be viewed as another type
          File ... in f
            bits = values.view(np.int64)
                   ^^^^^^^^^^^^^^^^^^^^^
        Rewrite this line, or move it to a helper and give that a rule with custom_jvp.
        """,
    )


def test_value_as_a_key():
    def f(x):
        return {x: 1.0}[x] * x

    assert_refused(
        f,
        """
        a differentiated value cannot be the key of a dict
          File ... in f
            return {x: 1.0}[x] * x
                   ^^^^^^^^
        Use stop_gradient(value) as the key.
        """,
    )


def test_eval():
    def f(x):
        return eval("x * x")

    assert_refused(
        f,
        """
        eval, exec, locals and globals cannot be used in a differentiated function
          File ... in f
            return eval("x * x")
                   ^^^^^^^^^^^^^
        Rewrite this line, or move it to a helper and give that a rule with custom_jvp.
        """,
    )


def test_class_defined_inside():
    def f(x):
        class Local:
            pass

        return x

    assert_refused(
        f,
        """
        a class cannot be defined inside a differentiated function
          File ... in f
            class Local:
            ^^^^^^^^^^^^
        Define it outside.
        """,
    )


def test_endless_generator_advanced_by_hand():
    def powers(x):
        while True:
            x = x * x
            yield x

    def f(x):
        terms = powers(x)
        return next(terms) + next(terms)

    assert_refused(
        f,
        """
        a generator without an end cannot be read in several goes
          File ... in f
            terms = powers(x)
                    ^^^^^^^^^
        Read the generator with a single for loop, or make a list of it first.
        """,
    )


def test_floating_point_errors_as_exceptions():
    def f(x):
        with np.errstate(all="raise"):
            return np.log(x)

    slope = derivative(f, backend="numpy")
    assert slope(2.0) == 0.5
    with pytest.raises(FloatingPointError):
        slope(-1.0)


def half_supported(x):
    if x[0] > 0:
        return np.sum(x * x)
    y = np.sin(x)
    return np.sum(y * scipy.special.itstruve0(y * y))


def test_a_value_that_only_a_refused_path_would_record():
    def f(x):
        return np.exp(half_supported(np.cos(x)))

    slope = gradient(f, mode="reverse", backend="numpy")
    assert slope(np.zeros(2)).tolist() == [0, 0]
    with pytest.raises(DifferentiationError, match="itstruve0"):
        slope(np.full(2, 3.0))
