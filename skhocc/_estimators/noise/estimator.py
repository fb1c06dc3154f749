"""The noise of a network, from high-order correlations of its residuals."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skhocc._estimators.base import read_like, read_scored, read_states
from skhocc._estimators.noise.drift import fitted_drift
from skhocc._estimators.noise.problem import check_options, plan_problem, read_residuals
from skhocc._model import Recording
from skhocc._model.noise import diagnostics
from skhocc._model.noise.links import drift_for_links, partial_correlations
from skhocc._model.noise.model import NoiseModel
from skhocc._model.noise.solving import beside_likelihood, solve_noise
from skhocc._parameters import is_auto
from skhocc._report import Equations, Summary, coefficient_table, stderr_by_place, write_equations
from skhocc._routing import TimedMixin
from skhocc._runs import Table
from skhocc._runs.clock import Span
from skhocc._runs.source import Source
from skhocc._warnings import warn


class NoiseStructureEstimator(TimedMixin, BaseEstimator):
    """Recover the noise intensity ``Q(x)`` of ``dx/dt = f(x) + noise`` from a recording of ``x``.

    Increments have covariance ``Q dt``, so ``Q`` is twice the diffusion coefficient; the calculus is Ito's.
    Products of the drift's residuals are correlated with the terms at an earlier time (Eqs. 12-15).
    Measurement noise is not counted in ``Q``, and for coloured noise ``Q`` is the total intensity.

    In the *nested* form ``X`` holds the states. In the *Pipeline* form, ``X`` holds the terms from an
    earlier step and ``y`` holds a drift's ``residuals``.

    Parameters
    ----------
    basis : transformer, optional
        The terms of each element of ``Q``, besides a constant. With no basis and no ``y``, the noise is
        constant. With a per-node basis, an element holds the terms of its own one or two nodes.
    drift : estimator, optional
        A drift estimator, or a search over one, which is cloned and fitted; wrap a fitted one in
        ``FrozenEstimator``. By default, a polynomial that suits the data, or a phase network if the
        columns are angles. Not used if ``y`` is given.
    lag : int or "auto", default="auto"
        How many samples the noise remembers. Residuals are summed that far, and the correlators are taken
        that much earlier. "auto" takes the lag with the least squared bias plus variance.
    tau : float or timedelta, optional
        The lag in units of time, instead of ``lag``.
    dt : float or timedelta, optional
        The length of one sampling step. By default it is the drift's, or is read from the index.
    structure : {"diagonal", "full"}, default="diagonal"
        Whether to fit the correlations between nodes, too.
    link : {"identity", "log"}, default="identity"
        Whether the terms add up to ``Q``, which is then kept positive at the recorded states, or to its
        logarithm. With "log", the coefficient of ``log(x)`` is the power of ``x`` in ``Q``.
    correlators : transformer, optional
        Functions of the earlier row to correlate with, at least as many as the terms. By default, the terms.
    support : array of bool of shape (n_elements, n_terms), DataFrame or dict, optional
        The terms that each element may hold. A dict maps a node, or a pair of nodes, to names of terms.
    measurement_noise : "auto", float, array of shape (n_nodes,) or dict, default="auto"
        The variance of white measurement noise, which the powers and harmonics in ``basis`` are corrected
        for at a lag above 0. "auto" estimates it; 0 turns the correction off.
    baseline, outliers
        As in :class:`HOCCRegressor`. The noise is read as its drift reads the rows, so a setting other than
        "auto" is passed on to a drift that is not yet fitted.
    weights : "auto", "noise" or None, default="auto"
        Whether rows count by the inverse square of ``Q``, as they always do with ``link="log"``. "auto" does
        so where it gains.
    fit_intercept : bool, default=True
        Whether each element has a constant term.
    as_printed : bool, default=False
        Whether to use Eq. 13 as printed: on the velocities (or ``y``), with no drift taken out, at a lag
        of at least 1. It overstates ``Q`` by ``2 tau f_i f_j``.

    Attributes
    ----------
    coef_, coef_stderr_ : ndarray of shape (n_elements, n_terms)
        The elements are the diagonal and then, if fitted, the upper triangle row by row.
    intercept_, intercept_stderr_ : ndarray of shape (n_elements,)
    element_names_ : ndarray of shape (n_elements,)
        ``"x"`` for the diagonal element of node x, and ``"x, y"`` for that between x and y.
    term_names_ : ndarray of shape (n_terms,)
    node_names_ : ndarray of shape (n_nodes,)
    measurement_noise_ : ndarray of shape (n_nodes,)
        The variance of white measurement noise, or zero where none is evident.
    drift_ : estimator or None
        The fitted drift; None if ``y`` was given.
    baseline_ : dict or None
        The drift's.
    weights_ : "noise" or None
    lag_ : int
    tau_, dt_ : float
    time_unit_ : str

    Examples
    --------
    >>> from skhocc import NoiseStructureEstimator
    >>> from skhocc.datasets import make_double_well
    >>> X = make_double_well(measurement_noise=0.1, random_state=0).X
    >>> noise = NoiseStructureEstimator().fit(X)
    >>> noise.equations(precision=1), noise.measurement_noise_.round(3)
    (Q[x, x] = 0.5  [per unit of time], array([0.01]))
    """

    def __init__(
        self,
        basis: Any = None,
        *,
        drift: Any = None,
        lag: int | str = "auto",
        tau: Span | None = None,
        dt: Span | None = None,
        structure: str = "diagonal",
        link: str = "identity",
        correlators: Any = None,
        support: Any = None,
        measurement_noise: Any = "auto",
        baseline: Any = "auto",
        outliers: Any = "auto",
        weights: str | None = "auto",
        fit_intercept: bool = True,
        as_printed: bool = False,
    ) -> None:
        self.basis = basis
        self.drift = drift
        self.lag = lag
        self.tau = tau
        self.dt = dt
        self.structure = structure
        self.link = link
        self.correlators = correlators
        self.support = support
        self.measurement_noise = measurement_noise
        self.baseline = baseline
        self.outliers = outliers
        self.weights = weights
        self.fit_intercept = fit_intercept
        self.as_printed = as_printed

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, time: Any = None, trajectory: Any = None
    ) -> Self:
        """Fit the elements of Q.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_columns), or a list of them
            Rows in time order, as for :meth:`HOCCRegressor.fit`.
        y : DataFrame or array of shape (n_rows, n_nodes), optional
            A drift's ``residuals``. By default they come from ``drift``.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts, as in :meth:`HOCCRegressor.fit`.
        time, trajectory : array-like of shape (n_rows,), optional
            Each row's time and trajectory, for arrays.
        """
        check_options(self)
        estimator, drift, source = None, None, Source.of(X, y, time, trajectory, sample_weight)
        if y is None:
            estimator = fitted_drift(self.drift, self.basis, source, self.dt, self.baseline, self.outliers)
            runs, drift = (
                read_like(estimator, source.pilot[0], None, time, trajectory, sample_weight),
                estimator.model_,
            )
            owners = drift.recording.node_columns("The noise")
            recording = Recording.of(runs, drift.labels, owners, self.dt, drift.recording.cleaning)
        else:
            runs, recording = read_residuals(self, source)
        model = solve_noise(source, runs, recording, drift, plan_problem(self, runs, recording, drift))
        if is_auto(self.lag) and self.tau is None and sample_weight is None:
            model = beside_likelihood(model)
        if (simpler := drift_for_links(drift, model.plan)) is not None:
            same = copy(self).set_params(lag=model.plan.window.lag, tau=None)
            plan = plan_problem(same, runs, recording, simpler)
            model = replace(model, for_links=solve_noise(source, runs, recording, simpler, plan))
        self._adopt(model, estimator, runs.table)
        return self

    def _adopt(self, model: NoiseModel, drift: Any, table: Table) -> None:
        """Become the fitted `model`. Nothing changes before this, so a failed fit spoils nothing."""
        for message in diagnostics.concerns(model):
            warn(message)
        table.register(self)
        solution, design, recording = model.solution, model.function.design, model.recording
        self.model_, self.drift_ = model, drift
        self.node_names_ = np.array(recording.nodes, dtype=object)
        self.element_names_ = np.array(model.elements.labels, dtype=object)
        self.term_names_ = design.terms.names
        self.coef_, self.intercept_ = design.by_term(solution.coef.value)
        self.coef_stderr_, self.intercept_stderr_ = design.by_term(stderr_by_place(solution))
        self.dt_, self.time_unit_ = recording.dt, recording.unit
        self.lag_ = model.equation.lag if self.as_printed else model.plan.window.lag
        self.tau_ = self.lag_ * self.dt_
        self.measurement_noise_ = model.plan.measurement_noise.copy()
        self.weights_ = "noise" if model.equation.weights or model.plan.is_log else None
        self.baseline_ = None if drift is None else drift.baseline_

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Q at each row: symmetric, with any negative eigenvalue set to zero.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            Rows in any order. With inertia, as for :meth:`HOCCRegressor.predict`.
        return_std : bool, default=False
            Whether to return each element's standard error, too.

        Returns
        -------
        Q : ndarray of shape (n_rows, n_nodes, n_nodes)
            The fitted elements are NaN where the row holds NaN.
        std : ndarray of shape (n_rows, n_nodes, n_nodes)
            Only with ``return_std``.
        """
        model = self._fitted
        states = read_states(self, model.drift, X, None, None).values
        intensity = model.covariances(states)[0]
        if not return_std:
            return intensity
        return intensity, model.elements.matrices(model.function.stderr(states))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, time: Any = None, trajectory: Any = None
    ) -> float:
        """How much better than the best constant diagonal Q the model accounts for these rows.

        It is the fall in mean squared error, relative to the square of that constant: zero for the
        constant itself, and -0.01 for one that is 10% off. The lag comes from the rows and not from the
        model, so a search can choose the lag with it.

        Parameters
        ----------
        X, y, sample_weight, time, trajectory
            As in :meth:`fit`.
        """
        runs = read_scored(self, X, y, sample_weight, time, trajectory)
        return self.model_.score(runs)

    def equations(self, precision: int | None = None) -> Equations:
        """The fitted elements of Q, a string each, with the unit of time.

        Parameters
        ----------
        precision : int, optional
            Significant digits. By default four, or more where large terms cancel.
        """
        model = self._fitted
        left_sides = [
            "ln " * model.plan.is_log + f"Q[{i}, {j}]" for i, j in self.node_names_[model.elements.pairs.T]
        ]
        return write_equations(model.solution, left_sides, self.time_unit_, precision)

    def coefficients(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each term's ``estimate``, ``stderr``, interval (``lower``, ``upper``) and ``p_value``.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            Indexed by element and term; the constant is the term ``"1"``.
        """
        return coefficient_table(self._fitted.solution, self.model_.elements.labels, "element", alpha)

    def edges(self, alpha: float = 0.05) -> pd.DataFrame:
        """Test each pair of nodes for a link that is too fast for the sampling, if ``structure="full"``.

        Such a link shows as a correlation of two nodes' noises that the others' do not account for, and it
        has no direction: each pair has the same row both ways.

        Parameters
        ----------
        alpha : float, default=0.05
            The false discovery rate among the links marked as significant.

        Returns
        -------
        DataFrame
            ``source``, ``target``, ``strength`` (the size of the partial correlation), ``p_value``,
            ``significant`` and ``sign``.
        """
        return partial_correlations(self._fitted.for_links or self.model_).table(alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The settings, the coefficients, diagnostics, and how often Q had to be made a covariance.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have confidence ``1 - alpha``.
        """
        model, coefficients = self._fitted, self.coefficients(alpha)
        notes = diagnostics.concerns(model) + diagnostics.notes(model)
        facts, nodes = diagnostics.facts(model, alpha), diagnostics.node_diagnostics(model)
        return Summary(type(self).__name__, facts, coefficients, nodes, notes)

    @property
    def outliers_(self) -> pd.DataFrame:
        """The cells that were set aside, as :class:`HOCCRegressor` lists them."""
        return self._fitted.recording.outliers.table

    @property
    def _fitted(self) -> NoiseModel:
        check_is_fitted(self)
        return self.model_

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags
