"""
Measured: sea temperature off Peru
==================================

Sixty years of monthly sea-surface temperature in the Nino 1+2 region (NOAA, by way of statsmodels). The
month is an *input*: it drives the temperature and has no equation of its own.
"""

import matplotlib.pyplot as plt
import pandas as pd
import statsmodels.api as sm

from skhocc import HOCCRegressor, plot
from skhocc.basis import FourierBasis, PolynomialBasis

table = sm.datasets.elnino.load_pandas().data.set_index("YEAR")
months = pd.period_range("1950-01", periods=table.size, freq="M")
X = pd.DataFrame({"anomaly": (table - table.mean()).to_numpy().ravel(), "month": months.month}, months)

state = PolynomialBasis(order=1, columns=["anomaly"])
season = FourierBasis(order=1, period=12, columns=["month"])
model = HOCCRegressor(state + state * season, inputs=["month"]).fit(X)
print(model.summary())

# %%
# An anomaly dies away at a rate that depends on the time of year.
rates = pd.DataFrame(
    [
        model.fixed_points(inputs={"month": month}).iloc[0][
            ["eigenvalues", "eigenvalues_lower", "eigenvalues_upper"]
        ]
        for month in range(1, 13)
    ],
    index=pd.RangeIndex(1, 13, name="month"),
).map(lambda values: values[0].real)
_, axes = plt.subplot_mosaic("aa;bc", figsize=(10, 6), layout="constrained")
X["anomaly"].plot(ax=axes["a"], ylabel="anomaly (K)", linewidth=0.8)
plot.coefficients(model, "anomaly", ax=axes["b"])
rates["eigenvalues"].plot(ax=axes["c"], ylabel="growth rate (per month)")
axes["c"].fill_between(rates.index, rates["eigenvalues_lower"], rates["eigenvalues_upper"], alpha=0.2)
axes["c"].axhline(0, color="black", linewidth=0.5)
plt.show()
