"""How a model changes when its basis grows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.pipeline import Pipeline

from skhocc._inference import Estimate
from skhocc._inference.estimate import ratio
from skhocc._model import DriftModel
from skhocc._model.noise.model import NoiseModel
from skhocc._report import coefficient_table
from skhocc._runs import read_table

PROBE_ROWS = 1000


@dataclass(frozen=True)
class Truncation:
    """One fitted order: each equation's function on common rows, and its coefficients."""

    functions: dict[str, Estimate]
    coefficients: pd.DataFrame  # estimate and stderr, by equation and term
    dof: float

    @classmethod
    def of(cls, estimator: Any, X: Any) -> "Truncation":
        last = last_step(estimator)
        seen = estimator[:-1].transform(X) if isinstance(estimator, Pipeline) and len(estimator) > 1 else X
        table, model = read_table(seen), getattr(last, "model_", None)
        drift = model.drift if isinstance(model, NoiseModel) else model
        if isinstance(drift, DriftModel) and drift.recording.positions:  # the same velocities for every order
            table = replace(table, values=drift.read(table).values)
        elif isinstance(model, DriftModel):
            table = replace(table, values=model.recording.states_of(table))
        rows = np.flatnonzero(~np.isnan(table.values).any(axis=1))
        rows = (
            np.unique(rows[np.random.default_rng(0).integers(len(rows), size=PROBE_ROWS)])
            if len(rows) > PROBE_ROWS
            else rows
        )
        if not isinstance(model, DriftModel | NoiseModel):
            return cls._of_foreign(
                last,
                table.values[rows]
                if table.labels is None
                else pd.DataFrame(table.values[rows], columns=table.labels),
            )
        function = model.function
        functions = dict(zip(model.labels, function.estimates(table.values[rows]), strict=True))
        return cls(
            functions,
            coefficient_table(function.solution, model.labels, "node", 0.05),
            function.solution.coef.dof,
        )

    @classmethod
    def _of_foreign(cls, estimator: Any, rows: Any) -> "Truncation":
        """Another library's estimator has no error bars, so the tolerance alone decides."""
        none = np.zeros((1, len(rows)))
        columns = np.reshape(estimator.predict(rows), (len(rows), -1)).T
        functions = {
            f"x{each}": Estimate(column, none, none[:0], np.inf) for each, column in enumerate(columns)
        }
        index = pd.MultiIndex.from_arrays([[], []], names=["node", "term"])
        return cls(functions, pd.DataFrame({"estimate": [], "stderr": []}, index), np.inf)


def last_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def compare(low: Truncation, high: Truncation, alpha: float, tol: float) -> pd.DataFrame:
    """A row for each equation; `alpha` is the false alarm rate of each test."""
    rows = []
    paired = paired_coefficients(low, high)
    by_node = dict(iter(paired.groupby(level="node", sort=False)))
    for node, richer in high.functions.items():
        poorer = low.functions[node]
        if poorer.influence.shape == richer.influence.shape:
            change = richer - poorer
        else:  # other blocks; the richer fit's own error bounds that of the change
            change = Estimate(richer.value - poorer.value, richer.influence, richer.influence[:0], richer.dof)
        size, p_value = np.linalg.norm(richer.value), float(np.nan_to_num(change.norm_p_value()))
        conditions = _conditions(by_node.get(node), high.dof, alpha, tol)
        # One clear new term can hide in the change of a function whose other terms are very uncertain.
        is_chance = p_value > alpha and conditions["condition_ii"] is not False
        effect = (
            np.linalg.norm(change.value)
            if p_value > alpha
            else np.sqrt(max(change.size - change.variance, 0))
        )
        rows.append(
            {
                "node": node,
                "change": float(ratio(np.linalg.norm(change.value), size)),
                "change_stderr": float(ratio(np.linalg.norm(change.sampling_error), size)),
                "p_value": p_value,
                **conditions,
                "agrees": bool(is_chance or effect <= tol * size),
            }
        )
    return pd.DataFrame(rows)


def paired_coefficients(low: Truncation, high: Truncation) -> pd.DataFrame:
    """The richer fit's coefficients beside the poorer's, which are NaN for the terms that it lacks."""
    richer = high.coefficients[["estimate", "stderr"]]
    poorer = low.coefficients["estimate"]
    poorer = poorer[~poorer.index.duplicated()].reindex(richer.index)
    return richer.set_axis(["higher_estimate", "higher_stderr"], axis=1).assign(estimate=poorer.to_numpy())


def _conditions(paired: pd.DataFrame | None, dof: float, alpha: float, tol: float) -> dict[str, Any]:
    """The paper's conditions: (i) the old coefficients stay as they were, and (ii) the new ones are zero."""
    if paired is None:
        return {"condition_i": None, "condition_ii": None}
    old = paired["estimate"].fillna(0)
    allowed = -special.stdtrit(dof, alpha / 2 / len(paired)) * paired["higher_stderr"] + tol * old.abs()
    moved = (paired["higher_estimate"] - old).abs() > allowed
    is_old = paired["estimate"].notna()
    return {"condition_i": not moved[is_old].any(), "condition_ii": not moved[~is_old].any()}
