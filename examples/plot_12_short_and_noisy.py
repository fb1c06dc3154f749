"""
Equations from a short, noisy series
====================================

Two hundred counts of predators and their prey, with loud noise and a tenth of the cells missing. From all
terms up to the third order, the fit keeps the four true ones, and recovers the path.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from skhocc import HOCCRegressor, plot
from skhocc.basis import PolynomialBasis


def drift(_, state):
    prey, predators = state
    return 1.5 * prey - prey * predators, 0.8 * prey * predators - 2 * predators


rng, years = np.random.default_rng(0), np.linspace(0, 12, 200)
truth = solve_ivp(drift, (0, 12), [1, 1], t_eval=years, rtol=1e-9).y.T
X = pd.DataFrame(truth + rng.normal(0, 0.3, truth.shape), pd.Index(years, name="year"), ["prey", "predators"])
X = X.mask(rng.integers(10, size=(len(X), 1)) == [0, 1])

model = HOCCRegressor(PolynomialBasis(order=3), sparse=True).fit(X)
print(model.equations(), model.summary(), sep="\n\n")

_, axes = plt.subplots(1, 2, figsize=(12, 3.8), width_ratios=[2, 1], layout="constrained")
plot.states(model, X, ax=axes[0])
plot.coefficients(model, ax=axes[1])
plt.show()
