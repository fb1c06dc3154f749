"""The scikit-learn face of HM-LVS."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from skhocc._changepoint import _arguments
from skhocc._changepoint._clusters import cluster_nodes
from skhocc._changepoint._model import make_model
from skhocc._changepoint._steps import Steps, explained_rows, read_steps
from skhocc._edges import edge_table
from skhocc._parameters import random_state_of
from skhocc._routing import TimedMixin
from skhocc._runs import read_runs, read_table
from skhocc._runs.checks import too_few_rows
from skhocc._runs.order import Seams
from skhocc._warnings import warn

if TYPE_CHECKING:
    from skhocc._changepoint._sampler import Posterior

DEFAULT_TOL = 0.08


class ChangePointNetworkEstimator(TimedMixin, BaseEstimator):
    """Find when a network changes, and its edges between the changes, from short series (HM-LVS).

    Each node is a linear function of a few parents, plus Gaussian noise. At a change point, which
    all nodes and replicates share, a node keeps its equation, gets new weights, or gets new parents.
    The posterior is sampled by Markov chain Monte Carlo; ``docs/change_points.md`` gives the model.

    Parameters
    ----------
    lag : {0, 1}, default=1
        1 for edges from one time point to the next; 0 for acyclic edges within a time point.
    own_past : bool, default=True
        Whether a node may depend on its own previous value, where the data support it.
    max_parents : int, default=3
        The most parents of one node, besides its own past; at most 10.
    regulators : list or boolean matrix, optional
        The names or positions of the nodes that may be parents, or a mask ``[target, source]``.
    change_points : list of int, optional
        All change points, if they are known, as row positions. ``[]`` fits one static network.
    max_regimes : int, default=10
        The most regimes.
    min_regime_length : int, default=3
        The fewest time points in a regime. It does not bind known change points.
    n_clusters : int, optional
        The number of k-means clusters of nodes that share priors; by default one per 50 nodes.
    n_chains : int, default=4
        The number of chains.
    tol : float, optional
        Stop once `monte_carlo_error_` is this small, and warn if it never is. By default 0.08,
        though networks of under 16 nodes are cheap and aim lower, down to 0.005.
    max_iter : int, optional
        The most sweeps of one chain; by default from 40,000 for small networks to 3,000 for large.
    n_jobs : int, optional
        The number of threads that run chains. It does not affect the results.
    verbose : bool, default=False
        Whether to show a progress bar.
    random_state : int, RandomState or Generator, optional
        Seeds the chains and the clusters.

    Attributes
    ----------
    change_points_ : ndarray of shape (n_regimes - 1,)
        The rows at which a new regime starts; with replicates, the first row at that time.
    change_times_ : Index of shape (n_regimes - 1,)
        Their time stamps.
    change_point_probability_ : ndarray of shape (n_rows,)
        The probability that a regime starts at each row's time.
    probability_by_time_ : Series
        The same, once for each time.
    n_regimes_probability_ : ndarray
        Entry ``k`` is the probability that there are ``k`` regimes.
    node_change_probability_, rewiring_probability_ : ndarray of shape (n_regimes - 1, n_nodes)
        The probability that a node's equation changes at each change point, and that it draws new parents.
    edge_probability_ : ndarray of shape (n_regimes, n_nodes, n_nodes)
        ``[regime, target, source]``, averaged over the regime's time points. The diagonal is zero.
    adjacency_ : ndarray of shape (n_regimes, n_nodes, n_nodes)
        Whether that probability exceeds one half.
    own_past_probability_ : ndarray of shape (n_nodes,)
        The probability that a node depends on its own past.
    coef_ : ndarray of shape (n_regimes, n_nodes, n_nodes)
        Posterior mean weights in the data's units, with the own past on the diagonal.
    intercept_ : ndarray of shape (n_regimes, n_nodes)
        Posterior mean constants.
    cluster_labels_ : ndarray of shape (n_nodes,)
        Each node's cluster.
    monte_carlo_error_ : float
        The standard error of the edge probabilities per expected edge, or that of the change-point
        probabilities per expected change point, whichever is larger.
    converged_ : bool
        Whether that error is within `tol`.
    n_iter_ : int
        The sweeps that each chain ran.
    n_features_in_ : int
        The number of nodes.
    feature_names_in_ : ndarray of shape (n_nodes,)
        Their names, if `X` had text column names.

    Examples
    --------
    >>> from skhocc import ChangePointNetworkEstimator
    >>> from skhocc.datasets import make_switching_network
    >>> data = make_switching_network(n_nodes=20, noise=0.1, random_state=0)
    >>> model = ChangePointNetworkEstimator(random_state=0).fit(data.X)
    >>> model.change_points_
    array([10, 20])
    >>> list(model.edges().columns)
    ['source', 'target', 'strength', 'probability', 'regime']
    """

    def __init__(
        self,
        *,
        lag: int = 1,
        own_past: bool = True,
        max_parents: int = 3,
        regulators: Any = None,
        change_points: Any = None,
        max_regimes: int = 10,
        min_regime_length: int = 3,
        n_clusters: int | None = None,
        n_chains: int = 4,
        tol: float | None = None,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.lag = lag
        self.own_past = own_past
        self.max_parents = max_parents
        self.regulators = regulators
        self.change_points = change_points
        self.max_regimes = max_regimes
        self.min_regime_length = min_regime_length
        self.n_clusters = n_clusters
        self.n_chains = n_chains
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Self:
        """Sample the change points and the networks.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_nodes), or a list of them
            Rows in time order; NaN marks a missing value. Replicates are lined up by their times.
        y : None
            Ignored.
        time, trajectory : array-like of shape (n_rows,), optional
            Each row's time and replicate, where the index does not give them.

        Returns
        -------
        self
            The fitted estimator.
        """
        _arguments.check_parameters(self.get_params())
        runs = read_runs(X, time=time, trajectory=trajectory)
        n_nodes, has_past = len(runs.names), self.lag == 1 or self.own_past
        _arguments.check_size(runs)
        _arguments.check_data(runs, has_past)
        steps = read_steps(runs, has_past)
        known = None if self.change_points is None else _arguments.known_bounds(self.change_points, steps)
        if known is None and self.max_regimes > 1 and steps.n_positions < 2 * self.min_regime_length:
            warn(
                f"{steps.n_positions} time points cannot hold two regimes of min_regime_length="
                f"{self.min_regime_length}, so no change point can be found. Lower it, or set max_regimes=1."
            )
        seed = random_state_of(self.random_state).randint(2**31 - 1)
        model = make_model(
            _arguments.allowed_edges(self.regulators, runs.names),
            cluster_nodes(steps, self.n_clusters, seed),
            n_positions=steps.n_positions,
            n_rows=len(steps.rows),
            max_parents=self.max_parents,
            max_regimes=self.max_regimes,
            min_length=self.min_regime_length,
            acyclic=self.lag == 0,
            own_past=self.own_past,
            free=known is None,
        )
        from skhocc._changepoint._sampler import sample_posterior  # imports numba

        posterior = sample_posterior(
            model,
            steps,
            known,
            np.random.default_rng(seed).spawn(self.n_chains),
            tol=self.tol or min(0.005 * max(n_nodes / 4, 1) ** 2, DEFAULT_TOL),
            max_sweeps=self.max_iter or int(np.clip(300_000 // n_nodes, 3_000, 40_000)),
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )
        error, tol = posterior.estimate.error, self.tol or DEFAULT_TOL
        if error > tol:
            warnings.warn(
                f"The chains still disagree after {posterior.n_sweeps} sweeps: the Monte Carlo error of the "
                f"probabilities is {error:.3f}, above tol={tol}. Raise max_iter, or narrow the search with "
                "change_points, regulators or max_parents.",
                ConvergenceWarning,
                stacklevel=2,
            )
        runs.table.register(self)
        self._names, self._mean = runs.names, steps.mean
        self._seams = None if time is None and trajectory is None else Seams.of(runs)
        self.cluster_labels_, self.n_iter_ = model.cluster, posterior.n_sweeps
        self.monte_carlo_error_, self.converged_ = error, error <= tol
        self._store_changes(posterior, steps)
        self._store_networks(posterior, steps)
        return self

    def _store_changes(self, posterior: "Posterior", steps: Steps) -> None:
        estimate = posterior.estimate
        starts = steps.time_of_position[estimate.bounds[1:-1]]
        by_time = np.zeros(len(steps.times) + 1)  # the last entry serves rows without a time
        by_time[steps.time_of_position] = estimate.change_probability
        self.change_times_, self._last_times = steps.times[starts], steps.times[starts - 1]
        self.change_points_ = np.argmax(steps.time_of_row == starts[:, None], axis=1)
        self.change_point_probability_ = by_time[steps.time_of_row]
        self.probability_by_time_ = pd.Series(by_time[:-1], steps.times)
        self.n_regimes_probability_ = estimate.n_regimes_probability
        self.node_change_probability_ = posterior.node_change_probability
        self.rewiring_probability_ = posterior.rewiring_probability

    def _store_networks(self, posterior: "Posterior", steps: Steps) -> None:
        self.edge_probability_ = posterior.estimate.edge_probability
        self.adjacency_ = self.edge_probability_ > 0.5
        self.own_past_probability_ = posterior.own_past_probability
        self.coef_, self.intercept_ = steps.in_units(posterior.weights)
        self._strength, self._forecast = posterior.weights[..., :-1], steps.in_units(posterior.forecast)

    def edges(self) -> pd.DataFrame:
        """Tabulate every ordered pair of different nodes in every regime.

        Returns
        -------
        DataFrame
            `source`, `target`, `strength`, `probability` and `regime`. The strength is the signed
            posterior mean weight, in standard deviations of the target per one of the source.
        """
        check_is_fitted(self)
        tables = [
            edge_table(self._names, self._names, strength=strength, probability=probability)
            for strength, probability in zip(self._strength, self.edge_probability_, strict=True)
        ]
        return pd.concat([table.assign(regime=k) for k, table in enumerate(tables)], ignore_index=True)

    def predict(self, X: Any, *, regime: int | None = None) -> Any:
        """Predict the row that follows each row of `X`.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_nodes), or a list of them
            States. A missing value counts as its node's mean.
        regime : int, optional
            The regime whose network is used. By default, a frame's index chooses the regime that
            follows each row; an array has no times, and gets the last regime.

        Returns
        -------
        DataFrame, ndarray of shape (n_rows, n_nodes), or a list of them
            The expected next rows, in the form of `X`.
        """
        check_is_fitted(self)
        table, last = read_table(X, fitted=self), len(self.change_points_)
        if regime is not None:
            check_scalar(regime, "regime", Integral, min_val=-last - 1, max_val=last)
        regimes = np.full(len(table.values), last if regime is None else regime % (last + 1))
        indexes = [index.get_level_values(-1) for index in table.indexes if index is not None]
        if regime is None and indexes:
            regimes = _regime_at(self._last_times, indexes[0].append(indexes[1:]))
        columns = self._names if table.labels is None else table.labels
        return table.like(self._next_rows(table.values, regimes), columns)

    def score(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> float:
        """Score the predictions of each row from the one before, by R² averaged over the nodes.

        Parameters
        ----------
        X : DataFrame, array of shape (n_rows, n_nodes), or a list of them
            Series, read as in `fit`: each step is predicted in the regime of its time, and the rows
            of an array without `time` count from 0. Missing values are not scored.
        y : None
            Ignored.
        time, trajectory : array-like of shape (n_rows,), optional
            As in `fit`.

        Returns
        -------
        float
            The mean R²; higher is better.
        """
        from sklearn.metrics import r2_score  # slow to import

        check_is_fitted(self)
        runs = read_runs(read_table(X, fitted=self), time=time, trajectory=trajectory)
        if self._seams is not None and runs.is_counted and len(runs.seams) == 0:
            replace(self._seams, bound=None).found_in(runs)  # a cut would not tell the rows' regimes
        rows = explained_rows(runs, has_past=True)
        actual = runs.values[rows]
        predicted = self._next_rows(runs.values[rows - 1], _regime_at(self.change_times_, runs.stamps[rows]))
        scores = [
            r2_score(actual[seen, node], predicted[seen, node])
            for node, seen in enumerate(~np.isnan(actual.T))
            if seen.sum() > 1
        ]
        if not scores:
            raise ValueError(too_few_rows(runs, min(len(rows), 1)))
        return float(np.mean(scores))

    def _next_rows(self, values: np.ndarray, regimes: np.ndarray) -> np.ndarray:
        values, following = np.where(np.isnan(values), self._mean, values), np.empty(values.shape)
        for regime, (weights, constant) in enumerate(zip(*self._forecast, strict=True)):
            following[regimes == regime] = values[regimes == regime] @ weights.T + constant
        return following

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _regime_at(starts: pd.Index, stamps: pd.Index) -> np.ndarray:
    """How many of `starts` are not later than each of `stamps`."""
    regimes = np.zeros(len(stamps), int)
    try:
        for start in starts:
            regimes += stamps >= start
    except TypeError:
        raise ValueError(
            f"The times of X ({stamps.dtype}) cannot be compared with those of the fit ({starts.dtype}). "
            "Give X the same kind of index, or choose a network with predict(X, regime=...)."
        ) from None
    return regimes
