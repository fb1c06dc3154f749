"""The paper's self-consistent check of the truncation order."""

from numbers import Real
from typing import Any, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_scalar, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from skhocc._estimators.base import DriftEstimator
from skhocc._estimators.noise.estimator import NoiseStructureEstimator
from skhocc._runs import read_table
from skhocc._runs.source import Source
from skhocc._runs.table import is_lazy, listing
from skhocc._warnings import quiet, warn
from skhocc.model_selection._trials import LOOK_AHEAD, Trials, verdicts_of


class TruncationSearch(MetaEstimatorMixin, BaseEstimator):
    """Find the lowest order that two higher ones do not change.

    An order has converged for a node if the node's fitted function differs from those of the next two
    orders by no more than the sampling error of the difference, with no new term significant, or by
    less than ``tol``. Orders are compared under the automatic choices, such as the lag, that the highest of
    them makes. The search stops at the first order that has converged for every node, or where the terms
    would outnumber the rows. A Dask collection is searched on its pilot rows, and then fitted whole.

    Parameters
    ----------
    estimator : estimator or Pipeline
    param_name : str, default="basis__order"
        The parameter that sets the order. An estimator with an ``order`` of its own needs none.
    orders : sequence of int, default=(1, 2, 3, 4, 5)
        The candidates. Up to two orders past the highest are fitted to check it.
    tol : float, default=0.02
        A change that is negligible, relative to the rms of the function.
    alpha : float, default=0.01
        The chance that sampling error alone rejects an order, over all nodes.

    Attributes
    ----------
    best_order_ : int or None
        None, with a warning, if no order converged.
    best_estimator_ : estimator or None
        ``estimator``, refitted at that order.
    converged_ : bool
    node_orders_ : Series
        The lowest order that converged for each node; missing where none did.
    results_ : DataFrame
        A row for each ``order``, ``higher_order`` and ``node``: the relative ``change``, its
        ``change_stderr`` and ``p_value``; the paper's ``condition_i`` (the old coefficients stay) and
        ``condition_ii`` (the new ones are zero); whether the two orders agree (``agrees``); and whether
        both higher orders do (``converged``).
    coefficients_ : DataFrame
        For the same pairs of orders, each term's ``estimate``, ``higher_estimate`` and ``higher_stderr``.

    Examples
    --------
    >>> from skhocc import HOCCRegressor
    >>> from skhocc.basis import PolynomialBasis
    >>> from skhocc.datasets import make_double_well
    >>> from skhocc.model_selection import TruncationSearch
    >>> X = make_double_well(50_000, random_state=0).X
    >>> TruncationSearch(HOCCRegressor(PolynomialBasis())).fit(X).best_order_
    3
    """

    def __init__(
        self,
        estimator: Any,
        param_name: str = "basis__order",
        orders: Any = (1, 2, 3, 4, 5),
        *,
        tol: float = 0.02,
        alpha: float = 0.01,
    ) -> None:
        self.estimator = estimator
        self.param_name = param_name
        self.orders = orders
        self.tol = tol
        self.alpha = alpha

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Fit rising orders until one has converged. All arguments go to the estimator's ``fit``."""
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
        orders = sorted(set(self.orders))
        if not orders:
            raise ValueError("orders is empty.")
        params = process_routing(self, "fit", **fit_params).estimator.fit if _is_routed() else fit_params
        whole = X
        if is_lazy(X) and isinstance(self.estimator, DriftEstimator | NoiseStructureEstimator):
            X = (whole := Source(X, y, **params)).pilot[0]
        table = read_table(X)
        trials = Trials(self._at, X, y, params, self.alpha, self.tol)
        with quiet():  # low orders are meant to fail
            results, coefficients, too_high = trials.climb(orders, table)
        verdicts = verdicts_of(results)
        best_order = next((order for order in verdicts.index if verdicts.loc[order].all()), None)
        shortage = f"Order {too_high} has too many terms for these rows"
        if best_order is None:
            advice = "Try higher orders or another kind of basis" if too_high is None else shortage
            warn(
                f"No order up to {verdicts.index[-1]} has converged for "
                f"{listing(verdicts.columns[~verdicts.iloc[-1]])}, so best_order_ is None. {advice}; "
                "results_ has the changes."
            )
        elif results["higher_order"][results["order"] == best_order].nunique() < LOOK_AHEAD:
            warn(f"{shortage}, so order {best_order} was checked against one higher order alone.")
        best_estimator = None if best_order is None else self._at(best_order).fit(whole, y, **params)
        table.register(self)
        self.best_order_, self.best_estimator_, self.converged_ = (
            best_order,
            best_estimator,
            best_order is not None,
        )
        self.node_orders_ = verdicts.idxmax().where(verdicts.any()).astype("Int64").rename("order")
        self.results_, self.coefficients_ = results, coefficients
        return self

    def predict(self, X: Any, **options: Any) -> Any:
        """Predict with ``best_estimator_``."""
        return self._best().predict(X, **options)

    def score(self, X: Any, y: Any = None, **options: Any) -> float:
        """Score with ``best_estimator_``."""
        params = process_routing(self, "score", **options).estimator.score if _is_routed() else options
        return self._best().score(X, y, **params)

    def get_metadata_routing(self) -> MetadataRouter:
        """The metadata of ``fit`` and ``score`` goes to the same methods of ``estimator``."""
        mapping = MethodMapping().add(caller="fit", callee="fit").add(caller="score", callee="score")
        return MetadataRouter(owner=self).add(estimator=self.estimator, method_mapping=mapping)

    def _at(self, order: int) -> Any:
        return clone(self.estimator).set_params(**{self._parameter(): order})

    def _best(self) -> Any:
        check_is_fitted(self)
        if self.best_estimator_ is None:
            raise ValueError("No order converged, so there is no best estimator. See results_.")
        return self.best_estimator_

    def _parameter(self) -> str:
        names = self.estimator.get_params()
        candidates = [name for name in names if name.split("__")[-1] in ("order", "degree")]
        if self.param_name in names:
            return self.param_name
        last = f"{self.estimator.steps[-1][0]}__order" if isinstance(self.estimator, Pipeline) else "order"
        if self.param_name == "basis__order" and (last in names or len(candidates) == 1):
            return last if last in names else candidates[0]
        raise ValueError(
            f"The estimator has no parameter {self.param_name!r}. Set param_name to one of: "
            f"{listing(candidates or list(names))}."
        )

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan, tags.target_tags = inner.input_tags.allow_nan, inner.target_tags
        tags.estimator_type, tags.regressor_tags = inner.estimator_type, inner.regressor_tags
        return tags


def _is_routed() -> bool:
    return get_config()["enable_metadata_routing"]
