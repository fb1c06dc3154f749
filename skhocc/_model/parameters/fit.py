"""The constants by Gauss and Newton's method, around any fit of the coefficients.

An equation's slope along a constant is one more term, whose coefficient is the constant's change. Those terms
stay in the fitted function, unused and at zero, so that all its errors include those of the constants.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from skhocc._inference import Estimate, Solution
from skhocc._model.constraint import Constraint
from skhocc._model.drift import DriftModel
from skhocc._model.parameters.start import SPREAD, reaches, scale_of
from skhocc._model.solving import Task
from skhocc._terms import Foreign, Program, Terms

NUDGE, ROUNDING = 1e-5, 1e-7  # of a constant's reach
MOST_FITS, MOST_SELECTIONS = 10, 4
SHORT, LONGEST = 0.05, 0.7  # steps in a constant's logarithm
SETTLED, SETTLED_LATE = 0.2, 1.0  # standard errors; the automatic choices can change from fit to fit


def with_parameters(task: Task, solve: Callable[[Task], DriftModel]) -> DriftModel:
    """Selection takes the constants as known, so the two take turns until the terms stay the same."""
    if not task.sparse:
        return _iterated(task, task.solve(), solve)
    nothing, model = np.zeros((len(task.recording.nodes), len(task.terms))), None
    for _ in range(MOST_SELECTIONS):
        selected = solve(_with_slopes(task, nothing))
        if model is not None and np.array_equal(_by_term(model), _by_term(selected)):
            break
        model = _iterated(_keeping(task, selected), selected, solve)
        task = replace(task, terms=task.terms.at(model.function.design.terms.parameters))
    assert model is not None
    if not np.array_equal(model.function.design.index, selected.function.design.index):
        return model
    return replace(
        model, solution=replace(model.solution, absent=selected.solution.absent), rivals=selected.rivals
    )


def _by_term(model: DriftModel) -> np.ndarray:
    return np.column_stack(model.function.design.by_term(model.solution.used))


def _keeping(task: Task, model: DriftModel) -> Task:
    """On the model's terms alone; the constraints lose the others."""
    design, nodes, used = model.function.design, model.labels, model.solution.used
    names, (mask, constants) = design.names(slice(None)), design.by_term(used)
    kept = {(nodes[at], names[at, place]) for at, place in np.argwhere(used)}
    weights = [
        {pair: weight for pair, weight in each.named(nodes) if pair in kept} for each in task.constraints
    ]
    return replace(
        task,
        sparse=False,
        mask=mask[:, : len(task.terms)],
        constants=constants,
        constraints=tuple(
            replace(each, weights=own) for each, own in zip(task.constraints, weights, strict=True) if own
        ),
    )


def _iterated(task: Task, model: DriftModel, solve: Callable[[Task], DriftModel]) -> DriftModel:
    """From the coefficients of this `model`."""
    names, values = list(task.terms.parameters), np.array(list(task.terms.parameters.values()))
    scale, size = scale_of(task.terms, task.recording.sample), len(task.terms)
    trial, is_settled, start = values, False, np.arcsinh(values / scale)
    sizes = reaches(task.terms, task.recording.sample)
    for count in range(MOST_FITS):
        task = replace(task, terms=task.terms.at(dict(zip(names, trial.tolist(), strict=True))))
        try:
            model = solve(
                _with_slopes(task, model.function.design.by_term(model.solution.coef.value)[0][:, :size])
            )
        except ValueError:
            if count:  # the step has left the domain of a term
                break
            raise
        values, (change, is_free) = trial, _changes(model.solution, size, len(names))
        allowed = (SETTLED if count < MOST_FITS // 2 else SETTLED_LATE) * change.stderr + ROUNDING * sizes
        step = change.value / np.hypot(scale, values)
        if is_settled := bool(np.all((np.abs(change.value) <= allowed) & (np.abs(step) < SHORT))):
            values = values + change.value
            break
        moved = np.arcsinh(values / scale) + step / max(1, np.abs(step).max() / LONGEST)
        if np.abs(moved - start).max() > SPREAD:  # towards a limit in which the term is another
            break
        trial = scale * np.sinh(moved)
    terms = model.function.design.terms.at(dict(zip(names, values.tolist(), strict=True)))
    doubt = (
        "The constants inside the terms have not settled, so they and the coefficients are rough. The "
        "data may not reach the range in which they act. Fit fewer of them, or start nearer."
    )
    return replace(
        model,
        recording=model.recording.noting("parameters", None if is_settled else doubt),
        solution=_hiding(model.solution, terms, size),
        full=_hiding(model.full, terms, size),
        parameters=replace(change, value=np.where(is_free, values, np.nan)),
    )


@dataclass(frozen=True)
class _Slopes:
    """Each equation's, along each constant."""

    # The terms on both sides of each constant, and their distance.
    pairs: list[tuple[Program, Program, float]]
    coef: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        slopes = [
            self.coef @ np.nan_to_num(up(rows.T) - down(rows.T)) / width for down, up, width in self.pairs
        ]
        return np.concatenate(slopes).T


def _with_slopes(task: Task, coef: np.ndarray) -> Task:
    """As last terms, constant by constant, which are tied to each other across the equations."""
    terms, nodes, values = task.terms, task.recording.nodes, task.terms.parameters
    holds = np.array([terms.holding(name) for name in values])
    at, pairs = np.flatnonzero(holds.any(axis=0)), []
    for (name, value), nudge in zip(
        values.items(), NUDGE * reaches(terms, task.recording.sample), strict=True
    ):
        down, up = (terms.at(values | {name: value + each}).terms for each in (-nudge, nudge))
        pairs.append(
            (
                Program([down[each].factors for each in at]),
                Program([up[each].factors for each in at]),
                2 * nudge,
            )
        )
    names = np.array([[f"(slope of {node} along {name})" for node in nodes] for name in values], dtype=object)
    slopes = Terms.of_foreign(terms.columns, Foreign(_Slopes(pairs, coef[:, at]), tuple(names.ravel()), ()))
    is_free = holds @ (coef != 0).T
    ties = [
        Constraint({(nodes[first], own[first]): 1, (nodes[second], own[second]): -1}, equals=0)
        for own, free in zip(names, is_free, strict=True)
        for first, second in pairwise(np.flatnonzero(free))
    ]
    mask = np.hstack([np.ones(coef.shape, bool) if task.mask is None else task.mask, *map(np.diag, is_free)])
    terms = replace(terms, terms=terms.terms + slopes.terms)
    return replace(task, terms=terms, mask=mask, constraints=(*task.constraints, *ties))


def _changes(solution: Solution, size: int, n_parameters: int) -> tuple[Estimate, np.ndarray]:
    """The coefficient of each constant's slopes, after `size` other terms; and whether it has any."""
    index = solution.terms.design.index
    equations, places = np.nonzero((index >= size) & solution.used)
    found, firsts = np.unique((index[equations, places] - size) // len(index), return_index=True)
    spread = np.eye(n_parameters)[found]
    change = solution.coef.map(lambda each: each[..., equations[firsts], places[firsts]] @ spread)
    return change, np.isin(range(n_parameters), found)


def _hiding(solution: Solution, terms: Terms, size: int) -> Solution:
    design = solution.terms.design.with_terms(terms)
    is_own = design.index < size
    return replace(
        solution,
        terms=replace(solution.terms, design=design),
        coef=replace(solution.coef, value=np.where(is_own, solution.coef.value, 0)),
        used=solution.used & is_own,
        redundant=solution.redundant & is_own,
        entangled=solution.entangled & is_own,
    )
