"""
Links with a sign and a delay
=============================

Five species in generations. The hare feeds the lynx two generations later, the lynx thins the hare at once,
and the beetle does best at a middling number of hares.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skhocc import HOCCRegressor, plot
from skhocc.basis import PolynomialBasis

x = np.random.default_rng(0).normal(0, 0.5, (1500, 5))
for k in range(2, len(x) - 1):
    grass, hare, lynx = x[k, :3]
    x[k + 1] += 0.3 * x[k] + [0, 0.5 * grass - 0.3 * lynx, 0.4 * x[k - 2, 1], -0.4 * lynx, -0.4 * hare**2]
X = pd.DataFrame(x, columns=["grass", "hare", "lynx", "fox", "beetle"])

model = HOCCRegressor(PolynomialBasis(order=2, interactions=False), delays="auto", sparse=True).fit(X)
print(model.delays_, model.equations(precision=2), model.edges().query("significant"), sep="\n\n")

# %%
# Blue promotes, red inhibits, and grey does either.

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5.5), layout="constrained")
plot.network(model, ax=left)
plot.matrix(model, ax=right)
plt.show()
