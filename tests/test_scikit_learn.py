import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils import estimator_checks

from skhocc import HOCCRegressor, RegimeSegmenter
from skhocc.basis import AbsoluteBasis, FourierBasis, FunctionBasis, NetworkBasis, PolynomialBasis
from skhocc.model_selection import TruncationSearch
from tests.systems import linear, row_weight_checks

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")

BASES = [
    PolynomialBasis(),
    AbsoluteBasis(),
    NetworkBasis(),
    FourierBasis(per_node=True),
    FunctionBasis(np.tanh),
    PolynomialBasis(1) + FourierBasis(),
    PolynomialBasis(1) * FourierBasis(),
]
ESTIMATORS = [
    HOCCRegressor(),
    HOCCRegressor(PolynomialBasis(1)),
    HOCCRegressor(PolynomialBasis(2), sparse=True),
    RegimeSegmenter(HOCCRegressor(PolynomialBasis(1))),
    TruncationSearch(HOCCRegressor(PolynomialBasis(columns=[0]))),
]


@estimator_checks.parametrize_with_checks(BASES + ESTIMATORS, expected_failed_checks=row_weight_checks)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", BASES + ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("basis", BASES, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_feature_names_and_set_output(basis, check):
    check(type(basis).__name__, basis)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_a_fitted_model_survives_pickle_and_leaves_its_basis_unfitted(basis):
    model = clone(HOCCRegressor(basis)).fit(linear())
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.predict(linear()), model.predict(linear()))
    assert restored.edges().equals(model.edges())
    assert not hasattr(model.basis, "n_features_in_")
