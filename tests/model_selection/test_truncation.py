import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from skhocc import HOCCRegressor, IdentificationWarning
from skhocc.basis import NetworkBasis, PolynomialBasis
from skhocc.model_selection import TruncationSearch
from skhocc.preprocessing import velocities
from tests.systems import autoregression, double_well, lorenz, network

WELL = double_well(100_000, random_state=0)


@pytest.mark.parametrize("noise", [{}, {"noise_memory": 0.005}])
def test_lorenz_converges_at_order_two_with_a_verdict_for_each_node(noise):
    search = TruncationSearch(HOCCRegressor(PolynomialBasis(), sparse=True)).fit(
        lorenz(random_state=0, **noise).X
    )
    assert search.best_order_ == search.best_estimator_.basis.order == 2
    assert search.best_estimator_.sparse
    assert search.node_orders_.to_dict() == {"x": 1, "y": 2, "z": 2}
    conditions = search.results_.query("node == 'z'").groupby("order")[["condition_i", "condition_ii"]].all()
    assert conditions.to_numpy().tolist() == [[False, False], [True, True]]


def test_a_field_with_infinitely_many_powers_converges_at_order_three():
    assert TruncationSearch(HOCCRegressor(NetworkBasis())).fit(network(10, random_state=0).X).best_order_ == 3


@pytest.mark.parametrize("noise", [{}, {"noise_memory": 0.03}])
def test_an_odd_field_is_not_stopped_by_the_even_order_that_adds_nothing(noise):
    X = double_well(100_000, random_state=0, **noise).X
    pipeline = make_pipeline(PolynomialBasis(), HOCCRegressor())
    assert TruncationSearch(pipeline).fit(X, velocities(X)).best_order_ == 3


def test_another_librarys_pipeline_is_judged_by_the_tolerance():
    pipeline = make_pipeline(PolynomialFeatures(), LinearRegression())
    assert (
        TruncationSearch(pipeline, "polynomialfeatures__degree").fit(WELL.X, WELL.drift(WELL.X)).best_order_
        == 3
    )


def test_no_order_converging_is_a_clear_outcome():
    with pytest.warns(IdentificationWarning, match="No order up to 2 has converged for 'x'"):
        search = TruncationSearch(HOCCRegressor(PolynomialBasis()), orders=[1, 2]).fit(WELL.X)
    assert (search.best_order_, search.converged_, search.node_orders_.isna().all()) == (None, False, True)
    with pytest.raises(ValueError, match="No order converged"):
        search.predict(WELL.X)


@pytest.mark.parametrize("form", ["nested", "Pipeline"])
def test_the_search_stops_before_the_terms_outnumber_the_rows(form):
    X = autoregression(0.5, 0.3, 10, 200)
    estimator, y = HOCCRegressor(PolynomialBasis()), None
    if form == "Pipeline":
        estimator, y = make_pipeline(PolynomialBasis(), HOCCRegressor()), velocities(X)
    with pytest.warns(IdentificationWarning, match="Order 3 has too many terms for these rows, so order 1"):
        search = TruncationSearch(estimator).fit(X, y)
    assert (search.best_order_, search.results_.higher_order.max()) == (1, 2)
    with pytest.raises(ValueError, match="Order 2 has too many terms for 39 usable rows"):
        search.fit(X[:40], None if y is None else y[:40])
