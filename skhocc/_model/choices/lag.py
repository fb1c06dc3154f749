"""How far back the correlators are taken, and over how many rows they are averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import median

import numpy as np
from scipy import special

from skhocc._inference import Autocovariance, Estimate, Pilot, ratio, select
from skhocc._inference.pilot import LARGE, SMALL
from skhocc._inference.select import (
    CERTAIN,
    LAGS,
    LENIENT,
    PLATEAU,
    STRICT,
    remainder,
    squared_bias,
    unsettled_choice,
)
from skhocc._model.choices.pilots import Pilots
from skhocc._model.equation import DriftEquation
from skhocc._model.plan import Candidate, LagPath

FADED = 1 / 3  # of the correlators' strength at lag 1: below it, the state has forgotten
LOUD = 0.15  # the anticorrelation from measurement noise that overstates the damping by over 40%
STRONG = 0.6  # the correlation of successive residuals under a memory of more than a step
FADINGS = 3  # of the error of rounding, that the lag must outlast
SMOOTHINGS = (1, 2, 4, 8, 16)


def choose_lag(pilots: Pilots, first: DriftEquation, is_fixed: bool) -> LagPath:
    """The best from that of `first` on, and the evidence for it."""
    pilot = pilots.that_fits(first)
    if is_fixed or not pilot.strength(first):
        return lag_evidence(pilots, pilot, first, [first])
    autocovariance = pilots.autocovariance(pilot, first)
    p_value = autocovariance.p_value(first.lag)
    correlations = autocovariance.correlation[1]
    chance = special.ndtri(STRICT / len(correlations)) / np.sqrt(autocovariance.counts[0])
    is_loud = p_value < STRICT and (
        correlations.min() < min(-LOUD, chance) or np.median(correlations) < -LOUD
    )
    if first.lag == 0 and is_loud and pilot.is_strong(lagged := replace(first, lag=1)):
        return choose_lag(pilots, lagged, is_fixed)  # lag 1 may be too noisy to show that bias
    if p_value < STRICT and pilot.share < 1:
        pilot = pilots.of(LARGE)
    tried: list[DriftEquation] = []

    def is_usable(equation: DriftEquation) -> bool:
        floor = FADED * pilot.strength(replace(first, lag=1))
        return equation == first or (pilot.is_strong(equation) and pilot.strength(equation) > floor)

    def path() -> Iterator[Estimate]:
        for equation in takewhile(is_usable, (replace(first, lag=lag) for lag in LAGS[first.lag :])):
            tried.append(equation)
            yield pilot.fit(equation).solution.field

    least = sum(lag < max(FADINGS * pilots.rounding_memory, pilots.least_lag) for lag in LAGS[first.lag :])
    is_expected = p_value < LENIENT or least > 0
    best = select(
        path(), pilot.share, is_expected=is_expected, ahead=3 if is_expected or first.lag else 1, least=least
    )
    fields, other = [pilot.fit(each).solution.field for each in tried], None
    # Within a strong memory every shorter lag is biased, so none is a refuge if a longer one was tried.
    is_outlasting = np.median(autocovariance.correlation[1]) > STRONG and best < len(tried) - 1
    if (
        best
        and not is_outlasting
        and not _is_explained(pilots.autocovariance(pilot, tried[best]), tried[best].lag)
    ):
        other = unsettled_choice(fields, best, pilot.share)
    shown = [unlagged] if first.lag and pilot.strength(unlagged := replace(first, lag=0)) else []
    if other is not None:
        return lag_evidence(pilots, pilot, tried[other], shown + tried, tried[: best + 2])
    before, here = (pilot.fit(tried[each]).solution.coef.value for each in (max(best - 1, 0), best))
    left = [multiple * (here - before)] if (multiple := remainder(fields, best)) else []
    evidence = lag_evidence(pilots, pilot, tried[best], shown + tried)
    return replace(evidence, remainder=left, is_cut_short=best == len(tried) - 1)


def _is_explained(autocovariance: Autocovariance, lag: int) -> bool:
    """Whether the residuals have a memory that accounts for this lag, and that has died away beyond it."""
    if lag == 1:
        return not autocovariance.is_correlated(lag)
    sizes = np.abs(ratio(autocovariance.excess.value, autocovariance.mean_square))
    # Measurement noise makes the band at distance 1 negative, and says nothing of what follows it.
    sizes[0], sizes[1] = 0, sizes[1] * (autocovariance.bands.value[1] > 0)
    within = autocovariance.ends <= lag
    return autocovariance.is_correlated(1) and bool(sizes[~within].sum() < PLATEAU * sizes[within].sum())


def lag_evidence(
    pilots: Pilots,
    pilot: Pilot,
    chosen: DriftEquation,
    tried: Sequence[DriftEquation],
    spanned: Sequence[DriftEquation] = (),
) -> LagPath:
    """The fits that were `tried`, against the `chosen` one, whose intervals must reach those `spanned`."""
    here, candidates, alternatives = pilot.fit(chosen).solution, [], {}
    for equation in tried:
        there = pilot.fit(equation).solution
        change = there.field - here.field
        sizes = map(median, np.sqrt(ratio([change.size, change.variance], here.field.size)).tolist())
        candidates.append(
            Candidate(equation.lag, there.coef.value, there.coef.stderr, pilot.strength(equation), *sizes)
        )
        if equation in spanned and equation != chosen:
            # The part of a change that is chance in thinned rows alone is left out.
            chance = 2 * (1 - pilot.share) * np.minimum(ratio(change.variance, change.size), 1)
            real = np.sqrt(np.maximum(1 - chance, 0))[:, None]
            alternatives[equation.lag] = real * (there.coef.value - here.coef.value)
    return LagPath(chosen.lag, candidates, pilots.autocovariance(pilot, chosen), alternatives)


def choose_smoothing(pilots: Pilots, equation: DriftEquation) -> int:
    """It reaches further back, so it must leave the estimate where it is, and only narrow its errors."""
    pilot = pilots.of(SMALL, is_tapered=True)

    def path() -> Iterator[Estimate]:
        for smoothed in takewhile(pilot.strength, (replace(equation, smoothing=each) for each in SMOOTHINGS)):
            field = pilot.fit(smoothed).solution.field
            if squared_bias(pilot.fit(equation).solution.field, field, CERTAIN).any():
                return
            yield field

    return SMOOTHINGS[select(path(), pilot.share, is_expected=True, is_sorted=False)]
