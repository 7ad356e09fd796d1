"""A quick run of random programs. For a long one, run tests/support/random_programs.py."""

import random

import pytest
import targets
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from random_programs import check, variants_for

from adtransform.analysis.aliases import Aliases
from adtransform.library.numpy import ufuncs


def quickly(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )


@quickly(12)
@given(st.randoms(use_true_random=False), st.integers(0, 11))
def test_numpy_agrees_with_python_and_the_reference(rng, turn):
    check(rng, variants_for("numpy", turn))


@pytest.mark.slow
@quickly(60)
@given(st.randoms(use_true_random=False), st.integers(0, 3))
def test_native_code_agrees_with_python_and_the_reference(rng, turn):
    check(rng, variants_for("numba", turn))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_the_source_for_numba_agrees_too(seed, monkeypatch):
    targets.through_numba(monkeypatch)
    check(random.Random(seed), variants_for("numba", seed))


def wrong_partial(monkeypatch):
    monkeypatch.setattr(ufuncs.sin, "partials", ufuncs.cos.partials)


def dropped_save(monkeypatch):
    monkeypatch.setattr(Aliases, "overwritten_after", lambda *_: False)


def missed_alias(monkeypatch):
    monkeypatch.setattr(Aliases, "_unite", lambda *_: None)


@pytest.mark.parametrize("plant", [wrong_partial, dropped_save, missed_alias])
def test_planted_faults_are_found(plant, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        for seed in range(60):
            check(random.Random(seed), variants_for("numpy", 0)[:1])
