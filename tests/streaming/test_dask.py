from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator
from skhocc._runs import partitions
from skhocc.basis import AbsoluteBasis, PolynomialBasis
from skhocc.datasets import make_oscillators
from skhocc.model_selection import RunSplit, TruncationSearch
from tests.systems import drift_error, lorenz, relative

X = lorenz(4000, dt=0.005, random_state=0).X.drop(index=10.0)
FIXED = HOCCRegressor(PolynomialBasis(3), dt=0.005, lag=3, rule="simpson")


@pytest.fixture(scope="module", autouse=True)
def _cluster():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        yield


@pytest.mark.parametrize("chunks", [(3999, 3), (333, 2), ((1500, 1, 0, 2, 1, 2495), 3)])
def test_windows_that_span_chunks_are_counted_once(chunks):
    states = X.to_numpy().copy()
    states[1499] = states[1700, 1] = np.nan
    lazy, whole = clone(FIXED).fit(da.from_array(states, chunks)), clone(FIXED).fit(states)
    assert relative(lazy.coef_, whole.coef_) < 1e-9


def test_a_frame_keeps_its_names_time_and_gaps():
    model = clone(FIXED).set_params(dt=None)
    lazy, whole = clone(model).fit(dd.from_pandas(X, npartitions=20)), model.fit(X)
    assert relative(lazy.coef_, whole.coef_) < 1e-9
    assert lazy.equations() == whole.equations()
    assert_allclose(lazy.predict(dd.from_pandas(X, npartitions=3)), whole.predict(X), rtol=1e-6, atol=1e-6)


def test_the_defaults_work_on_partitions():
    system = lorenz(measurement_noise=0.5, random_state=0)
    lazy, whole = (
        HOCCRegressor(PolynomialBasis(2)).fit(each)
        for each in (dd.from_pandas(system.X, npartitions=12), system.X)
    )
    assert lazy.lag_ == 1
    assert drift_error(lazy, system) < 0.03
    assert np.median(lazy.coef_stderr_ / whole.coef_stderr_) == pytest.approx(1, abs=0.1)


def test_the_noise_is_summed_over_partitions():
    X = lorenz(noise="multiplicative", measurement_noise=0.5, random_state=0).X.iloc[:60_000]
    lazy = dd.from_pandas(X, npartitions=7)
    drift = HOCCRegressor(PolynomialBasis(2), lag=1, rule="trapezoid", weights=None)
    model = NoiseStructureEstimator(AbsoluteBasis(), drift=drift, lag=2, weights=None)
    errors = np.abs(clone(model).fit(lazy).coef_ - model.fit(X).coef_).max(axis=1)
    assert errors.min() < 1e-7  # the others are kept positive, by errors that depend on the blocks
    assert errors.max() < 0.1
    truth = np.array([[0, 0, 50], [60, 0, 0], [0, 30, 0]])
    assert relative(NoiseStructureEstimator(AbsoluteBasis()).fit(lazy).coef_, truth) < 0.03


def test_wrapped_phases_and_their_noise_are_summed_over_partitions():
    system = make_oscillators(3, 80_000, dt=0.01, strength=0.3, noise="additive", random_state=0)
    lazy, model = dd.from_pandas(system.X, npartitions=9), PhaseNetworkEstimator(lag=1, coupling="difference")
    assert relative(clone(model).fit(lazy).predict(system.X), model.fit(system.X).predict(system.X)) < 1e-9
    noise = NoiseStructureEstimator(drift=PhaseNetworkEstimator()).fit(lazy)
    assert_allclose(noise.intercept_, 1, rtol=0.03)
    assert np.array_equal(noise.drift_.adjacency_, system.links)


def test_other_arguments_are_refused():
    with pytest.raises(ValueError, match="pass X alone"):
        clone(FIXED).fit(da.from_array(X.to_numpy()), time=X.index)


def counted(frame, n_partitions):
    """The frame as a Dask collection, and a list with an entry for each time that a partition is computed."""
    calls = []

    def part(rows):
        calls.append(rows[0])
        return frame.iloc[rows[0] : rows[1]]

    bounds = np.linspace(0, len(frame), n_partitions + 1).astype(int).tolist()
    return dd.from_map(part, list(pairwise(bounds)), meta=frame[:0]), calls


@pytest.mark.parametrize("n_partitions", [1, 3, 40])
def test_a_column_that_starts_late_is_fitted_where_it_is_present(n_partitions, monkeypatch):
    monkeypatch.setattr(partitions, "MOST_ROWS", 800)
    late = X.assign(z=X.z.where(X.index > 19))
    lazy = clone(FIXED).set_params(basis__order=2).fit(dd.from_pandas(late, npartitions=n_partitions))
    assert relative(lazy.coef_, clone(lazy).fit(late).coef_) < 1e-7
    with pytest.raises(ValueError, match="'z' is empty"):
        lazy.fit(dd.from_pandas(X.assign(z=np.nan), npartitions=n_partitions))


@pytest.mark.parametrize("is_held", [True, False])
@pytest.mark.parametrize(
    ("estimator", "passes"),
    [(FIXED, 1), (NoiseStructureEstimator(), 2), (TruncationSearch(HOCCRegressor(PolynomialBasis())), 1)],
    ids=["drift", "noise", "truncation"],
)
def test_partitions_are_computed_once_for_the_pilot_and_once_for_each_sum(
    estimator, passes, is_held, monkeypatch
):
    monkeypatch.setattr(partitions, "PILOT_CELLS", partitions.PILOT_CELLS if is_held else 0)
    lazy, calls = counted(X, 6)
    with dask.config.set(scheduler="synchronous"):
        fitted = clone(estimator).fit(lazy)
    assert len(calls) == 6 * (1 if is_held else 1 + passes)
    assert relative(fitted.predict(X), clone(estimator).fit(X).predict(X)) < 0.02


def test_cross_validation_says_why_it_cannot_split():
    with pytest.raises(ValueError, match="Search on a part"):
        GridSearchCV(FIXED, {"lag": [0, 1]}, cv=RunSplit()).fit(dd.from_pandas(X, npartitions=3))
