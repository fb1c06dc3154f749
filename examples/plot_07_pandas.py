"""
Gaps and several trajectories, in pandas
========================================

Three subjects were recorded on different days, with dropouts and a pause. The index says all of that, so
nothing has to be filled in or cut by hand.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhocc import HOCCRegressor, plot
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_double_well

rng, recordings = np.random.default_rng(0), {}
for day, subject in enumerate("ABC", start=1):
    values = make_double_well(40_000, dt=0.02, measurement_noise=0.05, random_state=day).X["x"].to_numpy()
    frame = pd.DataFrame(
        {"angle": values}, pd.date_range(f"2024-05-0{day} 09:00", periods=len(values), freq="20ms")
    )
    frame[rng.random(len(frame)) < 0.01] = np.nan
    recordings[subject] = frame.drop(frame.index[10_000:13_000])
X = pd.concat(recordings, names=["subject", "time"])
print(X)

# %%
# Rates come out per second, and no difference crosses a gap or passes from one subject to the next.
model = HOCCRegressor(PolynomialBasis(order=3), sparse=True).fit(X)
print(model.summary())
print(model.fixed_points()[["angle", "angle_lower", "angle_upper", "stable"]])

_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.drift(model, X, ax=axes[0])
plot.residuals(model, X, ax=axes[1])
plt.show()
