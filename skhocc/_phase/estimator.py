"""Who drives whom in a network of oscillators, and through which function of their phases."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_scalar

from skhocc._drift import DriftEstimator, DriftModel, Recording
from skhocc._parameters import lag_in_samples, one_of
from skhocc._phase.model import plan_phases
from skhocc._phase.unwrap import unwrapped
from skhocc._runs import Runs, check_nodes, read_runs, read_table
from skhocc._solution import finish_drift, sum_drift
from skhocc.basis._phase import COUPLINGS


class PhaseNetworkEstimator(DriftEstimator):
    """Recover the frequencies and coupling functions of noisy oscillators from their phases (Eqs. 26-31)."""

    def __init__(
        self,
        order: int = 3,
        *,
        lag: int | str = "auto",
        tau: float | None = None,
        dt: float | None = None,
        coupling: str = "auto",
        sparse: bool = False,
        check_phases: bool = True,
    ) -> None:
        self.order = order
        self.lag = lag
        self.tau = tau
        self.dt = dt
        self.coupling = coupling
        self.sparse = sparse
        self.check_phases = check_phases

    def fit(self, X: Any, y: Any = None, *, time: Any = None, trajectory: Any = None) -> Self:
        """Fit the network to phases in radians; `y` is ignored."""
        order = int(check_scalar(self.order, "order", Integral, min_val=1, max_val=100))
        one_of(self.coupling, "coupling", ("auto", *COUPLINGS))
        one_of(self.sparse, "sparse", (False, True))
        runs = read_runs(X, dt=self.dt, time=time, trajectory=trajectory)
        nodes = list(range(len(runs.names)))
        check_nodes(runs, nodes, may_be_linear=True)
        runs = unwrapped(runs, one_of(self.check_phases, "check_phases", (False, True)))
        pairwise = np.full((len(nodes), len(nodes)), self.coupling == "pairwise")
        plan = plan_phases(runs, order, pairwise, lag_in_samples(self.lag, self.tau, runs.dt))
        fit = finish_drift(plan, sum_drift(runs, plan), self.sparse)
        self._adopt(DriftModel(fit, Recording.of(runs, runs.names, nodes)), runs.table)
        self.coupling_ = "pairwise" if pairwise.any() else "difference"
        self.frequencies_ = fit.solution.coef.value[:, 0]
        return self

    def _read(self, X: Any, y: Any, time: Any, trajectory: Any) -> Runs:
        recording = self._fitted.recording
        runs = read_runs(read_table(X, fitted=self), dt=self.dt, time=time, trajectory=trajectory)
        return recording.in_its_unit(unwrapped(runs, check=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags, tags.target_tags.multi_output = None, None, False
        return tags
