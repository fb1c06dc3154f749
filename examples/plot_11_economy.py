"""
Measured: prices, interest and unemployment
===========================================

Fifty years of quarterly figures for the United States (Federal Reserve Bank of St. Louis and the Bureau of
Labor Statistics, by way of statsmodels). Two hundred rows support only a linear model, and the intervals
say how loosely. An economy has many unmeasured parts, so a link here means prediction, not cause.
"""

import matplotlib.pyplot as plt
import pandas as pd
import statsmodels.api as sm

from skhocc import HOCCRegressor, plot
from skhocc.basis import PolynomialBasis

table = sm.datasets.macrodata.load_pandas().data
names = {"infl": "inflation", "tbilrate": "interest", "unemp": "unemployment"}
X = (
    table[list(names)]
    .rename(columns=names)
    .set_axis(pd.period_range("1959Q1", periods=len(table), freq="Q"))
    .iloc[1:]
)

model = HOCCRegressor(PolynomialBasis(order=1)).fit(X)
print(model.summary(), model.edges().to_string(), sep="\n\n")

_, axes = plt.subplot_mosaic("aa;bc", figsize=(11, 7), layout="constrained")
X.plot(ax=axes["a"], ylabel="per cent", linewidth=1)
plot.coefficients(model, ax=axes["b"])
plot.residuals(model, X, ax=axes["c"])
plt.show()
