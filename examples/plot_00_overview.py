"""
A first fit
===========

A particle hops between two wells, driven by noise with a memory. A plain regression, which is lag 0,
loses most of the restoring force. The default lag recovers it.
"""

import matplotlib.pyplot as plt
import numpy as np

from skhocc import HOCCRegressor, plot
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_double_well

X = make_double_well(noise_memory=0.03, random_state=0).X
model = HOCCRegressor(PolynomialBasis(order=3)).fit(X)
print(model.summary())

_, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
X.loc[:150, "x"].plot(ax=axes[0], linewidth=0.6, ylabel="x", title="the recording")
plot.drift(model, X, ax=axes[1]).set_title("its drift")
grid = np.linspace(-1.55, 1.55)
axes[1].plot(grid, grid - grid**3, "--", color="#d1495b", linewidth=1, label="truth")
axes[1].legend()
plot.lag(model, "x", "x^3", ax=axes[2]).set_title("the estimate settles as the lag grows")
plt.show()
