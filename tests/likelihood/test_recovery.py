"""Equations from short, noisy or coarse series, with nothing set but `sparse`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skhocc import HOCCRegressor, IdentificationWarning, NoiseStructureEstimator, plot, simulate
from skhocc.basis import FunctionBasis, NetworkBasis, PolynomialBasis
from skhocc.preprocessing import velocities
from tests.likelihood.systems import (
    PREDATORS,
    ROSSLER,
    assert_recovers,
    blurred,
    hocc,
    predators,
    predators_drift,
    rossler,
    rossler_drift,
    solved,
)
from tests.systems import double_well, held_input, linear, lorenz, relative

pytestmark = pytest.mark.filterwarnings("error::skhocc.IdentificationWarning", "error::RuntimeWarning")

NOISY = blurred(predators(), 0.1)


@pytest.mark.parametrize("sd", [0, 0.02, 0.2])
def test_a_chaotic_system_gets_exactly_its_terms_from_a_cubic_basis(sd):
    model = hocc(3, sparse=True).fit(blurred(rossler(), sd))
    assert (model.method_, model.dynamics_) == ("likelihood", "flow")
    assert_recovers(model, ROSSLER)
    assert_allclose(model.measurement_noise_, sd**2, rtol=0.2)


@pytest.mark.parametrize(
    "X",
    [
        blurred(predators(25), 0.01),
        blurred(solved(predators_drift, [1, 1], np.sort(np.random.default_rng(0).uniform(0, 20, 120))), 0.03),
        NOISY.mask(np.random.default_rng(0).random(NOISY.shape) < 0.25),
        predators() * np.random.default_rng(0).normal(1, 0.05, (200, 2)),
        [
            blurred(solved(predators_drift, [1 + run / 4, 1], np.arange(12) * 0.15), 0.05, run)
            for run in range(25)
        ],
        blurred(predators(100_000), 0.3),
    ],
    ids=["six rows a cycle", "uneven", "missing cells", "in proportion", "short runs", "oversampled"],
)
def test_other_kinds_of_record_give_the_same_terms(X):
    assert_recovers(hocc(2, sparse=True).fit(X), PREDATORS)


def test_more_rows_give_smaller_errors_past_the_limit_of_cost():
    errors = [
        hocc(2).fit(blurred(predators(n_rows), 0.3)).summary().diagnostics.relative_error.mean()
        for n_rows in (1000, 10_000, 100_000)
    ]
    assert_allclose(np.divide(errors[:-1], errors[1:]), np.sqrt(10), rtol=0.3)


@pytest.mark.parametrize(
    "basis",
    [PolynomialFeatures(2), FunctionBasis({"root": np.sqrt, "own": lambda a: a, "both": np.multiply})],
    ids=["foreign", "functions"],
)
def test_any_basis_will_do(basis):
    model = HOCCRegressor(basis, sparse=True).fit(NOISY)
    assert (model.method_, len(model.coefficients())) == ("likelihood", 4)
    assert (
        relative(model.predict(predators()), np.transpose(predators_drift(*predators().T.to_numpy()))) < 0.03
    )


def test_per_node_terms_are_told_apart():
    X = solved(lambda x, y: (y + 0.3 * x - 0.5 * x**3, -x - 0.1 * y**2), [2, 0], np.arange(300) * 0.1)
    truth = {("x", "x"): 0.3, ("x", "y"): 1, ("x", "x^3"): -0.5, ("y", "x"): -1, ("y", "y^2"): -0.1}
    assert_recovers(HOCCRegressor(NetworkBasis(3), sparse=True).fit(blurred(X, 0.02)), truth)


@pytest.mark.parametrize("kind", ["smooth", "held"])
def test_an_input_drives_the_path_between_its_samples(kind):
    times = np.arange(200) * 0.3
    if kind == "smooth":
        x = solve_ivp(lambda t, x: 2 * np.sin(1.7 * t) - x, times[[0, -1]], [0], t_eval=times, rtol=1e-9).y[0]
        X = pd.DataFrame({"x": x, "u": np.sin(1.7 * times)}, times)
    else:
        X = held_input(np.repeat(np.random.default_rng(0).standard_normal(50), 4), 0.3)
    model = hocc(2, inputs="u", sparse=True).fit(X.assign(x=blurred(X.x, 0.05)))
    assert model.method_ == "likelihood"
    assert_recovers(model, {("x", "x"): -1, ("x", "u"): 2})


def test_a_chaotic_map_is_freed_of_its_measurement_noise():
    x = [0.3]
    for _ in range(400):
        x.append(3.8 * x[-1] * (1 - x[-1]))
    model = hocc(2, sparse=True).fit(blurred(pd.DataFrame({"x": x}), 0.015))
    assert (model.dynamics_, model.method_) == ("map", "likelihood")
    assert_recovers(model, {("x", "x"): 2.8, ("x", "x^2"): -3.8})


def test_a_nonlinear_system_that_noise_drives_is_not_biased():
    fits = [
        hocc(3, method="likelihood").fit(
            double_well(4000, dt=0.1, measurement_noise=0.25, random_state=seed).X
        )
        for seed in range(8)
    ]
    assert_allclose(np.mean([each.coef_[0] for each in fits], axis=0), [1, 0, -1], atol=0.1)
    assert_allclose(np.mean([each.summary().diagnostics.process_noise for each in fits]), 0.5, rtol=0.06)


def test_random_times_a_relaxation_time_apart_give_the_rate():
    times = np.random.default_rng(0).exponential(1, 4000).cumsum()
    assert hocc().fit(linear(matrix=-np.eye(1), times=times)).coef_[0, 0] == pytest.approx(-1, abs=0.08)


@pytest.mark.parametrize("method", ["auto", "correlations"])
def test_a_solvers_error_is_no_term(method):
    X = solved(rossler_drift, [3, -2, 0.2], np.arange(3000) * 0.02, rtol=1e-3)
    assert set(hocc(2, sparse=True, method=method).fit(X).coefficients().index) == set(ROSSLER)


@pytest.mark.parametrize("method", ["likelihood", "correlations"])
def test_under_a_conservation_law_the_sparsest_model_is_taken(method):
    X = solved(
        lambda x, y, z: (-0.9 * x * y, 0.9 * x * y - 0.3 * y, 0.3 * y), [0.98, 0.02, 0], np.arange(400) * 0.1
    )
    truth = {("x", "x y"): -0.9, ("y", "y"): -0.3, ("y", "x y"): 0.9, ("z", "y"): 0.3}
    assert_recovers(hocc(2, sparse=True, method=method).fit(X), truth)


def test_an_exact_conservation_law_gives_the_sparsest_model():
    X = solved(
        lambda s, i, r: (-s * i / 2, s * i / 2 - i / 10, i / 10), [0.99, 0.01, 0], np.linspace(0, 60, 120)
    )
    truth = {("x", "x y"): -0.5, ("y", "x y"): 0.5, ("y", "y"): -0.1, ("z", "y"): 0.1}
    assert hocc(2, sparse=True).fit(X).coefficients().estimate.to_dict() == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize(
    "X",
    [
        predators()
        + np.random.default_rng(0).multivariate_normal([0, 0], [[0.01, 0.006], [0.006, 0.01]], 200),
        blurred(predators(60_000), 0.3).mask(np.random.default_rng(1).random((60_000, 2)) < [0.05, 0]),
    ],
    ids=["shared measurement noise", "long, with holes"],
)
def test_the_likelihood_is_kept_where_it_is_sound(X):
    assert_recovers(model := hocc(2, sparse=True).fit(X), PREDATORS)
    assert model.method_ == "likelihood"


def test_a_foreign_basis_is_followed_beyond_the_samples_and_loses_its_own_constant():
    X = blurred(predators(30), 0.01)
    own, foreign = hocc(2, sparse=True).fit(X), HOCCRegressor(PolynomialFeatures(2), sparse=True).fit(X)
    assert_allclose(foreign.coef_[:, 1:], own.coef_, atol=1e-4)
    assert foreign.dropped_terms_.tolist() == ["1"]


def test_a_long_chaotic_map_is_still_rid_of_its_measurement_noise():
    state = 0.1, 0.1
    path = pd.DataFrame(
        [state := (1 - 1.4 * state[0] ** 2 + state[1], 0.3 * state[0]) for _ in range(10_000)]
    )
    model = hocc(2).fit(blurred(path, 0.02 * path.std()))
    assert_allclose(model.coef_, [[-1, 1, -1.4, 0, 0], [0.3, -1, 0, 0, 0]], atol=0.02)
    assert model.method_ == "likelihood"


def test_terms_that_the_data_cannot_choose_between_are_shown():
    X = blurred(solved(lambda x: [x * (1 - x / 4)], [3], np.arange(100) * 0.05), 0.03)
    with pytest.warns(IdentificationWarning, match="Other terms fit about as well"):
        model = hocc(3, sparse=True).fit(X)
    assert sum("times as likely" in note for note in model.summary().notes) >= 2


def test_coloured_noise_keeps_the_correlations_and_a_demanded_likelihood_says_why(recwarn):
    X = double_well(240, dt=0.1, noise_memory=0.15, random_state=0).X
    assert any("not white" in note for note in hocc(3, method="likelihood").fit(X).summary().notes)
    assert (
        hocc(3).fit(X).summary().facts["Method"] == "correlations; the likelihood left coloured innovations"
    )


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize(
    "setting", [{"lag": 1}, {"tau": 0.1}, {"rule": "simpson"}, {"correlators": PolynomialBasis()}], ids=str
)
def test_the_papers_parameters_ask_for_the_papers_method(setting):
    assert hocc(2, **setting).fit(NOISY).method_ == "correlations"


def test_long_records_that_noise_drives_keep_the_correlations():
    assert hocc(2).fit(lorenz(measurement_noise=0.5, random_state=0).X).method_ == "correlations"
    assert hocc().fit(linear()).method_ == "correlations"


@pytest.mark.parametrize("seed", range(3))
def test_many_rows_make_up_for_faint_correlators_and_are_all_used(seed):
    model = hocc(3).fit(double_well(400_000, dt=0.05, measurement_noise=0.35, random_state=seed).X)
    assert model.method_ == "correlations"
    assert model.coef_stderr_.max() < 0.06


@pytest.mark.parametrize("seed", range(4))
def test_the_longest_of_random_steps_do_not_pass_for_noise(seed):
    times = np.sort(np.random.default_rng(seed).uniform(0, 100, 1000))
    assert_recovers(hocc(2, sparse=True).fit(solved(rossler_drift, [3, -2, 0.2], times)), ROSSLER)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("X", [NOISY, blurred(linear(400), 0.4)], ids=["undriven", "driven"])
def test_refitting_with_the_choices_fixed_gives_the_same_fit(X, sparse):
    model = hocc(2 if X is NOISY else 1, sparse=sparse).fit(X)
    automatic = [name for name, value in model.get_params(deep=False).items() if str(value) == "auto"]
    again = clone(model).set_params(**{name: getattr(model, f"{name}_") for name in automatic}).fit(X)
    assert again.method_ == "likelihood"
    assert_allclose(again.coef_, model.coef_, rtol=1e-9)


@pytest.mark.parametrize("factor", [1e-6, 1e5])
def test_units_do_not_matter(factor):
    model, scaled = (
        hocc(2, sparse=True).fit(each) for each in (NOISY, (NOISY * [factor, 1]).set_axis(NOISY.index * 60))
    )
    assert_allclose(scaled.predict(NOISY * [factor, 1]) * 60 / [factor, 1], model.predict(NOISY), atol=1e-3)


def test_all_that_stands_on_a_fit_works_on_the_likelihoods(capsys):
    model = pickle.loads(pickle.dumps(hocc(2, sparse=True, verbose=True).fit(NOISY)))
    assert "Likelihood" in capsys.readouterr().err
    assert model.summary().facts["Process noise"] == "none"
    assert model.edges().significant.all()
    assert_allclose(model.fixed_points().query("x > 1")[["x", "y"]], [[2.5, 1.5]], rtol=0.02)
    assert relative(simulate(model, x0=model.states(NOISY).iloc[0], n_steps=199), predators()) < 0.02
    assert model.score(NOISY) > hocc().fit(predators(), velocities(predators())).score(NOISY)
    assert 0 in model.lag_evidence_.index
    assert plot.lag(model).lines
    assert model.partial_fit(blurred(predators(), 0.1, 1)).method_ == "correlations"
    plt.close("all")


def test_the_noise_can_be_read_from_its_residuals():
    X = blurred(linear(2000), 0.2)
    drift = hocc().fit(X)
    assert drift.method_ == "likelihood"
    assert_allclose(NoiseStructureEstimator(drift=FrozenEstimator(drift)).fit(X).intercept_, 1, rtol=0.2)


def test_states_fill_missing_cells_and_are_far_nearer_the_truth():
    holed = NOISY.mask(np.random.default_rng(0).random(NOISY.shape) < 0.1)
    holed.iloc[50] = np.nan
    model = hocc(2, sparse=True).fit(NOISY)
    states = model.states(holed)
    assert states.isna().equals(holed.isna().all(axis=1).to_frame("x").assign(y=lambda each: each.x))
    assert np.nanstd(states - predators()) < 0.1 / 3
    ax = plot.states(model, holed, "y")
    assert_allclose(ax.lines[-1].get_ydata(), states.y)
    plt.close("all")


def test_states_follow_a_long_fit_by_correlations():
    system = lorenz(30_000, measurement_noise=1.0, random_state=0)
    model = hocc(2, method="correlations").fit(system.X)
    assert np.std(model.states(system.X).to_numpy() - np.asarray(system.states)) < 0.37  # the limit is 0.33


def test_support_can_name_the_constant():
    support = {"x": ["y", "z"], "y": ["x", "y"], "z": ["1", "z", "x z"]}
    for method in "correlations", "likelihood":
        assert_recovers(hocc(2, support=support, method=method).fit(blurred(rossler(), 0.01)), ROSSLER)
    noise = NoiseStructureEstimator(PolynomialBasis(), support={"u": ["1"], "v": ["u^2"]}).fit(linear())
    assert list(noise.coefficients().index) == [("u", "1"), ("v", "u^2")]
    with pytest.raises(ValueError, match="fit_intercept is False"):
        hocc(2, support=support, fit_intercept=False).fit(rossler())


@pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")
@pytest.mark.parametrize(
    ("estimator", "X", "y", "message"),
    [
        (hocc(method="kalman"), NOISY, None, "method must be one of"),
        (
            make_pipeline(PolynomialBasis(), HOCCRegressor(method="likelihood")),
            NOISY,
            velocities(NOISY),
            "nested form",
        ),
        (hocc(3, method="likelihood"), NOISY[:15], None, "twice as many rows"),
        (
            hocc(method="likelihood"),
            np.random.default_rng(0).normal(size=(500, 60)).cumsum(0),
            None,
            "is limited to",
        ),
    ],
)
def test_what_the_likelihood_cannot_do_is_refused(estimator, X, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)
