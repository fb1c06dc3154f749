"""Each kind of dirt under the defaults, and with its remedy turned off."""

import numpy as np

from tests.benchmarks.measure import seconds
from tests.dirty.damage import BASELINES, CELLS, LINKS, RATES, hocc, ring

SEEDS = range(20)


def judged(models):
    """The rms error of the coefficients, their coverage, and the links found and false."""
    errors = np.array([model.coef_ - RATES for model in models])
    covered = np.abs(errors) < 2 * np.array([model.coef_stderr_ for model in models])
    links = np.array([model.adjacency_ for model in models])
    false = np.sum(links & ~LINKS) / max(links.sum(), 1)
    error = np.sqrt(np.mean(errors**2))
    return f"{error:>8.3f}{covered.mean():>6.0%}{links[:, LINKS].mean():>6.0%}{false:>6.0%}"


def untreated(X):
    """Rows with a NaN are left out."""
    return hocc(outliers=None, baseline=None, method="correlations").fit(X.dropna())


def main():
    print(f"{'':<10}{'defaults: error, coverage, found, false':<42}{'untreated':<26}seconds")
    for spoil in (lambda X, _: X, *CELLS, *BASELINES):
        records = [spoil(ring(20_000, seed), seed) for seed in SEEDS]
        try:
            plain = judged([untreated(X) for X in records])
        except ValueError:
            plain = f"{'refused':>26}"
        time = seconds(lambda X=records[0]: hocc().fit(X))[0]
        name = spoil.__name__.replace("<lambda>", "clean")
        print(f"{name:<10}{judged([hocc().fit(X) for X in records]):<42}{plain}{time:>8.3f}", flush=True)
