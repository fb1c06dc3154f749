"""Levels, trends and cycles: the algebra, the choice, and what the user is told."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skhocc._model.levels import blind_to_levels, without_levels
from tests.dirty import damage
from tests.dirty.damage import BASELINES, RATES, assert_right, hocc, ring
from tests.systems import double_well, lorenz

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning", "error::RuntimeWarning")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(0, 99))
def test_correlators_know_only_their_past_and_sum_to_zero(lengths, seed):
    rng, stretches = np.random.default_rng(seed), np.repeat(np.arange(len(lengths)), lengths)[None]
    weights = rng.choice([0, 0.5, 1], stretches.shape)
    # Each of these series is 1 at a single row, so the result is the filter's matrix.
    matrix = blind_to_levels(np.eye(sum(lengths))[:, None], weights, stretches, False)[:, 0].T
    assert_allclose(np.triu(matrix, 1), 0, atol=1e-12)
    assert_allclose((weights * (stretches == stretches.T)) @ matrix, 0, atol=1e-12)
    assert_allclose(matrix @ (stretches == stretches.T), 0, atol=1e-12)


def test_white_residuals_stay_white_without_their_level():
    matrix = without_levels(np.eye(6)[:, None], np.ones((1, 6), bool), np.zeros((1, 6), int))[:, 0].T
    assert_allclose(matrix @ matrix.T, np.diag([0, 1.2, 1.2, 1.2, 1.2, 1.2]), atol=1e-12)
    assert_allclose(matrix.sum(axis=1), 0, atol=1e-12)


def test_levels_of_any_size_drop_out_exactly():
    settings = {"baseline": {"window": 800}, "lag": 0, "rule": "trapezoid"}
    small, large = (hocc(**settings).fit(damage.subjects(ring(), size=size)) for size in (0, 1000))
    assert_allclose(large.coef_, small.coef_, atol=1e-5)


@pytest.mark.parametrize("spoil", BASELINES)
def test_the_choice_matters_and_can_be_given_again(spoil, recwarn):
    X = spoil(ring())
    model, plain = hocc().fit(X), hocc(baseline=None).fit(X)
    assert np.abs(plain.coef_ - RATES).max() > 1.5 * np.abs(model.coef_ - RATES).max()
    assert (plain.baseline_, plain.coef_.shape) == (None, model.coef_.shape)
    assert_allclose(hocc(baseline=model.baseline_).fit(X).coef_, model.coef_)


def test_the_summary_names_what_was_removed():
    model = hocc().fit(damage.trending(damage.cycling(ring()), size=80))
    assert_right(model)
    assert_allclose(model.baseline_["periods"], [7, np.inf], rtol=1e-3)
    removed = model.summary().facts["Baseline removed"]
    assert all(each in removed for each in ("a level for each run", "a cycle of period", "a straight trend"))


def test_short_subjects_are_not_overdamped_as_by_their_means():
    X = damage.subjects(ring(30_000), length=40, size=0.6)
    assert_right(hocc().fit(X), 0.15)
    centred = hocc(baseline=None, lag=0).fit(X - X.groupby(level=0).transform("mean"))
    assert np.diag(centred.coef_).mean() < -2


@pytest.mark.parametrize(
    ("order", "X"),
    [
        *((1, ring(5000, seed)) for seed in range(4)),
        (1, damage.subjects(ring(), length=50, size=0)),
        (2, lorenz(20_000, measurement_noise=0.5, random_state=0).X),
        (3, double_well(random_state=0).X),
    ],
)
def test_a_clean_record_loses_nothing(order, X):
    assert hocc(order).fit(X).baseline_ is None


@pytest.mark.parametrize(
    "baseline", ["trend", True, {"window": 1}, {"period": 3}, {"periods": [-1]}, {"periods": "a"}]
)
def test_a_wrong_setting_is_refused(baseline):
    with pytest.raises(ValueError, match="baseline must be 'auto', 'cycles', None, or a dict"):
        hocc(baseline=baseline).fit(ring(500))


@pytest.mark.parametrize("as_array", [False, True])
def test_dropouts_do_not_turn_wells_into_levels(as_array):
    for seed in range(6):
        X = double_well(100_000, dt=0.02, measurement_noise=0.05, random_state=seed).X
        X = X.mask(damage.chosen(X, 0.01, seed))
        assert hocc(3, dt=0.02).fit(X.to_numpy() if as_array else X).baseline_ is None


def test_a_subject_keeps_one_level_across_its_dropouts():
    X = damage.subjects(ring())
    whole, gappy = (
        hocc(baseline={"window": 800}).fit(each) for each in (X, X[~damage.chosen(X, 0.02)[:, 0]])
    )
    assert gappy.coef_stderr_.mean() < 1.15 * whole.coef_stderr_.mean()


@pytest.mark.parametrize("seed", range(2))
def test_coloured_noise_is_no_baseline_and_keeps_its_lag_under_one(seed):
    X = double_well(60_000, noise_memory=0.03, random_state=seed).X
    assert hocc(3).fit(X).baseline_ is None
    assert hocc(3, baseline={"window": 937}).fit(X).lag_ >= 8
