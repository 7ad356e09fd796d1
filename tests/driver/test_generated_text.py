"""The user's strings and constants mean the same in generated source, live and built."""

import cmath
import math
from types import SimpleNamespace

import numpy as np
import pytest

from adtransform import derivative, vjp
from adtransform.driver.building.module import Export, build_module
from adtransform.driver.guessing.hints import parse_types
from adtransform.emit.references import References

TEXTS = [
    *("a b", "class", "None", "__debug__", "np", "1", "", "#", "é", "\ufb01", "\U0001d4cd"),
    *("it's", '"""', "a\nb", "a\\", "\0", "\ud800", "a'\"\n" * 20),
    *("{0}", "{}", "}", "a list(b), np.c"),
]


def built(function, types, transform=derivative):
    export, scope = Export(transform(function), "slope", parse_types(types, {})), {}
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


@pytest.mark.parametrize("text", TEXTS, ids=ascii)
def test_attributes_keywords_and_function_names(text):
    def f(holder):
        return SimpleNamespace(**{text: getattr(holder, text) ** 2})

    def formatted(x, n):
        return x * len("{}".format(n, **{text: n}))

    f.__name__ = text.encode(errors="ignore").decode()
    slopes = derivative(f)(SimpleNamespace(**{text: 1.5}))
    assert getattr(getattr(slopes, text), text) == 3
    assert derivative(formatted)(1.0, 100) == 3


def test_a_built_function_takes_nothing_richer_for_a_plain_array_or_number():
    class Metres(float):
        pass

    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    slope = built(lambda x, w: x * np.sum(w * w), "x: float, w: float64[:, :]")
    assert slope(np.float32(1), [np.ones(2), (1, np.float64(2))]) == 7
    for w in (masked[None], [masked], [[1.0, np.ma.masked]], np.eye(2).view(np.matrix)):
        with pytest.raises(TypeError, match="not built for"):
            slope(1.0, w)
    for x in (Metres(1), np.timedelta64(1, "s")):
        with pytest.raises(TypeError, match="not built for"):
            slope(x, np.eye(2))
    with pytest.raises(TypeError, match="masked"):
        built(lambda x: x * x, "x: float64[:]", vjp)(np.ones(2))[1](masked)
