"""The estimator that cuts a recording into regimes."""

from dataclasses import replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from skhocc._edges import discoveries, edge_table
from skhocc._estimators.base import DriftEstimator, read_like
from skhocc._model.plan import Plan
from skhocc._model.regimes.links import change_p_values
from skhocc._model.regimes.search import Change, find_changes
from skhocc._model.regimes.timeline import SHORTEST_REGIME, Timeline, build_timeline
from skhocc._parameters import is_auto
from skhocc._routing import TimedMixin
from skhocc._runs import Runs, Table
from skhocc._runs.targets import read_targets
from skhocc._warnings import quiet, warn


class RegimeSegmenter(TimedMixin, MetaEstimatorMixin, BaseEstimator):
    """Find the times at which the equations of a long recording changed, and fit each regime.

    A change is one in the drift. Noise that merely grows or falls is not reported.

    Parameters
    ----------
    estimator : HOCCRegressor or PhaseNetworkEstimator
        The model that holds within a regime.
    n_changes : int, optional
        The number of changes, if it is known. By default it is chosen by tests.
    alpha : float, default=0.01
        The chance of reporting any change that is not there.
    min_size : int, optional
        The rows in the shortest regime to look for. By default, 2% of a long recording. It is raised where
        the basis or the noise's memory needs more rows.

    Attributes
    ----------
    change_points_ : ndarray of int, shape (n_changes,)
        The row positions at which a new regime starts.
    changes_ : DataFrame
        For each change: its ``row`` and ``time``, their 95% intervals (``row_lower``, ``row_upper``,
        ``time_lower``, ``time_upper``), and the ``p_value`` of no change between its neighbours.
    time_span_ : Index
        The times of the first row and the last.
    estimators_ : list
        A fitted copy of ``estimator`` for each regime.
    outliers_ : DataFrame
        The cells that were set aside before the search, as the estimator lists them.

    Examples
    --------
    >>> from skhocc import HOCCRegressor, RegimeSegmenter
    >>> from skhocc.basis import NetworkBasis
    >>> from skhocc.datasets import make_rewired_network
    >>> X = make_rewired_network(lengths=(30_000, 20_000), random_state=0).X
    >>> RegimeSegmenter(HOCCRegressor(NetworkBasis())).fit(X).change_points_.round(-3)
    array([30000])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_changes: int | None = None,
        alpha: float = 0.01,
        min_size: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_changes = n_changes
        self.alpha = alpha
        self.min_size = min_size

    def fit(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Self:
        """Find the changes. The arguments are those of the estimator's ``fit``.

        Several trajectories are read as one after another, so a change may fall between two of them.
        """
        self._check_parameters()
        # A shift of level is a change.
        searcher = (
            clone(self.estimator).set_params(baseline="cycles")
            if is_auto(self.estimator.baseline)
            else self.estimator
        )
        pooled = _quietly_fitted(searcher, X, y, time=time, trajectory=trajectory)
        pooled.set_params(baseline=self.estimator.baseline)
        runs, model = read_like(pooled, X, y, time, trajectory), pooled.model_
        targets = None if runs.targets is None else read_targets(y)
        # A fit across changes has residuals with a memory of their own, which lengthens its lag and can hide
        # them. So the shortest lag is tried too, and the regimes' own lag has the last word.
        for lag in dict.fromkeys([pooled.lag_, min(pooled.lag_, int(model.plan.measurement_noise.any()))]):
            timeline, changes = self._search(runs, model.plan, lag)
            if changes or not is_auto(self.estimator.lag) or self.estimator.tau is not None:
                break
        estimators = _regime_fits(pooled, runs, targets, changes) if changes else [pooled]
        own = max(estimators, key=lambda each: each.model_.full.counts.sum()).lag_
        if changes and (own > lag or 2 * max(own, 1) < lag):
            timeline, changes = self._search(runs, model.plan, own)
            estimators = _regime_fits(pooled, runs, targets, changes) if changes else [pooled]
        if not changes and searcher is not self.estimator and len(runs.starts) > 1:  # their levels may differ
            estimators = [_quietly_fitted(self.estimator, X, y, time=time, trajectory=trajectory)]
        if len(timeline) < 2 * SHORTEST_REGIME:
            warn(
                f"{len(runs.values)} rows are too few to look for changes with this model, so none is "
                "reported."
            )
        for regime, estimator in enumerate(estimators):
            for message in estimator.model_.concerns:
                warn(f"Regime {regime}: {message}")
        has_links = not model.function.design.terms.is_opaque and model.recording.owners is not None
        p_values = [change_p_values(change.contrast, model.recording) for change in changes if has_links]

        runs.table.register(self)
        self.changes_, self.estimators_, self._p_values = _change_table(runs, changes), estimators, p_values
        self.outliers_ = pooled.outliers_
        self.change_points_, self.time_span_ = self.changes_["row"].to_numpy(), runs.stamps[[0, -1]]
        return self

    def edges(self, alpha: float = 0.05) -> pd.DataFrame:
        """The links of each regime, and whether they differ from those of the regime before.

        Parameters
        ----------
        alpha : float, default=0.05
            The false discovery rate, among the significant links and among the changed ones.

        Returns
        -------
        DataFrame
            ``regime``, the columns of the estimator's ``edges()``, then ``change_p_value`` and ``changed``.
        """
        check_is_fitted(self)
        tables = [estimator.edges(alpha) for estimator in self.estimators_]
        recording = self.estimators_[0].model_.recording
        first = np.full((len(recording.nodes), len(recording.present)), np.nan)
        for regime, (table, p_values) in enumerate(zip(tables, [first, *self._p_values], strict=True)):
            changes = edge_table(
                recording.present,
                recording.nodes,
                change_p_value=p_values,
                changed=discoveries(p_values, alpha),
            )
            tables[regime] = table.merge(changes, on=["source", "target"])
            tables[regime].insert(0, "regime", regime)
        return pd.concat(tables, ignore_index=True)

    def changed_edges(self, alpha: float = 0.05) -> pd.DataFrame:
        """The links that changed.

        Parameters
        ----------
        alpha : float, default=0.05
            The false discovery rate at each change.

        Returns
        -------
        DataFrame
            The ``row`` and ``time`` of the change, ``source``, ``target``, ``strength_before``,
            ``strength_after`` and the ``p_value`` of no difference.
        """
        edges = self.edges(alpha)
        edges["strength_before"] = edges.groupby(["source", "target"])["strength"].shift()
        changed = edges[edges["changed"]].reset_index(drop=True)
        when = self.changes_.loc[changed["regime"] - 1, ["row", "time"]].reset_index(drop=True)
        links = changed[["source", "target", "strength_before", "strength", "change_p_value"]]
        return when.join(links.rename(columns={"strength": "strength_after", "change_p_value": "p_value"}))

    def _check_parameters(self) -> None:
        if not isinstance(self.estimator, DriftEstimator):
            raise TypeError(
                "estimator must be a HOCCRegressor or a PhaseNetworkEstimator; got "
                f"{type(self.estimator).__name__}. For a Pipeline, use nest, or make the RegimeSegmenter "
                "its last step."
            )
        check_scalar(self.alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="neither")
        for name, least in ("n_changes", 0), ("min_size", 1):
            if getattr(self, name) is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=least)

    def _search(self, runs: Runs, plan: Plan, lag: int) -> tuple[Timeline, list[Change]]:
        equation = replace(
            plan.equation, lag=lag, baseline=replace(plan.equation.baseline, window=0), weights=None
        )
        timeline = build_timeline(runs, equation, plan.support, self.min_size)
        return timeline, find_changes(timeline, self.n_changes, self.alpha)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _quietly_fitted(estimator: DriftEstimator, X: Any, y: Any, **timing: Any) -> DriftEstimator:
    with quiet():
        return clone(estimator).fit(X, y, **timing)


def _regime_fits(
    pooled: DriftEstimator, runs: Runs, y: Table | None, changes: list[Change]
) -> list[DriftEstimator]:
    # All regimes are read in one way, or their coefficients could not be compared.
    shared = {
        name: getattr(pooled, f"{name}_")
        for name in ("dynamics", "held", "delays")
        if name in pooled.get_params()
    }
    fits, estimator = [], clone(pooled).set_params(**shared)
    for start, stop in pairwise([0, *(change.rows[0] for change in changes), len(runs.values)]):
        rows = slice(start, stop) if runs.rows is None else runs.rows[start:stop]
        X = runs.table.values[rows]
        X = X if runs.table.labels is None else pd.DataFrame(X, columns=runs.table.labels, copy=False)
        part = None
        if y is not None:
            part = replace(y, values=y.values[rows], indexes=[None], lengths=[stop - start], is_list=False)
        run = np.searchsorted(runs.breaks, np.arange(start, stop), side="right") if len(runs.breaks) else None
        if isinstance(listed := pooled.outliers, pd.DataFrame) and "time" not in listed:
            estimator.set_params(outliers=listed.assign(row=listed["row"] - start))
        fits.append(_quietly_fitted(estimator, X, part, time=runs.stamps[start:stop], trajectory=run))
    return fits


def _change_table(runs: Runs, changes: list[Change]) -> pd.DataFrame:
    located = np.array([change.rows for change in changes], dtype=np.intp).reshape(-1, 3)
    rows = dict(zip(("", "_lower", "_upper"), located.T, strict=True))
    positions = {f"row{end}": each if runs.rows is None else runs.rows[each] for end, each in rows.items()}
    times = {f"time{end}": runs.stamps[each] for end, each in rows.items()}
    return pd.DataFrame(positions | times | {"p_value": [change.p_value for change in changes]})
