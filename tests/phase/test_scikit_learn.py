import pickle

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skhocc import PhaseNetworkEstimator
from skhocc.basis import PhaseCouplingBasis
from skhocc.preprocessing import PhaseExtractor
from tests.phase.systems import distorted, driven, sine
from tests.systems import row_weight_checks

pytestmark = pytest.mark.filterwarnings("ignore::skhocc.IdentificationWarning")

TRANSFORMERS = [PhaseCouplingBasis(1), PhaseExtractor()]
ESTIMATORS = [*TRANSFORMERS, PhaseNetworkEstimator(1, check_phases=False)]


def expected_failures(estimator):
    checks = "check_methods_sample_order_invariance", "check_methods_subset_invariance"
    return (
        dict.fromkeys(checks, "A phase depends on the rows around it.")
        if isinstance(estimator, PhaseExtractor)
        else row_weight_checks(estimator)
    )


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_feature_names_and_set_output(transformer, check):
    getattr(estimator_checks, check)(type(transformer).__name__, transformer)


def test_a_pipeline_from_signals_survives_pickle_and_parallel_folds():
    signals = distorted(driven((1, 1.3), 4000, sine(0.6)))
    pipeline = make_pipeline(PhaseExtractor(), PhaseNetworkEstimator(1))
    scores = cross_val_score(pipeline, signals, cv=2, n_jobs=2, error_score="raise")
    assert np.all((scores > -0.01) & (scores < 0))
    restored = pickle.loads(pickle.dumps(pipeline.fit(signals)))
    assert restored[-1].edges().equals(pipeline[-1].edges())
    assert restored[-1].time_unit_ == "unit of time"
