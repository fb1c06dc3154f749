"""Who drives whom in a network of oscillators, and through which function of their phases."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_scalar

from skhocc._edges import edge_table
from skhocc._estimators.base import DriftEstimator, read_scored
from skhocc._inference.estimate import ratio
from skhocc._model import Recording
from skhocc._model.phase import diagnostics
from skhocc._model.phase.layout import Layout
from skhocc._model.phase.locking import LOOSEST, coherences, locked_pairs
from skhocc._model.phase.model import PhaseModel
from skhocc._model.phase.planning import phase_blocks
from skhocc._model.phase.score import phase_score
from skhocc._model.phase.screening import needs_pairwise
from skhocc._model.phase.significance import link_p_values
from skhocc._model.phase.solver import fits_directly
from skhocc._model.phase.solving import solve_phases
from skhocc._model.phase.unwrap import unwrapped_phases
from skhocc._model.plan import Given, given_baseline
from skhocc._parameters import given_weights, is_auto, lag_in_samples, one_of, smoothing_rows
from skhocc._report import Summary, stderr_by_place
from skhocc._runs import check_nodes, column_positions, read_runs, read_table
from skhocc._runs.checks import check_margins
from skhocc._runs.cleaning import Cleaning
from skhocc._runs.clock import Span
from skhocc._runs.importance import weighted_runs
from skhocc._runs.source import Source
from skhocc._warnings import warn
from skhocc.basis._phase import COUPLINGS


class PhaseNetworkEstimator(DriftEstimator):
    """Recover the frequencies and coupling functions of noisy oscillators from their phases (Eqs. 26-31).

    Each phase follows its natural frequency, plus a function of itself, plus one coupling function for each
    other oscillator, plus noise. The functions are Fourier series without a constant, fitted as in
    :class:`HOCCRegressor`. :class:`~skhocc.preprocessing.PhaseExtractor` turns raw signals into phases.

    Parameters
    ----------
    order : int, default=3
        The highest harmonic.
    lag : int or "auto", default="auto"
        How many samples earlier the correlators are taken. For phases that a filter or markers have
        smoothed, "auto" also goes past the smoothing, as far as the record allows.
    tau : float or timedelta, optional
        The lag in units of time, instead of ``lag``.
    dt : float or timedelta, optional
        The length of one sampling step. By default it is read from the index.
    coupling : {"auto", "difference", "pairwise"} or array of bool of shape (n_nodes, n_nodes), default="auto"
        "difference" fits functions of the phase difference (Eq. 28). "pairwise" fits any function of both
        phases, which oscillators of different frequencies need. "auto" gives those to the pairs whose
        residuals call for them; an array such as ``pairwise_`` names the pairs.
    smoothing : "auto" or int, default="auto"
        As in :class:`HOCCRegressor`.
    baseline, outliers, weights
        As in :class:`HOCCRegressor`. A level is then one of the natural frequencies, and the weights
        follow each oscillator's own phase.
    sparse : bool, default=False
        Whether to keep only the terms that the data needs.
    check_phases : bool, default=True
        Whether to refuse columns that look like degrees or raw signals, or are too coarse to unwrap.

    Attributes
    ----------
    frequencies_, frequencies_stderr_ : ndarray of shape (n_nodes,)
        The natural frequencies, in radians per unit of time; NaN for an oscillator that is locked.
    coupling_ : {"difference", "pairwise"}
        "pairwise" if any pair has general functions.
    pairwise_, locked_ : ndarray of bool of shape (n_nodes, n_nodes)
        The pairs that have general functions, and those whose relative phase never goes round.
    node_names_ : ndarray of shape (n_nodes,)
    lag_, smoothing_ : int
    baseline_ : dict or None
    weights_ : "noise" or None
    tau_, dt_ : float
    rule_, time_unit_ : str
    measurement_noise_ : ndarray of shape (n_nodes,)
        The variance of white measurement noise, or zero where none is evident.

    Examples
    --------
    >>> from skhocc import PhaseNetworkEstimator
    >>> from skhocc.datasets import make_oscillators
    >>> system = make_oscillators(4, 50_000, density=0.3, random_state=0)
    >>> network = PhaseNetworkEstimator().fit(system.X)
    >>> network.coupling_, bool((network.adjacency_ == system.links).all())
    ('difference', True)
    """

    model_: PhaseModel

    def __init__(
        self,
        order: int = 3,
        *,
        lag: int | str = "auto",
        tau: Span | None = None,
        dt: Span | None = None,
        coupling: Any = "auto",
        smoothing: int | str = "auto",
        baseline: Any = "auto",
        outliers: Any = "auto",
        weights: str | None = "auto",
        sparse: bool = False,
        check_phases: bool = True,
    ) -> None:
        self.order = order
        self.lag = lag
        self.tau = tau
        self.dt = dt
        self.coupling = coupling
        self.smoothing = smoothing
        self.baseline = baseline
        self.outliers = outliers
        self.weights = weights
        self.sparse = sparse
        self.check_phases = check_phases

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, time: Any = None, trajectory: Any = None
    ) -> Self:
        """Fit the network.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_nodes), or a list of them
            Phases in radians, wrapped or not, in time order. A pandas index is time. A NaN is a missing
            cell; an empty row or a jump in time ends a run.
        y : ignored
            The velocities are always those of the unwrapped phases.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts, as in :meth:`HOCCRegressor.fit`.
        time, trajectory : array-like of shape (n_rows,), optional
            Each row's time and trajectory, for arrays.
        """
        order = int(check_scalar(self.order, "order", Integral, min_val=1, max_val=100))
        one_of(self.sparse, "sparse", (False, True))
        source = Source.of(X, None, time, trajectory, sample_weight)
        read = partial(read_runs, dt=self.dt, time=time, trajectory=trajectory)
        runs = weighted_runs(read, read_table(source.pilot[0]), source.sample_weight)
        nodes, lag = list(range(len(runs.names))), lag_in_samples(self.lag, self.tau, runs)
        given = Given(
            "flow",
            lag=lag,
            held=(),
            smoothing=smoothing_rows(self.smoothing),
            baseline=given_baseline(self.baseline, runs),
            is_weighted=given_weights(self.weights),
        )
        check_nodes(runs.between_empty_rows(), nodes, may_be_linear=True)
        cleaning = Cleaning.of(runs, self.outliers, are_angles=True)
        runs = cleaning(unwrapped_phases(runs, one_of(self.check_phases, "check_phases", (False, True))))
        check_margins(runs, 0, 1)

        layout = Layout(order, _general_pairs(self.coupling, len(nodes)))
        plan, solved, outliers = solve_phases(source, runs, layout, given, cleaning)
        locked, wanted = locked_pairs(runs, order), layout
        if is_auto(self.coupling):
            needed = needs_pairwise(
                runs, plan.equation, solved.fit.solution.coef.value, phase_blocks(runs, plan)
            )
            wanted = Layout(order, needed & ~locked)
            if wanted.pairwise.any() and fits_directly(wanted):
                layout, (plan, solved, _) = wanted, solve_phases(source, runs, wanted, given, cleaning)
        is_untested = locked & ~layout.pairwise & (coherences(runs) < LOOSEST)  # no term has their angle
        model = PhaseModel.of(
            Recording.of(runs, runs.names, nodes, self.dt, cleaning).read_from(source, runs, outliers),
            plan,
            solved.fit,
            self.sparse,
            layout=layout,
            locked=locked,
            p_value=np.where(is_untested, np.nan, link_p_values(plan.prepared(runs), plan, solved, layout)),
            pairs_left_out=wanted.pairwise & ~layout.pairwise,
            check_phases=self.check_phases,
        )
        self._adopt(model, runs.table)

        self.coupling_ = "pairwise" if layout.pairwise.any() else "difference"
        self.pairwise_, self.locked_ = layout.pairwise.copy(), locked.copy()
        self.frequencies_stderr_ = np.where(locked.any(axis=1), np.inf, stderr_by_place(model.solution)[:, 0])
        self.frequencies_ = np.where(
            np.isinf(self.frequencies_stderr_), np.nan, model.solution.coef.value[:, 0]
        )
        return self

    def coupling_function(
        self,
        source: str | int,
        target: str | int,
        source_phase: Any = None,
        target_phase: Any = None,
        *,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """What one oscillator adds to another's phase velocity, with a pointwise confidence band.

        Parameters
        ----------
        source, target : str or int
            Names or positions.
        source_phase, target_phase : array-like, optional
            Where to evaluate it; they broadcast, and the target's is zero if left out. By default, a grid of
            60 phase differences, or of 60 by 60 phases for a function of both.
        alpha : float, default=0.05
            The band has confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            ``source_phase``, ``target_phase``, their ``difference``, and the ``estimate``, ``stderr``,
            ``lower`` and ``upper``.
        """
        driver, driven = self._position(source, "source"), self._position(target, "target")
        if driver == driven:
            raise ValueError(f"The source and the target are both {source!r}. Use own_function for that.")
        if self.model_.locked[driven, driver]:
            warn(f"{source!r} and {target!r} are locked, so their coupling function is not determined.")
        return self.model_.coupling_table(driver, driven, source_phase, target_phase, alpha)

    def own_function(self, node: str | int, phase: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """What an oscillator's own phase adds to its natural frequency, with a pointwise confidence band.

        Parameters
        ----------
        node : str or int
            Its name or position.
        phase : array-like, optional
            Where to evaluate it. By default, at 60 phases round the circle.
        alpha : float, default=0.05
            The band has confidence ``1 - alpha``.

        Returns
        -------
        DataFrame
            ``phase``, ``estimate``, ``stderr``, ``lower`` and ``upper``.
        """
        position = self._position(node, "node")
        return self.model_.own_table(position, phase, alpha)

    def edges(self, alpha: float = 0.05) -> pd.DataFrame:
        """Test each ordered pair of oscillators for a link.

        Parameters
        ----------
        alpha : float, default=0.05
            The false discovery rate among the links marked as significant.

        Returns
        -------
        DataFrame
            ``source``, ``target``, ``strength`` (the rms of the coupling function, in radians per unit of
            time), ``p_value``, ``significant``, ``directionality`` (the pair's difference in strength over
            its sum: 1 if only the source drives) and ``locked``. A locked pair's numbers hold only for the
            phases that it has visited, and it has no p-value unless it is locked one to one.
        """
        links = self._fitted.links
        strength = links.strength
        directionality = ratio(strength - strength.T, strength + strength.T)
        more = edge_table(
            links.sources, links.targets, directionality=directionality, locked=self.model_.locked
        )
        return links.table(alpha).assign(directionality=more["directionality"], locked=more["locked"])

    def summary(self, alpha: float = 0.05) -> Summary:
        """The settings, the coefficients with their intervals, and diagnostics, ready to print.

        Parameters
        ----------
        alpha : float, default=0.05
            The intervals have confidence ``1 - alpha``.
        """
        summary = super().summary(alpha)
        table = summary.diagnostics.copy()
        table.insert(0, "frequency", self.frequencies_)
        facts = summary.facts | {"Coupling": diagnostics.coupling_fact(self.model_)}
        return replace(summary, facts=facts, diagnostics=table)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, time: Any = None, trajectory: Any = None
    ) -> float:
        """How little of the residuals the earlier phases explain: zero at best, and negative.

        Parameters
        ----------
        X, y, sample_weight, time, trajectory
            As in :meth:`fit`.
        """
        runs = read_scored(self, X, None, sample_weight, time, trajectory)
        return phase_score(self.model_, runs)

    def _position(self, node: str | int, parameter: str) -> int:
        return column_positions([node], self._fitted.recording.nodes, parameter)[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags, tags.target_tags.multi_output = None, None, False
        return tags


def _general_pairs(coupling: Any, n_nodes: int) -> np.ndarray:
    """The links that start out as general functions of both phases."""
    if np.shape(coupling) == (n_nodes, n_nodes) and np.asarray(coupling).dtype == bool:
        return np.asarray(coupling) & ~np.eye(n_nodes, dtype=bool)
    return ~np.eye(n_nodes, dtype=bool) & (one_of(coupling, "coupling", ("auto", *COUPLINGS)) == "pairwise")
