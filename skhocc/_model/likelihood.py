"""A drift that the likelihood has fitted. It answers every question as one from correlations does."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skhocc._likelihood.fit import LikelihoodFit
from skhocc._model import diagnostics, inertia
from skhocc._model.drift import DriftModel
from skhocc._model.random_walk import walk_widening
from skhocc._model.residuals import by_column
from skhocc._report import unidentified
from skhocc._runs import Runs


@dataclass(frozen=True)
class LikelihoodModel(DriftModel):
    correlations: DriftModel
    fit: LikelihoodFit
    width: int  # the rows that were averaged into one

    @classmethod
    def after(cls, model: DriftModel, runs: Runs, fit: LikelihoodFit, width: int) -> "LikelihoodModel":
        recording, counts, none = model.recording, np.array([fit.n_rows * width]), np.zeros_like(fit.used)
        shifts = by_column(fit.measurement_noise, recording.owners, len(recording.columns))
        if recording.positions:
            shifts = inertia.variances(
                runs, model.step.residual_rule, fit.measurement_noise, fit.intensity.value
            )
        terms = model.full.terms.corrected(shifts)
        full = replace(model.full, terms=terms, coef=fit.full, counts=counts)
        solution = replace(model.solution, terms=terms, coef=fit.coef, counts=counts, absent=fit.absent)
        if not np.array_equal(fit.used, solution.used):
            solution = replace(solution, used=fit.used, redundant=none, entangled=none)
        widening, recording = walk_widening(solution, replace(recording, n_runs=fit.n_runs))
        solution, full = (
            replace(each, coef=replace(each.coef, influence=each.coef.influence * widening))
            for each in (solution, full)
        )
        return cls(
            recording,
            model.plan,
            solution,
            np.ones(len(fit.used)),
            none[:, 0],
            full,
            model.full_strength,
            model.is_full_weak,
            model.system,
            fit.rivals,
            model,
            fit,
            width,
        )

    @property
    def method(self) -> str:
        return "likelihood"

    @property
    def measurement_noise(self) -> np.ndarray:
        return self.fit.measurement_noise

    @property
    def concerns(self) -> list[str]:
        found = [unidentified(self.solution), diagnostics.other_terms(self)]
        if not self.fit.has_converged:
            found.append(
                "The likelihood has not converged, so the coefficients and their errors are rough. Use fewer "
                "terms, or sparse=True."
            )
        elif not self.fit.is_white:
            found.append(
                "The innovations are not white, as the likelihood assumes, so its fit is biased: a term or a "
                "variable is missing, or the noise is coloured or shared between nodes. "
                + (
                    "Correlations would do no better."
                    if self.correlations.is_doubtful
                    else "Raise the order, or use method='correlations'."
                )
            )
        return [*self.recording.findings.values(), *filter(None, found)]

    @property
    def notes(self) -> list[str]:
        return diagnostics.rivals(self)

    def facts(self, alpha: float) -> dict[str, str]:
        fit, facts = self.fit, self.correlations.facts(alpha)
        averaged = f", on means of {self.width} rows" if self.width > 1 else ""
        noises = {"Process noise": fit.intensity.value > 0, "Measurement noise": fit.measurement_noise > 0}
        facts = {name: facts[name] for name in ("Rows", "Time", "Dynamics", "Held inputs") if name in facts}
        facts |= {
            "Rows": self.recording.describe_rows(self.full.counts.sum()),
            **self.recording.facts,
            "Method": f"likelihood{averaged}",
        }
        facts |= {
            name: f"in {self.recording.named(each)}" if each.any() else "none"
            for name, each in noises.items()
        }
        if fit.constant_share < 1 and fit.measurement_noise.any():
            facts["Measurement noise"] += f"; {1 - fit.constant_share:.0%} of it grows with the value"
        return facts | {"Intervals": f"{100 * (1 - alpha):g}%"}

    @property
    def by_node(self) -> pd.DataFrame:
        return diagnostics.by_node(
            self,
            innovation_memory=self.fit.memory,
            process_noise=self.fit.intensity.value,
            measurement_noise=self.fit.measurement_noise,
        )
