"""The drift of a noisy network, from high-order correlations."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from numbers import Integral
from typing import Any, Self

import pandas as pd

from skhocc._estimators.base import DriftEstimator, read_like, read_scored
from skhocc._estimators.drift.incremental import FIRST_ROWS, Progress, Recent, shows_bias
from skhocc._estimators.drift.problem import given_method, pose, read_problem
from skhocc._model import DriftModel
from skhocc._model.diagnostics import noting_shared_noise
from skhocc._model.fixed_points import find_fixed_points
from skhocc._model.likelihood import LikelihoodModel
from skhocc._model.links import find_links
from skhocc._model.method import by_likelihood, is_rather_a_flow
from skhocc._model.parameters.fit import with_parameters
from skhocc._model.past import looking_back
from skhocc._model.score import drift_score
from skhocc._model.solving import Task
from skhocc._progress import counted, stage
from skhocc._report import parameter_table, stderr_by_place
from skhocc._runs import Table, read_table
from skhocc._runs.clock import Span
from skhocc._runs.delays import NoPastError
from skhocc._runs.pieces import Rows
from skhocc._runs.source import Source
from skhocc._runs.targets import check_targets, read_targets


class HOCCRegressor(DriftEstimator):
    """Recover the drift ``f`` of ``dx/dt = f(x) + noise`` from a recording of ``x``.

    Velocities and candidate terms are both correlated with the terms at an earlier time, which the noise
    has forgotten, and the coefficients follow from one linear system (Eqs. 4-11 and 15). The result holds
    under state-dependent, coloured and measurement noise. The calculus is Ito's.

    In the *nested* form, ``basis`` is given and ``X`` holds the states. In the *Pipeline* form, ``X`` holds
    the terms from an earlier step and ``y`` holds ``velocities(states)``.

    Parameters
    ----------
    basis : transformer, optional
        The candidate terms: one of :mod:`skhocc.basis`, or any scikit-learn transformer.
    method : {"auto", "correlations", "likelihood"}, default="auto"
        "likelihood" refits a state-space model with white process and measurement noise, which is far more
        precise on short, noisy or coarse series. "auto" takes it where it gains, costs little and fits; but
        not in a Pipeline, nor if ``lag``, ``tau``, ``rule`` or ``correlators`` is given.
    lag : int or "auto", default="auto"
        How many samples earlier the correlators are taken. "auto" takes the lag beyond which the estimate
        no longer changes; if there is none, it warns and widens the intervals.
    tau : float or timedelta, optional
        The lag in units of time, instead of ``lag``.
    dt : float or timedelta, optional
        The length of one sampling step. By default it is read from the index.
    dynamics : {"auto", "flow", "map", "inertial"}, default="auto"
        A flow moves between the rows. A map jumps: ``x[k+1] = x[k] + f(x[k]) dt + noise``. "auto" takes
        the reading that needs fewer terms and leaves less unexplained, and the flow if they do equally well.
        With "inertial" the columns are positions: the basis also sees each node's velocity, named ``x'``, and
        the equations are those of ``x''``.
    rule : {"auto", "euler", "trapezoid", "simpson"}, default="auto"
        How a flow's terms are averaged over a step; a map's rule is "euler". "euler" with a fixed lag is
        exactly Eq. 11. "auto" takes "simpson" where the trapezoid's error is not lost in the sampling error.
    held : "auto" or list of str or int, default="auto"
        The inputs that keep their value until the next row, as a controller's output does. "auto" takes
        those that move in steps, or that fit clearly better so.
    measurement_noise : "auto", float, array of shape (n_nodes,) or dict, default="auto"
        The variance of white measurement noise, which powers and harmonics are corrected for at a lag
        above 0. "auto" estimates it, except under ``rule="euler"`` with a fixed lag; 0 turns it off.
    smoothing : "auto" or int, default="auto"
        The number of earlier rows, a power of two, that the correlators are averaged over. "auto" takes
        as many as make the fit more precise under measurement noise, up to 16.
    baseline : "auto", "cycles", None or dict, default="auto"
        What must not bias the fit: ``{"window": 500, "periods": [24.0]}`` allows a level for each run and
        each 500 rows, and a cycle of 24 units of time. An infinite period is a straight trend, and
        ``"stationary": True`` says that each run starts in balance with its level. "auto" removes what would
        bias the fit, except under ``rule="euler"`` with a fixed lag; "cycles" looks for those alone.
    outliers : "auto", None or DataFrame, default="auto"
        Whether spikes, bursts, codes, and stuck or clipped values count as missing. A table like
        ``outliers_`` names the cells instead.
    weights : "auto", "noise" or None, default="auto"
        Whether each equation's rows count by the inverse of their noise, where that depends on the state.
        "auto" does so where it gains, except under ``rule="euler"`` with a fixed lag.
    sparse : bool, default=False
        Whether to keep only the terms that the data needs.
    correlators : transformer, optional
        Functions of the earlier row to correlate with, at least as many as the terms. By default, the terms.
    support : array of bool of shape (n_nodes, n_terms), DataFrame or dict, optional
        The terms that each node's equation may hold. A dict maps a node's name to its terms' names.
        If any names the constant, ``"1"``, only those that do have one.
    constraints : list of Constraint, optional
        Coefficients that are fixed, tied to each other, or bounded, within or across equations.
    inputs : list of str or int, optional
        Columns that drive the system and have no equation of their own.
    delays : int, dict or "auto", optional
        Earlier values that the basis sees as further columns, named like ``u[k-15]``. ``{"u": [15]}`` gives
        them by column, in samples or as timedeltas; ``3`` gives all columns the delays 1, 2 and 3.
    fit_intercept : bool, default=True
        Whether each equation has a constant term.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    coef_, coef_stderr_ : ndarray of shape (n_nodes, n_terms)
        Zero for a term that a node's equation lacks. The error of an unidentified term is infinite.
    intercept_, intercept_stderr_ : ndarray of shape (n_nodes,)
    term_names_ : ndarray of shape (n_terms,)
    node_names_ : ndarray of shape (n_nodes,)
    method_, dynamics_, rule_, lag_, held_, measurement_noise_, smoothing_, baseline_, weights_, delays_
        The choices that were given or made. As parameters, they give the same coefficients again.
        ``measurement_noise_`` has a variance for each node, which is zero where none is evident.
    parameters_ : dict
        The fitted constants of a ``FunctionBasis``. :meth:`parameters` has their intervals.
    outliers_ : DataFrame
        The ``row``, any ``time``, ``column``, ``value`` and ``reason`` of each cell that was set aside.
    tau_, dt_ : float
    time_unit_ : str

    Examples
    --------
    >>> from skhocc import HOCCRegressor
    >>> from skhocc.basis import PolynomialBasis
    >>> from skhocc.datasets import make_lorenz
    >>> X = make_lorenz(random_state=0).X
    >>> HOCCRegressor(PolynomialBasis(order=2), sparse=True).fit(X).equations(precision=1)[2]
    'dz/dt = -3 z + 1 x y  [per unit of time]'
    """

    def __init__(
        self,
        basis: Any = None,
        *,
        method: str = "auto",
        lag: int | str = "auto",
        tau: Span | None = None,
        dt: Span | None = None,
        dynamics: str = "auto",
        rule: str = "auto",
        held: Any = "auto",
        measurement_noise: Any = "auto",
        smoothing: int | str = "auto",
        baseline: Any = "auto",
        outliers: Any = "auto",
        weights: str | None = "auto",
        sparse: bool = False,
        correlators: Any = None,
        support: Any = None,
        constraints: Any = None,
        inputs: Any = None,
        delays: Any = None,
        fit_intercept: bool = True,
        verbose: bool = False,
    ) -> None:
        self.basis = basis
        self.method = method
        self.lag = lag
        self.tau = tau
        self.dt = dt
        self.dynamics = dynamics
        self.rule = rule
        self.held = held
        self.measurement_noise = measurement_noise
        self.smoothing = smoothing
        self.baseline = baseline
        self.outliers = outliers
        self.weights = weights
        self.sparse = sparse
        self.correlators = correlators
        self.support = support
        self.constraints = constraints
        self.inputs = inputs
        self.delays = delays
        self.fit_intercept = fit_intercept
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, time: Any = None, trajectory: Any = None
    ) -> Self:
        """Fit the equations.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_columns), or a list of them
            Rows in time order. A pandas index is time; in a MultiIndex, time is the last level and the
            others name the trajectory. A NaN is a missing cell; an empty row or a jump in time ends a run.
            A Dask array or DataFrame is summed partition by partition.
        y : DataFrame or array of shape (n_rows, n_nodes), optional
            The velocities. Needed without a ``basis``; otherwise derived from ``X`` if not given.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts: in the step from it, or ``lag`` rows later. The method is then
            "correlations".
        time, trajectory : array-like of shape (n_rows,), optional
            Each row's time and trajectory, for arrays.
        """
        source = Source.of(X, y, time, trajectory, sample_weight)
        X, y, time, trajectory = source.pilot
        table, targets, method = read_table(X), read_targets(y), given_method(self, source)
        pilot = Source(table, targets, time, trajectory, source.sample_weight)
        task = self._pose(pilot, method != "correlations")
        model = self._fit(source, task, method)
        if task.recording.cleaning.is_forced and model.method != "likelihood":
            model = self._fit(source, task := self._pose(pilot), "correlations")
        self._adopt(model, table)
        self._progress = None
        if not (source.is_lazy or task.terms.parameters or source.sample_weight is not None):
            rows = Rows.of(table, targets, time, trajectory)
            self._progress = Progress.after_fit(_by_correlations(model), rows, task.runs.pace)
        return self

    def _fit(self, source: Source, task: Task, method: str | None) -> DriftModel:
        def solve(task: Task) -> DriftModel:
            model = self._solve(source, task)
            if method == "correlations" or task.recording.has_delayed_nodes:
                return model
            with counted(self.verbose, "Likelihood"):
                if task.given.dynamics is None and is_rather_a_flow(model, task.runs):
                    model = self._solve(source, task.giving(dynamics="flow"))
                return by_likelihood(model, task.runs, task.given, task.sparse, method == "likelihood")

        return with_parameters(task, solve) if task.terms.parameters else solve(task)

    def partial_fit(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Self:
        """Add the next chunk of the recording to the fit.

        A run carries on across the end of a chunk, unless the index or ``time`` jumps there. The automatic
        choices are made again whenever the rows have doubled, on up to 131,072 of the latest. If they show
        that the sums before those were biased, these are dropped. The method is always "correlations".

        Parameters
        ----------
        X, y, time, trajectory
            As in :meth:`fit`, and in the same form for every chunk.
        """
        is_fitted, progress = self.__sklearn_is_fitted__(), getattr(self, "_progress", None)
        if is_fitted and progress is None:
            raise ValueError("partial_fit cannot continue a fit with Dask, sample_weight or parameters.")
        table = read_table(X, fitted=self if is_fitted else None)
        chunk = Rows.of(table, read_targets(y), time, trajectory)
        if is_fitted:
            check_targets(chunk.y, self.model_.recording.nodes)
        progress = progress or Progress(Recent())
        if progress.pace is None:
            recent = progress.recent.then(chunk)
            first = None
            if recent.has_rows(FIRST_ROWS + (int(self.lag) if isinstance(self.lag, Integral) else 0)):
                with suppress(NoPastError):
                    first = self._afresh(reduce(Rows.then, [*progress.recent.pieces, chunk]), recent)
            if first is None:
                self._progress = Progress(recent)
                return self
            model, progress = first
        else:
            with stage(self.verbose, "Summing", delay=0.5):
                model, progress = self._reviewed(
                    *progress.extended(_by_correlations(self.model_), chunk, self.sparse)
                )
        self._adopt(model, None if is_fitted else table)
        self._progress = progress
        return self

    def _afresh(self, rows: Rows, recent: Recent) -> tuple[DriftModel, Progress]:
        task = self._pose(Source(*rows.arguments))
        if task.terms.parameters:
            raise ValueError(
                "partial_fit cannot fit the parameters of a basis. Use fit, with Dask if need be."
            )
        model = self._solve(Source(rows.table), task)
        return model, Progress.after_fit(model, rows, task.runs.pace, recent)

    def _reviewed(self, model: DriftModel, progress: Progress) -> tuple[DriftModel, Progress]:
        """Or the fit to the recent rows, if those are all, or if they show the sums so far to be biased."""
        recent = progress.recent
        if recent.n_rows < progress.review:
            return model, progress
        with suppress(ValueError):  # they need not be fit to stand alone
            again, anew = self._afresh(recent.rows, recent)
            if recent.is_whole:
                return again, anew
            if shows_bias(again, model):
                n_left, outliers = recent.n_rows - sum(map(len, recent.pieces)), model.recording.outliers
                recording = replace(again.recording, outliers=outliers, n_left_out=n_left)
                return replace(again, recording=recording), anew
        return model, replace(progress, review=2 * recent.n_rows)

    def _pose(self, source: Source, may_force: bool = False) -> Task:
        return pose(self, *read_problem(self, source, may_force))

    def _solve(self, source: Source, task: Task) -> DriftModel:
        """By correlations."""
        return noting_shared_noise(looking_back(task.solve(source, self.verbose), task, source), task.runs)

    def _adopt(self, model: DriftModel, table: Table | None) -> None:
        super()._adopt(model, table)
        solution, design = model.solution, model.solution.terms.design
        self.method_, self.dynamics_ = model.method, model.step.dynamics
        self.held_, self.delays_ = model.held, model.recording.delays.by_name(model.recording.present)
        self.parameters_ = self.parameters()["estimate"].to_dict() if model.parameters else {}
        size = len(design.terms) - len(self.parameters_) * len(model.labels)  # less their slopes
        (coef, self.intercept_), (stderr, self.intercept_stderr_) = map(
            design.by_term, (solution.coef.value, stderr_by_place(solution))
        )
        self.term_names_, self.coef_, self.coef_stderr_ = (
            design.terms.names[:size],
            coef[:, :size],
            stderr[:, :size],
        )

    def parameters(self, alpha: float = 0.05) -> pd.DataFrame:
        """The ``estimate``, ``stderr`` and interval (``lower``, ``upper``) of each constant inside the terms.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            Indexed by the names in ``FunctionBasis(..., parameters=)``. NaN if no kept term holds one.
        """
        return parameter_table(
            list(self._fitted.function.design.terms.parameters), self.model_.parameters, alpha
        )

    def edges(self, alpha: float = 0.05, *, groups: Mapping[Any, Any] | None = None) -> pd.DataFrame:
        """Test, for each ordered pair of nodes, all terms through which one acts on the other.

        For a map, the test allows for as many earlier rows as the data asks for.

        Parameters
        ----------
        alpha : float, default=0.05
            The false discovery rate among the links marked as significant.
        groups : dict, optional
            Nodes with several variables, as in ``{"a": ["x", "y"]}``. Any other column stands alone.

        Returns
        -------
        DataFrame
            ``source``, ``target``, ``strength`` (the standard deviation of those terms' part of the drift),
            ``p_value`` (NaN where the model has no such terms or cannot identify them), ``significant``,
            ``sign`` (1 if the source promotes, -1 if it inhibits, 0 if that depends on the state) and
            ``delay`` (in samples, of the strongest part; 0 for the row at which the step starts).
        """
        model = self._fitted
        return (model.links if groups is None else find_links(model.for_links or model, groups)).table(alpha)

    def residuals(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Any:
        """Each row's velocity, less the drift averaged over the same step: the noise.

        Parameters
        ----------
        X, y, time, trajectory
            As in :meth:`fit`.

        Returns
        -------
        residuals : DataFrame, array or list, like X, of shape (n_rows, n_nodes)
            NaN where the node's cell, or its next one, is missing or was set aside.
        """
        runs = read_like(self, X, y, time, trajectory)
        recording, labels = self.model_.recording, runs.table.labels
        owners = recording.positions or recording.owners
        columns = recording.nodes if labels is None or owners is None else labels[list(owners)]
        return runs.like(self.model_.residuals.of_rows(runs), columns)

    def states(self, X: Any, *, time: Any = None, trajectory: Any = None) -> Any:
        """The true states, as the fitted drift and all rows of their run suggest them (a Kalman smoother).

        The process and the measurement noise are estimated from ``X``, and taken to be white.

        Parameters
        ----------
        X, time, trajectory
            As in :meth:`fit`.

        Returns
        -------
        states : DataFrame, array or list, like X
            Without measurement noise, and with missing cells filled. Inputs are left as they are, and so is
            a row that ends a run by lacking an input or all nodes. With inertia, the velocities follow.
        """
        self._fitted.recording.node_columns("states")
        runs = read_like(self, X, None, time, trajectory)
        labels, velocities = runs.table.labels, [runs.names[each] for each in runs.velocity_columns]
        return runs.like(
            self.model_.states(runs), [*labels, *velocities] if velocities and labels is not None else labels
        )

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, time: Any = None, trajectory: Any = None
    ) -> float:
        """How little of the residuals the earlier state explains: zero at best, and negative.

        Unlike R^2, it does not favour a fit that noise has biased, so a search can choose the lag with it.
        The fit's own sampling variance counts against it, too.

        Parameters
        ----------
        X, y, sample_weight, time, trajectory
            As in :meth:`fit`.
        """
        runs = read_scored(self, X, y, sample_weight, time, trajectory)
        return drift_score(self.model_, runs)

    def fixed_points(self, alpha: float = 0.05, *, inputs: Mapping[Any, float] | None = None) -> pd.DataFrame:
        """The states in or near the data at which the drift vanishes, found by Newton's method.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have confidence ``1 - alpha``.
        inputs : dict, optional
            Values at which to hold the input columns. By default, their means.

        Returns
        -------
        DataFrame
            A row for each fixed point. Each node has a column, with ``<node>_lower`` and ``<node>_upper``.
            ``eigenvalues`` holds those of the Jacobian, least stable first, and ``eigenvalues_lower`` and
            ``eigenvalues_upper`` bound their real and imaginary parts. ``stable`` is the verdict, ``certain``
            says whether the intervals bear it out, and ``period`` is that of the least damped oscillation.
            For a map the Jacobian is that of the whole step, and stable eigenvalues have a modulus below 1.
            A node whose name is already taken gets an underscore after it.
        """
        return find_fixed_points(self._fitted, inputs, alpha)


def _by_correlations(model: DriftModel) -> DriftModel:
    return model.correlations if isinstance(model, LikelihoodModel) else model
