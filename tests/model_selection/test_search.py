import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis
from skhocc.model_selection import RunSplit, one_standard_error
from skhocc.preprocessing import velocities
from tests.systems import double_well, linear


def pipeline():
    return Pipeline([("basis", PolynomialBasis()), ("hocc", HOCCRegressor())])


@pytest.mark.parametrize("form", ["nested", "pipeline"])
@pytest.mark.parametrize(
    ("noise", "lags"), [({}, [0, 1]), ({"measurement_noise": 0.05}, [1]), ({"noise_memory": 0.03}, [12])]
)
def test_a_plain_search_finds_the_order_and_the_lag(form, noise, lags):
    X = double_well(100_000, random_state=0, **noise).X
    estimator, name, y = (
        (HOCCRegressor(PolynomialBasis()), "lag", None)
        if form == "nested"
        else (pipeline(), "hocc__lag", velocities(X))
    )
    best = GridSearchCV(estimator, {"basis__order": [1, 3, 5], name: [0, 1, 12, 60]}).fit(X, y).best_params_
    assert best["basis__order"] == 3
    assert best[name] in lags


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
def test_folds_of_twenty_rows_prefer_the_simple_model():
    grid = {"basis__order": [1, 2, 3], "lag": [0, 5]}
    picks = [
        GridSearchCV(HOCCRegressor(PolynomialBasis()), grid).fit(linear(100, seed, dt=0.3)).best_params_
        for seed in range(5)
    ]
    assert picks.count({"basis__order": 1, "lag": 0}) >= 4


def test_the_score_has_no_units_and_is_the_same_in_both_forms():
    frame, settings = linear(), {"lag": 1, "rule": "trapezoid"}
    nested = HOCCRegressor(PolynomialBasis(), **settings).fit(frame).score(frame)
    scaled = (frame * [1e-6, 1e4]).set_axis(frame.index * 60)
    assert HOCCRegressor(PolynomialBasis(), **settings).fit(scaled).score(scaled) == pytest.approx(
        nested, rel=1e-6
    )
    piped = pipeline().set_params(hocc__lag=1, hocc__rule="trapezoid").fit(frame, velocities(frame))
    assert piped.score(frame, velocities(frame)) == pytest.approx(nested, rel=1e-6)


def test_time_is_routed_to_fit_and_score_of_arrays():
    frame = linear()
    with sklearn.config_context(enable_metadata_routing=True):
        model = HOCCRegressor(PolynomialBasis(1)).set_fit_request(time=True).set_score_request(time=True)
        routed = cross_val_score(model, frame.to_numpy(), params={"time": frame.index.to_numpy()})
        assert np.isfinite(cross_val_score(pipeline(), frame, velocities(frame))).all()
    assert_allclose(routed, cross_val_score(HOCCRegressor(PolynomialBasis(1)), frame))


def test_two_jobs_give_the_scores_of_one():
    serial, parallel = (
        cross_val_score(pipeline(), linear(), velocities(linear()), n_jobs=jobs) for jobs in (1, 2)
    )
    assert_allclose(parallel, serial)


def test_folds_keep_runs_whole():
    frame = pd.concat([linear(size) for size in (90, 120, 80, 110, 100, 95)], keys=range(6))
    subject = frame.index.get_level_values(0)
    folds = list(RunSplit(3).split(frame))
    assert [sorted(set(subject[test])) for _, test in folds] == [[0, 1], [2, 3], [4, 5]]
    assert all(len(train) + len(test) == len(frame) for train, test in folds)


def test_a_cut_through_a_run_leaves_a_gap():
    folds = list(RunSplit(4, gap=7).split(linear(200)))
    assert np.concatenate([test for _, test in folds]).tolist() == list(range(200))
    assert all(np.abs(train[:, None] - test).min() == 8 for train, test in folds)


def test_a_list_is_split_between_its_trajectories():
    scores = cross_val_score(
        HOCCRegressor(PolynomialBasis(1)), [linear(300, seed) for seed in range(4)], cv=RunSplit(2)
    )
    assert np.all((scores > -0.1) & (scores < 0))


def test_one_standard_error_takes_the_simplest_of_the_near_best():
    scores = np.array(
        [[-9, -9, -9], [-1.2, -0.9, -1.0], [-1.0, -1.1, -0.9], [-1.1, -1.2, -0.7], [np.nan] * 3]
    )
    results = {f"split{fold}_test_score": scores[:, fold] for fold in range(3)}
    results["params"] = [
        {"basis__order": order, "lag": lag} for order, lag in [(1, 0), (2, 1), (3, 0), (2, 5), (0, 0)]
    ]
    assert one_standard_error(results) == 1
    search = GridSearchCV(
        HOCCRegressor(PolynomialBasis(), lag=0), {"basis__order": [3, 2, 1]}, refit=one_standard_error
    )
    assert search.fit(linear()).best_estimator_.basis.order == 1
