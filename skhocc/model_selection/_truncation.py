"""The paper's self-consistent check of the truncation order."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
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
from skhocc.model_selection._comparison import (
    Truncation,
    compare,
    count_terms,
    last_step,
    paired_coefficients,
)

CHOICES = "dynamics", "rule", "lag", "held", "measurement_noise", "smoothing"
LOOK_AHEAD = 2  # an odd field gains nothing from the next, even order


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
        if is_lazy(X) and isinstance(self.estimator, DriftEstimator | NoiseStructureEstimator):
            whole = Source(X, y, **params)
            X = whole.pilot[0]
        else:
            whole = X = X.compute() if is_lazy(X) else X
        table, all_orders = read_table(X), [*orders, *range(orders[-1] + 1, orders[-1] + 1 + LOOK_AHEAD)]
        fits: dict[tuple, Truncation] = {}

        def fitted(order: int, rows: Any = X, **settings: Any) -> Any:
            last = last_step(estimator := self._at(order))
            last.set_params(
                **{name: value for name, value in settings.items() if name in last.get_params(deep=False)}
            )
            return estimator.fit(rows, y, **params)

        def truncation(order: int, shared: dict[str, Any]) -> Truncation:
            if (key := (order, repr(shared))) not in fits:
                fits[key] = Truncation.of(fitted(order, sparse=False, **shared), X)
            return fits[key]

        n_rows = np.count_nonzero(~np.isnan(table.values).any(axis=1)) - len(table.lengths)
        tried: list[int] = []
        with quiet():  # low orders are meant to fail
            for order in all_orders:
                n_terms = count_terms(self._at(order), X, y)
                if (is_short := n_rows <= n_terms) and len(tried) < 2:
                    raise ValueError(
                        f"Order {order} has {n_terms:,} terms for {n_rows} usable rows (n_samples="
                        f"{len(table.values)}), so no two orders can be compared. Use fewer columns, or "
                        "NetworkBasis."
                    )
                tried += [] if is_short else [order]
                if len(tried) > LOOK_AHEAD or is_short:
                    shared = _choices(last_step(fitted(tried[-1], sparse=False)))
                    compared = tried[: len(tried) - LOOK_AHEAD + is_short][: len(orders)]
                    results, coefficients = self._compare(
                        {each: truncation(each, shared) for each in tried}, compared
                    )
                    verdicts = (
                        results.groupby(["order", "node"], sort=False)["converged"].all().unstack(sort=False)
                    )
                    if is_short or verdicts.all(axis=1).any():
                        break
        best_order = next((order for order in verdicts.index if verdicts.loc[order].all()), None)
        shortage = f"{n_rows} usable rows are too few for the terms of order {order}"
        if best_order is None:
            advice = shortage if is_short else "Try higher orders or another kind of basis"
            warn(
                f"No order up to {compared[-1]} has converged for "
                f"{listing(verdicts.columns[~verdicts.iloc[-1]])}, so best_order_ is None. {advice}; "
                "results_ has the changes."
            )
        elif is_short and best_order == tried[-2]:
            warn(f"{shortage}, so order {best_order} was checked against order {tried[-1]} alone.")
        best_estimator = None if best_order is None else fitted(best_order, whole)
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

    def _compare(self, fits: dict[int, Truncation], compared: list[int]) -> tuple[pd.DataFrame, pd.DataFrame]:
        orders = list(fits)
        alpha = self.alpha / LOOK_AHEAD / len(fits[orders[0]].functions)
        pairs = [
            (low, high) for at, low in enumerate(compared) for high in orders[at + 1 : at + 1 + LOOK_AHEAD]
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


def _is_routed() -> bool:
    return get_config()["enable_metadata_routing"]


def _choices(estimator: Any) -> dict[str, Any]:
    """Parameters that fix what a fitted estimator chose for itself."""
    chosen = {name: getattr(estimator, f"{name}_") for name in CHOICES if hasattr(estimator, f"{name}_")}
    if getattr(estimator, "coupling_", None) == "difference":  # "pairwise" may hold for a few pairs only
        chosen["coupling"] = "difference"
    return chosen | {"tau": None} if "lag" in chosen else chosen
