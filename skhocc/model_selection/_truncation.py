"""The paper's self-consistent check of the truncation order."""

from numbers import Real
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_scalar, get_tags
from sklearn.utils.validation import check_is_fitted

from skhocc._runs import read_table
from skhocc._runs.table import listing
from skhocc._warnings import quiet, warn
from skhocc.model_selection._comparison import Truncation, compare, last_step, paired_coefficients

CHOICES = "dynamics", "rule", "lag", "held", "measurement_noise", "smoothing"
LOOK_AHEAD = 2  # an odd field gains nothing from the next, even order


class TruncationSearch(MetaEstimatorMixin, BaseEstimator):
    """Find the lowest order that two higher ones do not change.

    An order has converged for a node if the node's fitted function differs from those of the next two
    orders by no more than the sampling error of the difference, with no new term significant, or by
    less than ``tol``. Orders are compared under the automatic choices, such as the lag, that the highest of
    them makes. The search stops at the first order that has converged for every node.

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
        table, all_orders = read_table(X), [*orders, *range(orders[-1] + 1, orders[-1] + 1 + LOOK_AHEAD)]
        fits: dict[tuple, Truncation] = {}

        def fitted(order: int, **settings: Any) -> Any:
            estimator = clone(self.estimator).set_params(**{self._parameter(): order})
            last = last_step(estimator)
            last.set_params(
                **{name: value for name, value in settings.items() if name in last.get_params(deep=False)}
            )
            return estimator.fit(X, y, **fit_params)

        def truncation(order: int, shared: dict[str, Any]) -> Truncation:
            if (key := (order, repr(shared))) not in fits:
                fits[key] = Truncation.of(fitted(order, sparse=False, **shared), X)
            return fits[key]

        with quiet():  # low orders are meant to fail
            for top in range(LOOK_AHEAD, len(all_orders)):
                shared = _choices(last_step(fitted(all_orders[top], sparse=False)))
                results, coefficients = self._compare(
                    {order: truncation(order, shared) for order in all_orders[: top + 1]}
                )
                verdicts = (
                    results.groupby(["order", "node"], sort=False)["converged"].all().unstack(sort=False)
                )
                if verdicts.all(axis=1).any():
                    break
        best_order = next((order for order in verdicts.index if verdicts.loc[order].all()), None)
        if best_order is None:
            warn(
                f"No order up to {orders[-1]} has converged for "
                f"{listing(verdicts.columns[~verdicts.iloc[-1]])}, so best_order_ is None. Try higher "
                "orders or another kind of basis; results_ has the changes."
            )
        best_estimator = None if best_order is None else fitted(best_order)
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
        return self._best().score(X, y, **options)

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

    def _compare(self, fits: dict[int, Truncation]) -> tuple[pd.DataFrame, pd.DataFrame]:
        orders = list(fits)
        alpha = self.alpha / LOOK_AHEAD / len(fits[orders[0]].functions)
        pairs = [
            (low, high)
            for at, low in enumerate(orders[:-LOOK_AHEAD])
            for high in orders[at + 1 : at + 1 + LOOK_AHEAD]
        ]
        names = ["order", "higher_order"]
        results = pd.concat(
            {pair: compare(fits[pair[0]], fits[pair[1]], alpha, self.tol) for pair in pairs}, names=names
        )
        results = results.reset_index(names).reset_index(drop=True)
        results["converged"] = results.groupby(["order", "node"])["agrees"].transform("all")
        coefficients = pd.concat(
            {pair: paired_coefficients(fits[pair[0]], fits[pair[1]]) for pair in pairs}, names=names
        )
        return results, coefficients.reset_index()

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan, tags.target_tags = inner.input_tags.allow_nan, inner.target_tags
        tags.estimator_type, tags.regressor_tags = inner.estimator_type, inner.regressor_tags
        return tags


def _choices(estimator: Any) -> dict[str, Any]:
    """Parameters that fix what a fitted estimator chose for itself."""
    chosen = {name: getattr(estimator, f"{name}_") for name in CHOICES if hasattr(estimator, f"{name}_")}
    if getattr(estimator, "coupling_", None) == "difference":  # "pairwise" may hold for a few pairs only
        chosen["coupling"] = "difference"
    return chosen | {"tau": None} if "lag" in chosen else chosen
