"""The methods and attributes that the drift estimators share."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhocc._model import DriftModel, diagnostics
from skhocc._report import (
    Equations,
    Summary,
    coefficient_table,
    covariance_table,
    parameter_table,
    write_equations,
)
from skhocc._routing import TimedMixin
from skhocc._runs import Runs, Table, column_positions, read_table
from skhocc._runs.importance import weighted_runs
from skhocc._runs.order import UNRELATED, cut_by_targets
from skhocc._runs.table import listing
from skhocc._runs.targets import read_targets
from skhocc._simulation.forecast import forecast
from skhocc._warnings import warn


def read_like(
    estimator: Any, X: Any, y: Any = None, time: Any = None, trajectory: Any = None, sample_weight: Any = None
) -> Runs:
    """New rows for a fitted estimator: with its columns, and as its model reads them."""
    check_is_fitted(estimator)
    read = partial(estimator.model_.read, targets=read_targets(y), time=time, trajectory=trajectory)
    return weighted_runs(read, read_table(X, fitted=estimator), sample_weight)


def read_states(
    estimator: Any, drift: DriftModel | None, X: Any, time: Any, trajectory: Any, is_causal: bool = False
) -> Table:
    """Rows for a fitted function. With inertia they need velocities, which a series of positions implies."""
    if drift is None or not drift.recording.positions:
        return read_table(X, fitted=estimator)
    table, names = read_table(X), drift.recording.present
    if table.values.shape[1] != len(names):
        runs = read_like(estimator, X, None, time, trajectory)
        values = runs.in_order(drift.states(runs, is_causal))
    elif table.labels is None or not hasattr(estimator, "feature_names_in_"):
        values = table.values
    elif set(table.names) == set(names):
        values = table.values[:, [table.names.index(name) for name in names]]
    else:
        raise ValueError(
            f"X must have the columns {listing(names)}, or those of the fit; got {listing(table.names)}."
        )
    return replace(table, values=values, labels=pd.Index(names, dtype=object))


def read_scored(estimator: Any, X: Any, y: Any, sample_weight: Any, time: Any, trajectory: Any) -> Runs:
    """`read_like` for held-out rows, which a search may have cut or resampled."""
    runs, recording = read_like(estimator, X, y, time, trajectory, sample_weight), estimator.model_.recording
    if "order" in recording.findings:
        raise ValueError(
            f"{UNRELATED} A score needs a series: search with GridSearchCV and RunSplit. For separate "
            "samples of a function, give scoring='r2'."
        )
    if recording.seams is not None and time is None and trajectory is None and len(runs.seams) == 0:
        runs = recording.seams.found_in(runs)
    return runs if runs.targets is None else cut_by_targets(runs)


class DriftEstimator(TimedMixin, RegressorMixin, BaseEstimator):
    """An estimator whose fit ends in a `DriftModel`."""

    def _adopt(self, model: DriftModel, table: Table | None) -> None:
        """Become the fitted `model`, on the columns of `table` or the same as before.

        Nothing changes before this, so a failed fit spoils nothing.
        """
        for message in model.concerns:
            warn(message)
        if table is not None:
            table.register(self)
        self.model_, self.node_names_ = model, np.array(model.recording.nodes, dtype=object)
        self.dt_, self.time_unit_ = model.recording.dt, model.recording.unit
        self.lag_, self.tau_, self.rule_ = model.equation.lag, model.equation.lag * self.dt_, model.step.rule
        self.measurement_noise_ = model.measurement_noise.copy()
        self.smoothing_, self.baseline_ = model.equation.smoothing, model.equation.baseline.as_setting()
        self.weights_ = "noise" if model.equation.weights else None

    @property
    def _fitted(self) -> DriftModel:
        check_is_fitted(self)
        return self.model_

    def predict(self, X: Any, return_std: bool = False, *, time: Any = None, trajectory: Any = None) -> Any:
        """The drift at each row.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            Rows in any order. A list of trajectories is read as their rows, one after another. With
            ``delays``, the rows are a series, and those that lack a past give NaN. With inertia, give the
            velocities too, as ``states`` does; positions alone are read as a series.
        return_std : bool, default=False
            Whether to return the drift's standard error, too.
        time, trajectory : array-like of shape (n_rows,), optional
            As in ``fit``. Only a series needs them.

        Returns
        -------
        drift : ndarray of shape (n_rows, n_nodes)
            NaN where the row holds NaN.
        std : ndarray of shape (n_rows, n_nodes)
            Only with ``return_std``.
        """
        function = self._fitted.function
        table = read_states(self, self.model_, X, time, trajectory)
        states = self.model_.recording.states_of(table, time, trajectory)
        columns = 0 if self.model_.recording.is_scalar else slice(None)
        drift = function(states)[:, columns]
        return (drift, function.stderr(states)[:, columns]) if return_std else drift

    def forecast(
        self, X: Any, steps: int, *, substeps: int | str = "auto", time: Any = None, trajectory: Any = None
    ) -> pd.DataFrame:
        """Run the drift forward, without noise, from every row.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_columns), or a list of them
            The origins. Input columns are read from the later rows of the same run. With inertia, any
            velocities that are lacking are estimated from the rows up to each origin.
        steps : int
            The longest lead, in steps of ``dt_``.
        substeps : int or "auto", default="auto"
            As in :func:`simulate`.
        time, trajectory : array-like of shape (n_rows,), optional
            Each row's time and trajectory, for arrays.

        Returns
        -------
        DataFrame of shape (n_rows * steps, n_nodes)
            Indexed by ``origin`` and ``lead`` (1 to ``steps``), after any levels that name the trajectory.
            NaN where the origin holds NaN or a glitch, or the inputs have run out.
        """
        self._fitted.recording.node_columns("forecast")
        table = read_states(self, self.model_, X, time, trajectory, is_causal=True)
        return forecast(self, table, steps, substeps, time, trajectory)

    def equations(self, precision: int | None = None) -> Equations:
        """The fitted equations, a string for each node, with the unit of time.

        Parameters
        ----------
        precision : int, optional
            Significant digits. By default four, or more where large terms cancel.
        """
        model = self._fitted
        nodes = [
            node if (model.step.dynamics != "flow" or len(node) <= 3) and node.isidentifier() else f"({node})"
            for node in model.recording.nodes
        ]
        form = {"flow": "d{0}/dt", "map": "({0}[k+1] - {0}[k])/dt", "inertial": "{0}''"}[model.step.dynamics]
        left_sides = [form.format(node) for node in nodes]
        return write_equations(model.solution, left_sides, model.recording.unit, precision)

    def coefficients(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each term's ``estimate``, ``stderr``, interval (``lower``, ``upper``) and ``p_value``.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            Indexed by node and term; the intercept is the term ``"1"``.
        """
        return coefficient_table(self._fitted.solution, self.model_.recording.nodes, "node", alpha)

    def coef_covariance(self, node: str | int) -> pd.DataFrame:
        """The covariance of one node's coefficients, labelled by term.

        Parameters
        ----------
        node : str or int
            The node's name or position.
        """
        (equation,) = column_positions([node], self._fitted.recording.nodes, "node")
        return covariance_table(self.model_.solution, equation)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The settings, the coefficients with their intervals, and diagnostics, ready to print.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have confidence ``1 - alpha``.
        """
        model = self._fitted
        facts, notes = model.facts(alpha), model.concerns + model.notes
        if model.parameters:
            table = parameter_table(list(model.function.design.terms.parameters), model.parameters, alpha)
            facts["Parameters"] = "; ".join(
                f"{name} = {value:.4g} ({lower:.4g} to {upper:.4g})"
                for name, value, _, lower, upper in table.itertuples()
            )
        if len(self.dropped_terms_):
            facts["Redundant"] = f"{listing(list(self.dropped_terms_))} dropped"
        return Summary(type(self).__name__, facts, self.coefficients(alpha), model.by_node, notes)

    @property
    def adjacency_(self) -> np.ndarray:
        """The significant links of ``edges()`` between nodes, as booleans indexed ``[target, source]``."""
        try:
            recording = self._fitted.recording
            nodes = list(recording.positions) or recording.node_columns("adjacency_")
            return self.model_.links.significant(0.05)[:, nodes]
        except ValueError as error:  # attribute lookups, such as an estimator's repr, expect this kind
            raise AttributeError(str(error)) from None

    @property
    def outliers_(self) -> pd.DataFrame:
        """The ``row``, any ``time``, ``column``, ``value`` and ``reason`` of each cell that was set aside."""
        return self._fitted.recording.outliers.table

    @property
    def dropped_terms_(self) -> np.ndarray:
        """The terms left out because earlier ones already span them."""
        solution, names = self._fitted.solution, self.model_.function.design.names(slice(None))
        names = names[solution.redundant | (self.model_.full.redundant & ~solution.used.any(axis=0))]
        return np.array(list(dict.fromkeys(names)), dtype=object)

    @property
    def lag_evidence_(self) -> pd.DataFrame:
        """For each lag tried: the correlators' strength, and the drift's change from the chosen lag."""
        return diagnostics.lag_evidence(self._fitted)

    @property
    def lag_coefficients_(self) -> pd.DataFrame:
        """Each coefficient and its standard error at each lag tried, on the pilot rows."""
        return diagnostics.lag_coefficients(self._fitted)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = False
        tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True
        return tags
