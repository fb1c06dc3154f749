import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator
from skhocc.basis import AbsoluteBasis, PolynomialBasis
from skhocc.datasets import make_oscillators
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
    states[1499, 1] = np.nan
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
    lazy, model = (
        dd.from_pandas(X, npartitions=7),
        NoiseStructureEstimator(
            AbsoluteBasis(), drift=HOCCRegressor(PolynomialBasis(2), lag=1, rule="trapezoid"), lag=2
        ),
    )
    assert relative(clone(model).fit(lazy).coef_, model.fit(X).coef_) < 1e-9
    assert relative(NoiseStructureEstimator(AbsoluteBasis()).fit(lazy).coef_, model.coef_) < 0.05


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
