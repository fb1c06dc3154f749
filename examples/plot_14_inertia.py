"""
A second-order equation from positions alone
============================================

A noisy van der Pol oscillator, of which only the position is measured, with an error and twenty-five times a
period. The fit finds the force among all terms up to the third order, and the noise that drives it.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from skhocc import HOCCRegressor, NoiseStructureEstimator, plot
from skhocc.basis import PolynomialBasis

rng, step, (x, v), path = np.random.default_rng(0), 0.005, (1.0, 0.0), []
for kick in rng.normal(0, np.sqrt(0.3 * step), 75_000):
    v += (-x + (1 - x**2) * v) * step + kick
    x += v * step
    path.append(x)
X = pd.DataFrame({"x": path[::50]}, pd.Index(np.arange(1500) * 50 * step, name="second"))
X += rng.normal(0, 0.05, X.shape)

model = HOCCRegressor(PolynomialBasis(order=3), dynamics="inertial", sparse=True).fit(X)
noise = NoiseStructureEstimator(drift=FrozenEstimator(model)).fit(X)
print(model.equations(), noise.equations(), sep="\n")

_, axes = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
plot.phase_portrait(model, X, ax=axes[0])
plot.states(model, X.iloc[:80], ax=axes[1])
plt.show()
