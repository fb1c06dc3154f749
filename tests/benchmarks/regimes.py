"""Finding two rewirings of ten nodes, beside a plain fit and beside ruptures."""

import numpy as np

from skhocc import HOCCRegressor, RegimeSegmenter
from skhocc.basis import NetworkBasis
from skhocc.datasets import make_rewired_network
from tests.benchmarks import peers
from tests.benchmarks.measure import seconds

MODEL = HOCCRegressor(NetworkBasis(3))
LENGTHS = np.array([50_000, 30_000, 70_000])


def with_ruptures(states, cost):
    """Binary segmentation, told the number of changes, on a grid of 250 rows."""
    import ruptures

    if cost == "normal":
        signal = states
    else:  # its linear cost regresses the first column on the rest, so it takes one node at a time

        class Equations(ruptures.base.BaseCost):
            model, min_size = "equations", 1000

            def fit(self, signal):
                self.signal = signal
                return self

            def error(self, start, end):
                terms, rates = np.hsplit(self.signal[start:end], [-states.shape[1]])
                cross = terms.T @ rates
                return np.sum(rates**2) - np.sum(cross * np.linalg.solve(terms.T @ terms, cross))

        now = states[:-1]
        signal, cost = (
            np.column_stack([np.ones(len(now)), now, now**2, now**3, np.diff(states, axis=0)]),
            Equations(),
        )
    settings = {"model": cost} if isinstance(cost, str) else {"custom_cost": cost}
    return ruptures.Binseg(min_size=2500, jump=250, **settings).fit(signal).predict(n_bkps=2)[:-1]


def main():
    print(f"{'rows':>10}{'segmenter, s':>14}{'plain fits':>12}")
    for factor in 1, 4, 16:
        X = make_rewired_network(lengths=factor * LENGTHS, random_state=0).X
        steady = make_rewired_network(lengths=[len(X)], random_state=0).X
        plain, whole = (
            seconds(lambda X=steady: MODEL.fit(X))[0],
            seconds(lambda X=X: RegimeSegmenter(MODEL).fit(X))[0],
        )
        print(f"{len(X):>10,}{whole:>14.2f}{whole / plain:>12.1f}", flush=True)
    methods = {
        "skhocc": lambda X: RegimeSegmenter(MODEL).fit(X).change_points_,
        "ruptures (Gaussian cost)": lambda X: with_ruptures(X.to_numpy(), "normal"),
        "ruptures (regression cost)": lambda X: with_ruptures(X.to_numpy(), "equations"),
    }
    print(f"\nFive seeds, {LENGTHS.sum():,} rows\n{'':<28}{'seconds':>9}{'worst miss in rows, by seed':>32}")
    systems = [make_rewired_network(lengths=LENGTHS, random_state=seed) for seed in range(5)]
    for name, method in peers.installed(methods).items():
        times, found = zip(
            *(seconds(lambda each=each, method=method: method(each.X), most=1) for each in systems),
            strict=True,
        )
        misses = [
            int(np.abs(rows - LENGTHS.cumsum()[:2]).max()) if len(rows) == 2 else "miscounted"
            for rows in found
        ]
        print(f"{name:<28}{np.mean(times):>9.2f}{misses!s:>32}", flush=True)
