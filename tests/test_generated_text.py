"""The user's strings and constants mean the same in generated source, live and built."""

import cmath
import math

import numpy as np
import pytest

from adtransform import derivative
from adtransform.driver.building.module import Export, build_module
from adtransform.driver.guessing.hints import parse_types
from adtransform.emit.references import References

TEXTS = [
    *("a b", "class", "None", "__debug__", "np", "1", "", "#", "é", "\ufb01", "\U0001d4cd"),
    *("it's", '"""', "a\nb", "a\\", "\0", "\ud800", "a'\"\n" * 20),
]


def built(function, types):
    export, scope = Export(derivative(function), "slope", parse_types(types, {})), {}
    exec(build_module([export], "origin")[0].encode(), scope)
    return scope["slope"]


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_keys_and_strings(text):
    scales = {text: 3.0}

    def f(p, x, mode=text):
        return p[text] * scales[text] * x if mode == text else x

    for slope in (derivative(f), built(f, f"p: {{{text!a}: float}}, x: float")):
        assert slope({text: 1.0}, 2.0) == {text: 6}


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_a_keyword_is_not_taken_for_a_parameter_of_a_similar_name(text):
    assert derivative(lambda x, **named: x * x * named[text])(1.0, **{text: 2.0}) == 4


def test_a_built_function_says_that_a_key_with_a_quote_is_missing():
    slope = built(lambda x, p: x * p["it's"], """x: float, p: {"it's": float}""")
    with pytest.raises(TypeError, match="not built for"):
        slope(1.0, {})


@pytest.mark.parametrize(
    "value",
    [
        *(-2j, complex(0.0, -2.0), complex(-0.0, 2.0), complex(0.0, -0.0), -math.inf, -0.0),
        *(np.timedelta64(5, "ns"), np.datetime64(5, "ns"), np.dtype(">f8"), np.float32(0.1)),
    ],
    ids=repr,
)
def test_constants_are_exact(value):
    references = References([])
    text, scope = references.constant(value), {}
    exec("\n".join(references.imports.values()), scope)
    assert repr(eval(text, scope | references.objects)) == repr(value)


def test_constants_in_a_derivative():
    below_the_cut = complex(0.0, -0.0)
    slope = derivative(lambda x, n: x * (10**700 % n) * cmath.phase(below_the_cut - n))
    assert slope(1.0, 3) == cmath.phase(below_the_cut - 3)
