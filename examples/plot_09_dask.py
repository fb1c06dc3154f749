"""
A recording in pieces: Dask and partial_fit
===========================================

A fit keeps only sums over rows, so the recording never has to be in memory at once. Both ways give the
coefficients of an ordinary fit.
"""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_lorenz

X = make_lorenz(1_000_000, random_state=0).X
lazy = HOCCRegressor(PolynomialBasis(order=2), sparse=True).fit(dd.from_pandas(X, npartitions=8))
print(lazy.equations())

# %%
# With ``partial_fit``, the model can be read after each chunk.
model, rows = HOCCRegressor(PolynomialBasis(order=2), sparse=True), []
stops = np.arange(50_000, len(X) + 1, 50_000)
for stop in stops:
    model.partial_fit(X.iloc[stop - 50_000 : stop])
    rows.append(model.coefficients().loc[("z", "z"), ["estimate", "lower", "upper"]])
estimate, lower, upper = np.transpose(rows)

_, ax = plt.subplots(layout="constrained")
ax.fill_between(stops, lower, upper, alpha=0.2)
ax.plot(stops, estimate, label="estimate, with its 95% interval")
ax.axhline(-8 / 3, color="black", linewidth=0.8, label="truth")
ax.set(xlabel="rows seen", ylabel="coefficient of z in dz/dt")
ax.legend()
plt.show()
