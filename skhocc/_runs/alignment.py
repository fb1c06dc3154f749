"""How a given y relates to X: which difference it is, and over what step."""

from dataclasses import dataclass

import numpy as np

from skhocc._runs.checks import ticks
from skhocc._runs.order import cut_by_targets
from skhocc._runs.runs import PROBE_ROWS, Runs
from skhocc._runs.table import Table, is_scaled

EXACT = 1e-6  # the unexplained share below which y is a column's own difference
OTHER_STATES = (
    "y follows the changes of X, but it is not their velocity: the states were scaled or mixed after y was "
    "taken, as by a scaler or PCA in a Pipeline, or y is in another unit. Omit y, and give dt or keep the "
    "index with set_output(transform='pandas')."
)


@dataclass(frozen=True)
class Alignment:
    runs: Runs  # with the step that y reveals, if they had none
    is_forward: bool  # y is the mean velocity over the next step, not that at the row itself
    shows_step: bool = False  # y is the change of X over a step of `runs.dt`


def align(runs: Runs, y: Table, *, holds_states: bool, owners: list[int] | None) -> Alignment:
    """Raise if y is a backward difference, a clock's rate, in a unit that contradicts the step, or the
    velocity of other states than the columns of X that are its `owners`.
    """
    runs = cut_by_targets(runs)
    assert runs.targets is not None
    rows = runs.spread_rows(PROBE_ROWS, after=1)
    rows = rows[~np.isnan(runs.targets[rows + 1]).any(axis=1)]
    if len(rows) < 8:
        return Alignment(runs, True)
    level, now, following = runs.values[rows].astype(float), runs.targets[rows], runs.targets[rows + 1]
    change = (runs.values[rows + 1] - level) * (
        1.0 if runs.steps is None else runs.dt / runs.steps[rows, None]
    )
    _check_rates(y, now)
    if holds_states and len(rows) >= 50 and now.shape[1] == 1 and ticks((following - now)[:, 0]):
        raise ValueError(
            "y advances like a clock, but it is the velocities. Give times as time=, or their step as dt."
        )

    def explained(velocity: np.ndarray) -> np.ndarray:
        # The size of a step shows in any term, even one whose slope averages to zero.
        return np.maximum(
            squared_correlation(change, velocity), squared_correlation(np.abs(change), np.abs(velocity))
        ).max(axis=0)

    forward, backward, centred = (np.mean(explained(each)) for each in (now, following, now + following))
    is_clear = len(rows) * max(forward, backward) > 30
    if (1 - backward < EXACT < 0.01 * (1 - forward)) or (is_clear and backward > max(4 * forward, centred)):
        raise ValueError(
            "y is a backward difference: each row holds the step that led to it, which can flip the sign of "
            "the damping. Use skhocc.preprocessing.velocities(X), or df.diff().shift(-1) / dt."
        )
    step = _implied_step(runs, change, now, holds_states) if 1 - forward < EXACT else None
    runs = runs if step is None else _with_step(runs, step)
    if owners is not None:
        # A derivative at the row matches the change over the step once it is averaged with the next.
        readings = now, (now + following) / 2
        if (1 - forward < EXACT and step is None) or _are_of_other_states(
            runs, rows, change, readings, owners
        ):
            raise ValueError(OTHER_STATES)
    if 1 - forward < EXACT:
        return Alignment(runs, True, step is not None)
    return Alignment(
        runs, bool(is_clear and forward > max(centred, np.mean(squared_correlation(level, now).max(axis=0))))
    )


def source_columns(runs: Runs) -> tuple[tuple[int, ...], np.ndarray] | None:
    """For each column of y, that of X whose change it is a multiple of, and the factor; if all have one."""
    assert runs.targets is not None
    rows = runs.spread_rows(PROBE_ROWS, after=1)
    rates = runs.targets[rows] * (1.0 if runs.steps is None else runs.steps[rows, None])
    changes = runs.values[rows + 1].astype(float) - runs.values[rows]
    has_rate, has_change = 1.0 * ~np.isnan(rates), 1.0 * ~np.isnan(changes)
    rates, changes, tiny = np.nan_to_num(rates), np.nan_to_num(changes), np.finfo(float).tiny
    products, squares = changes.T @ rates, np.maximum(changes.T**2 @ has_rate, tiny)
    fits = np.abs(products) / np.maximum(np.sqrt(squares) * np.sqrt(has_change.T @ rates**2), tiny)
    fits *= has_change.T @ has_rate >= 8
    sources, each = np.argmax(fits >= fits.max(axis=0) - 1e-12, axis=0), np.arange(rates.shape[1])
    factors, is_found = (products / squares)[sources, each], fits.max(axis=0) > 1 - EXACT
    # A column that is sampled more slowly has no y at all, but a basis lists the states in order.
    if is_found.any() and not has_rate[:, ~is_found].any() and np.ptp((sources - each)[is_found]) == 0:
        sources = each + (sources - each)[is_found][0]
        factors = np.where(is_found, factors, factors[is_found][0])
        if sources[0] >= 0 and sources[-1] < changes.shape[1] and not has_change[:, sources[~is_found]].any():
            is_found[:] = True
    return (tuple(sources.tolist()), factors) if is_found.all() else None


def _check_rates(y: Table, velocities: np.ndarray) -> None:
    if y.labels is None:
        return
    for name, column in zip(y.names, velocities.T, strict=True):
        if np.ptp(column) < 1e-6 * abs(column[0]):
            raise ValueError(
                f"Column {name!r} of y is constant, as the velocity of a clock or a row counter is. "
                "Make that column the index, or drop it, before taking velocities."
            )


def squared_correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (_unit_columns(left).T @ _unit_columns(right)) ** 2


def _unit_columns(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)


def _are_of_other_states(
    runs: Runs, rows: np.ndarray, change: np.ndarray, readings: tuple[np.ndarray, ...], owners: list[int]
) -> bool:
    """Whether the changes of X account for a node's rate, but its own is not that rate times the step."""
    if len(change) < 20 + 4 * change.shape[1]:
        return False
    changes, units = _unit_columns(change), [_unit_columns(each) for each in readings]
    explained = np.array(
        [np.sum((changes @ np.linalg.lstsq(changes, each)[0]) ** 2, axis=0) for each in units]
    )
    own = np.array([np.vecdot(changes[:, owners].T, each.T) for each in units])
    if np.any((1 - explained[0] < EXACT) & (own.max(axis=0) < 0.95)):
        return True
    is_fine = (
        change.var(axis=0) < runs.values[rows].var(axis=0) / 2
    )  # else the change is mostly the level, negated
    follows = np.flatnonzero(is_fine[owners] & (explained[0] > 0.4 + change.shape[1] / len(change)))
    if len(follows) == 0:
        return False
    # Noise in X leaves the slope of change on rate as it is, and noise in y shrinks it by its share.
    sizes = change[:, owners].std(axis=0)[follows] / readings[0].std(axis=0)[follows]
    slope, chance = sizes * own.max(axis=0)[follows], 4 * sizes / np.sqrt(len(change))
    shortest, longest = np.max(slope - chance), np.min((slope + chance) / explained[0, follows])
    if is_scaled(runs.values[:, owners[follows[0]]]):  # that leaves little benefit of the doubt
        return bool(max(shortest, runs.dt) > 1.2 * min(longest, runs.dt))
    step = None if runs.unit == "sample" else runs.dt
    return bool(max(shortest, step or 0) > 2 * min(longest, step or np.inf))


def _implied_step(runs: Runs, change: np.ndarray, velocities: np.ndarray, holds_states: bool) -> float | None:
    """Of velocities that are multiples of the changes of some columns; None if those were rescaled."""
    correlation = squared_correlation(change, velocities)
    columns = np.argmax(correlation >= correlation.max(axis=0) - 1e-12, axis=0)
    steps = np.sum(change[:, columns] * velocities, axis=0) / np.sum(velocities**2, axis=0)
    step = float(steps[0])
    if step <= 0 or not np.allclose(steps, step, rtol=1e-4, atol=0):
        return None
    # An earlier Pipeline step hardly rescales all terms by one number, or a single one by a round number.
    is_round = any(np.isclose(each, float(f"{each:.3g}"), rtol=1e-7, atol=0) for each in (step, 1 / step))
    if is_round or len(steps) > 1 or np.isclose(step, runs.dt, rtol=1e-3, atol=0):
        return step
    return step if holds_states and not is_scaled(runs.values[:, columns[0]]) else None


def _with_step(runs: Runs, step: float) -> Runs:
    if np.isclose(step, runs.dt, rtol=1e-3, atol=0):
        return runs
    if runs.unit == "sample":
        return runs.with_step(float(f"{step:.12g}"), "time unit")
    raise ValueError(
        f"The unit of y contradicts dt: y is the change over a step of {step:.6g}, but the step is "
        f"dt={runs.dt:.6g} ({runs.unit}). Give the same dt to velocities and to the estimator, or to "
        "neither."
    )
