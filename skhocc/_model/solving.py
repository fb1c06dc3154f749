"""From terms and rows to a drift, by correlations."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skhocc._inference.constraints import Constraints
from skhocc._inference.fit import fit_recording
from skhocc._inference.links import incidence_of
from skhocc._model.choices import Pilots, plan_recording
from skhocc._model.choices.roughness import is_rough
from skhocc._model.choices.screening import is_crowded, screen_terms
from skhocc._model.choices.weights import with_weights
from skhocc._model.constraint import Constraint, by_place
from skhocc._model.drift import DriftModel
from skhocc._model.equation import DriftEquation
from skhocc._model.plan import Given
from skhocc._model.random_walk import allowing_for_walks
from skhocc._model.recording import Recording
from skhocc._moments import whiten
from skhocc._moments.whitening import TOLERANCE, tolerance_of
from skhocc._progress import stage
from skhocc._runs import Runs
from skhocc._runs.checks import check_margins
from skhocc._runs.delays import Delays, delayed
from skhocc._runs.source import Source
from skhocc._terms import SHARED, Design, Terms


@dataclass(frozen=True)
class Task:
    """What a drift is to be fitted to, and with which terms."""

    runs: Runs
    recording: Recording
    given: Given
    terms: Terms
    intercept: bool = True
    mask: np.ndarray | None = None  # of the terms that each equation may hold
    constants: np.ndarray | bool = True
    correlators: Terms | None = None
    sparse: bool = False
    constraints: tuple[Constraint, ...] = ()

    @property
    def is_crowded(self) -> bool:
        """Whether the terms are too many for the rows."""
        shared, owned = self.terms.counts()
        size = shared + max(owned.values(), default=0) if self.mask is None else self.mask.sum(axis=1).max()
        return self.correlators is None and is_crowded(size + self.intercept, self.runs.count(0, 1))

    def giving(self, **choices: Any) -> "Task":
        return replace(self, given=replace(self.given, **choices))

    def with_delays(self, delays: Delays) -> "Task":
        """On these delayed columns, which begin with any that the terms already read."""
        runs = delayed(self.runs, delays)
        return replace(self, runs=runs, recording=self.recording.with_delays(runs))

    def with_terms(self, terms: Terms) -> "Task":
        """Which include its own. An equation may hold a new one if it may read the same measured columns."""
        if self.mask is None:
            return replace(self, terms=terms)
        old, new = (incidence_of(each, self.recording.origins)[:-2] for each in (self.terms, terms))
        mask = ~(new @ ~(old.T @ self.mask.T)).T
        keys = [[*zip(each.names, each.owners.tolist(), strict=True)] for each in (self.terms, terms)]
        positions = {key: position for position, key in enumerate(keys[1])}
        mask[:, [positions[key] for key in keys[0]]] = self.mask
        return replace(self, terms=terms, mask=mask)

    def pilots(self) -> tuple[Pilots, np.ndarray | None]:
        """With the terms laid out; and the p-values of any that a sparse fit has screened out."""
        runs, given, recording = self.runs, self.given, self.recording
        margins = given.lag or 0, int(runs.targets is None or given.rule != "euler")
        check_margins(runs, *margins)
        nodes, screened = recording.owners if runs.targets is None else None, None
        design, mask = self.design(self.terms), self.mask
        if self.sparse and self.is_crowded:
            lag = int(is_rough(runs, nodes)) if given.lag is None else given.lag
            rules = ["euler"] * (given.dynamics != "flow" or given.rule == "euler")
            rules += ["trapezoid"] * (given.dynamics != "map" and given.rule != "euler")
            mask, screened = screen_terms(runs, design, design.support(mask), nodes, lag, rules)
            if named := self._constraints(design, design.support(self.mask, self.constants)):
                mask |= design.by_term(named.named.reshape(design.index.shape))[0]
                screened[mask] = np.nan
            design = Design(self.terms, design.owners, self.intercept, own=mask)
        tolerance = tolerance_of(runs.values) if self.terms.are_columns else TOLERANCE
        terms = whiten(design, runs, *margins, tolerance)
        correlators = (
            None if self.correlators is None else whiten(self.design(self.correlators), runs, *margins)
        )
        equation = DriftEquation(terms, nodes, runs.dt, correlators=correlators)
        owners = recording.owners if recording.is_forward else None
        return Pilots(runs, equation, design.support(mask, self.constants), owners), screened

    def solve(self, source: Source | None = None, verbose: bool = False) -> DriftModel:
        """On all rows of the `source`, of which the runs are the pilot; or on those alone."""
        runs, recording = self.runs, self.recording
        source = source or Source(runs.table)
        with stage(verbose, "Choosing the lag", delay=0.5):
            pilots, screened = self.pilots()
            constraints = self._constraints(pilots.equation.terms.design, pilots.support)
            plan = with_weights(pilots, plan_recording(pilots, self.given), self.given)
            plan = replace(plan, screened=screened, constraints=constraints)
            del pilots  # their fits are as large as the one to come
        with stage(verbose, "Summing"):
            fit, outliers = fit_recording(
                source,
                plan.prepared(runs),
                plan.equation,
                plan.support,
                is_tapered=plan.is_tapered,
                prepare=lambda piece: plan.prepared(self.recording.cleaning(piece)),
            )
        fit, recording = allowing_for_walks(fit, recording.read_from(source, runs, outliers))
        return DriftModel.of(recording, plan, fit, self.sparse)

    def _constraints(self, design: Design, support: np.ndarray) -> Constraints | None:
        return by_place(self.constraints, self.recording.nodes, design, support) if self.constraints else None

    def design(self, terms: Terms) -> Design:
        terms.check_owners(self.recording.owners)
        if len(terms) + self.intercept == 0:
            raise ValueError("The model has no terms: the basis is empty and fit_intercept is False.")
        owners = self.recording.owners or [SHARED] * len(self.recording.nodes)
        return Design(terms, owners, self.intercept, dense=self.correlators is not None)
