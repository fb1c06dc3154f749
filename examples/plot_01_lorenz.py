"""
The noisy Lorenz system
=======================

Figs. 1 to 3 of the first paper: from a noisy recording to its equations and its noise, and back.
"""

import matplotlib.pyplot as plt
from sklearn.frozen import FrozenEstimator

from skhocc import HOCCRegressor, NoiseStructureEstimator, plot, simulate
from skhocc.basis import AbsoluteBasis, PolynomialBasis
from skhocc.datasets import make_lorenz
from skhocc.model_selection import TruncationSearch

# %%
# Fig. 1: the data
# ----------------
# The drift is the same in both. Noise that grows with the state leaves little of the butterfly.
systems = {kind: make_lorenz(noise=kind, random_state=0) for kind in ("additive", "multiplicative")}
_, axes = plt.subplots(2, 2, figsize=(9, 6), width_ratios=(2, 1), layout="constrained")
for (kind, system), (series, plane) in zip(systems.items(), axes, strict=True):
    system.X.loc[:20, "x"].plot(ax=series, linewidth=0.5, ylabel="x", title=f"{kind} noise")
    system.X.loc[:40].plot("x", "z", ax=plane, linewidth=0.2, ylabel="z", legend=False)

# %%
# Fig. 2: the truncation, the drift and the noise
# -----------------------------------------------
# Order 2 changes the coefficients of order 1, while order 3 changes nothing.
X = systems["multiplicative"].X
search = TruncationSearch(HOCCRegressor(PolynomialBasis(), sparse=True)).fit(X)
drift = search.best_estimator_
noise = NoiseStructureEstimator(AbsoluteBasis(order=1), drift=FrozenEstimator(drift)).fit(X)
print(drift.equations(), noise.equations(), sep="\n\n")

_, axes = plt.subplots(2, 2, figsize=(9, 8), layout="constrained")
plot.truncation(search, 1, ax=axes[0, 0])
plot.truncation(search, 2, ax=axes[0, 1])
plot.coefficients(drift, ax=axes[1, 0])
plot.noise(noise, X, "y", along="x", ax=axes[1, 1])

# %%
# Fig. 3: the models run forward
# ------------------------------
# Without noise, both fits trace the butterfly, and stay together until chaos parts them. With the fitted
# noise, the model looks like its data.
start = {"x": 1, "y": 0.1, "z": 1}
other = HOCCRegressor(PolynomialBasis(order=2), sparse=True).fit(systems["additive"].X)
_, axes = plt.subplot_mosaic("ab;cc", figsize=(9, 6.5), layout="constrained")
simulate(drift, x0=start, n_steps=40_000).plot(
    "x", "z", ax=axes["a"], linewidth=0.4, ylabel="z", title="fitted drift", legend=False
)
noisy = simulate(drift, noise, x0=start, n_steps=40_000, random_state=0)
noisy.plot("x", "z", ax=axes["b"], linewidth=0.2, ylabel="z", title="fitted drift and noise", legend=False)
for kind, model in ("additive", other), ("multiplicative", drift):
    simulate(model, x0=start, n_steps=25_000)["x"].plot(
        ax=axes["c"], linewidth=0.8, ylabel="x", label=f"fitted under {kind} noise"
    )
axes["c"].legend(loc="upper left")
plt.show()
