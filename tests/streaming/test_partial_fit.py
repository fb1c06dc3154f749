import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from skhocc import HOCCRegressor, IdentificationWarning
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.systems import double_well, drift_error, linear, lorenz, network, relative

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")

X = lorenz(4000, dt=0.005, random_state=0).X
FIXED = HOCCRegressor(PolynomialBasis(3), dt=0.005, lag=3, rule="simpson")


def streamed(model, data, cuts, y=None):
    model, bounds = clone(model), [0, *sorted(set(cuts)), len(data)]
    for start, stop in pairwise(bounds):
        model.partial_fit(
            data[start:stop] if isinstance(data, np.ndarray) else data.iloc[start:stop],
            None if y is None else y.iloc[start:stop],
        )
    return model


def assert_same_fit(model, whole):
    assert relative(model.coef_, whole.coef_) < 1e-9
    assert model.summary().facts["Rows"].split()[0] == whole.summary().facts["Rows"].split()[0]


@given(st.lists(st.integers(1, 3999), max_size=12), st.booleans())
def test_any_chunking_gives_the_coefficients_of_fit(cuts, as_array):
    gappy = X.mask(np.isin(np.arange(4000), [700, 701, 2500])[:, None] & X.notna())
    data = gappy.to_numpy() if as_array else gappy
    assert_same_fit(streamed(FIXED, data, cuts), clone(FIXED).fit(data))


def test_single_rows_and_jumps_in_time():
    frame = X.iloc[:700].drop(X.index[400:403])
    assert_same_fit(streamed(FIXED, frame, range(1, len(frame))), clone(FIXED).fit(frame))


@pytest.mark.parametrize(
    ("model", "frame"),
    [
        (HOCCRegressor(NetworkBasis(3), lag=2, rule="trapezoid"), network(6, 5000, random_state=0).X + 3),
        (HOCCRegressor(PolynomialBasis(2), lag=1, rule="euler", correlators=PolynomialBasis(3)), X),
        (
            HOCCRegressor(PolynomialBasis(1), lag=1, rule="euler"),
            linear(1500).set_axis(pd.date_range("1900", periods=1500, freq="MS")),
        ),
        (
            HOCCRegressor(PolynomialBasis(1), lag=1, rule="euler"),
            linear(times=np.cumsum(np.random.default_rng(0).uniform(0.05, 0.15, 1500))),
        ),
        (
            HOCCRegressor(PolynomialBasis(1), lag=1, rule="euler"),
            pd.concat([linear(500, seed) for seed in range(3)], keys=list("abc")).sort_index(level="time"),
        ),
        (
            HOCCRegressor(PolynomialBasis(2), lag=0, rule="euler", inputs="on"),
            linear(1500).assign(on=np.arange(1500) // 900 * np.linspace(1, 2, 1500)),
        ),
    ],
    ids=[
        "per-node terms",
        "own correlators",
        "months",
        "uneven",
        "interleaved trajectories",
        "a term that wakes late",
    ],
)
def test_chunks_agree_with_fit(model, frame):
    assert_same_fit(streamed(model, frame, [400, 402, 1000]), clone(model).fit(frame))


def test_chunks_of_terms_and_velocities():
    model, terms = HOCCRegressor(lag=2, rule="trapezoid"), PolynomialBasis(2).fit_transform(X)
    assert_same_fit(
        streamed(model, terms, [1000, 3000], velocities(X)), clone(model).fit(terms, velocities(X))
    )


def test_lists_add_trajectories_and_fit_can_be_continued():
    parts, model = (
        [linear(400, seed) for seed in range(4)],
        HOCCRegressor(PolynomialBasis(1), lag=1, rule="euler"),
    )
    assert_same_fit(clone(model).fit(parts[:2]).partial_fit(parts[2:]), clone(model).fit(parts))


def test_the_defaults_outlast_coloured_noise_and_keep_honest_errors():
    system = double_well(noise_memory=0.03, random_state=0)
    model = HOCCRegressor(PolynomialBasis(3), sparse=True)
    chunked = streamed(model, system.X, range(60_000, 300_000, 5000))
    assert chunked.lag_ >= 8
    assert drift_error(chunked, system) < 0.12
    assert_allclose(
        chunked.coef_stderr_, model.set_params(lag=chunked.lag_).fit(system.X).coef_stderr_, rtol=0.3
    )


def test_a_model_stays_small_however_many_chunks_it_has_seen():
    states = lorenz(random_state=0).X.to_numpy()
    early, late = (streamed(FIXED, states[:stop], range(1000, stop, 1000)) for stop in (30_000, 150_000))
    assert len(pickle.dumps(late)) < 2 * len(pickle.dumps(early))


def test_a_bad_chunk_spoils_nothing():
    model = streamed(FIXED, X.iloc[:2000], [1000])
    for bad, message in (X.iloc[2000::5], "not sampled as"), (X[["x", "y"]], "feature names"):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(bad)
    assert_same_fit(model.partial_fit(X.iloc[2000:]), clone(FIXED).fit(X))


@pytest.mark.usefixtures("one_thread")
def test_memory_mapped_float32_is_summed_in_float64_without_a_copy(tmp_path):
    states = np.tile(lorenz(random_state=0).X.to_numpy(np.float32), (25, 1))
    np.save(tmp_path / "states.npy", states)
    model = HOCCRegressor(PolynomialBasis(2), dt=0.001, lag=0, rule="trapezoid")
    tracemalloc.start()
    mapped = clone(model).fit(np.load(tmp_path / "states.npy", mmap_mode="r"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < states.nbytes / 3
    assert relative(mapped.coef_, model.fit(states.astype(float)).coef_) < 1e-10


def test_verbose_shows_progress(capsys):
    HOCCRegressor(PolynomialBasis(1), verbose=True).fit(X)
    assert "Summing" in capsys.readouterr().err


def test_memory_that_starts_too_late_for_the_choices_to_be_made_again_is_named():
    model = HOCCRegressor(PolynomialBasis(1), lag=0).fit(linear(5000))
    later = linear(5000, seed=1).rolling(4).mean().dropna()
    with pytest.warns(IdentificationWarning, match="a later chunk"):
        model.partial_fit(later.set_axis(later.index + 1000))
