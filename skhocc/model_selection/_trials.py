"""Fits of rising order, for as long as the rows can bear them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline

from skhocc._estimators.phase import PhaseNetworkEstimator
from skhocc._runs import Table, read_table
from skhocc._terms.table import TooManyTermsError
from skhocc.basis import PhaseCouplingBasis
from skhocc.basis._base import terms_of
from skhocc.model_selection._comparison import Truncation, compare, last_step, paired_coefficients

CHOICES = "dynamics", "rule", "lag", "held", "measurement_noise", "smoothing", "delays"
PLAIN = {"sparse": False, "constraints": None, "weights": None}  # each order would find weights of its own
LOOK_AHEAD = 2  # an odd field gains nothing from the next, even order


@dataclass(frozen=True)
class Trials:
    at: Callable[[int], Any]  # a new estimator of that order
    X: Any
    y: Any
    params: dict[str, Any]
    alpha: float
    tol: float
    _fits: dict[tuple, Truncation] = field(default_factory=dict, init=False)

    def climb(self, orders: list[int], table: Table) -> tuple[pd.DataFrame, pd.DataFrame, int | None]:
        """The results and coefficients up to the first order that converges, and any that was too high."""
        path = [*orders, *range(orders[-1] + 1, orders[-1] + 1 + LOOK_AHEAD)]
        n_rows = np.count_nonzero(~np.isnan(table.values).any(axis=1)) - len(table.lengths)
        for count, order in enumerate(path):
            if self._count_terms(order) >= n_rows:
                if count < 2:
                    raise ValueError(
                        f"Order {order} has too many terms for {n_rows} usable rows (n_samples="
                        f"{len(table.values)}), so no two orders can be compared. Use fewer columns, or "
                        "NetworkBasis."
                    )
                return *self._compare(path[:count], min(count - 1, len(orders))), order
            if count >= LOOK_AHEAD:
                results, coefficients = self._compare(path[: count + 1], count + 1 - LOOK_AHEAD)
                if verdicts_of(results).all(axis=1).any():
                    break
        return results, coefficients, None

    def _compare(self, orders: list[int], n_judged: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each of the first orders against the next ones, under the choices of the highest."""
        shared = _choices(last_step(self._fitted(orders[-1], {})))
        for order in orders:
            if (order, repr(shared)) not in self._fits:
                self._fits[order, repr(shared)] = Truncation.of(self._fitted(order, shared), self.X)
        fits = {order: self._fits[order, repr(shared)] for order in orders}
        pairs = {
            (low, high): (fits[low], fits[high])
            for at, low in enumerate(orders[:n_judged])
            for high in orders[at + 1 : at + 1 + LOOK_AHEAD]
        }
        alpha, names = self.alpha / LOOK_AHEAD / len(fits[orders[0]].functions), ["order", "higher_order"]
        results = pd.concat(
            {key: compare(*pair, alpha, self.tol) for key, pair in pairs.items()}, names=names
        )
        results = results.reset_index(names).reset_index(drop=True)
        results["converged"] = results.groupby(["order", "node"])["agrees"].transform("all")
        coefficients = pd.concat(
            {key: paired_coefficients(*pair) for key, pair in pairs.items()}, names=names
        )
        return results, coefficients.reset_index()

    def _fitted(self, order: int, choices: dict[str, Any]) -> Any:
        last, settings = last_step(estimator := self.at(order)), choices | PLAIN
        if getattr(last, "method", None) == "auto" and hasattr(last, "lag"):
            settings["method"] = "correlations"  # whose fits share their blocks
        last.set_params(**{name: settings[name] for name in settings.keys() & last.get_params(deep=False)})
        return estimator.fit(self.X, self.y, **self.params)

    def _count_terms(self, order: int) -> float:
        """In the longest equation, with the intercept."""
        estimator = self.at(order)
        *steps, last = (
            [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
        )
        steps.append(
            PhaseCouplingBasis(last.order)
            if isinstance(last, PhaseNetworkEstimator)
            else getattr(last, "basis", None)
        )
        if not (steps := [step for step in steps if step not in (None, "passthrough")]):
            return 0
        try:
            seen = make_pipeline(*steps[:-1]).fit_transform(self.X, self.y) if len(steps) > 1 else self.X
            shared, owned = terms_of(steps[-1], read_table(seen)).counts()
        except TooManyTermsError:
            return np.inf
        return 1 + shared + max(owned.values(), default=0)


def verdicts_of(results: pd.DataFrame) -> pd.DataFrame:
    """Whether each order, by row, has converged for each node."""
    return results.groupby(["order", "node"], sort=False)["converged"].all().unstack(sort=False)


def _choices(estimator: Any) -> dict[str, Any]:
    """Parameters that fix what a fitted estimator chose for itself."""
    chosen = {name: getattr(estimator, f"{name}_") for name in CHOICES if hasattr(estimator, f"{name}_")}
    if getattr(estimator, "coupling_", None) == "difference":  # "pairwise" may hold for a few pairs only
        chosen["coupling"] = "difference"
    return chosen | {"tau": None} if "lag" in chosen else chosen
