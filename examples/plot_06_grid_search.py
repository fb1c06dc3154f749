"""
A Pipeline with GridSearchCV
============================

Coloured noise biases a fit at short lags. The default score sees that bias, where R^2 would reward it.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skhocc import HOCCRegressor, nest, plot
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_double_well
from skhocc.model_selection import RunSplit, one_standard_error
from skhocc.preprocessing import velocities

X = make_double_well(noise_memory=0.03, random_state=0).X
pipeline = Pipeline([("basis", PolynomialBasis()), ("hocc", HOCCRegressor())])
grid = {"basis__order": [1, 3, 5], "hocc__lag": [0, 2, 6, 12, 24, 48]}
search = GridSearchCV(pipeline, grid, cv=RunSplit(), refit=one_standard_error).fit(X, velocities(X))
print(search.best_params_, search.best_estimator_[-1].equations(), sep="\n")

# %%
# The nested form knows which node each term belongs to. With ``lag="auto"`` it needs no search over lags.
model = nest(search.best_estimator_).set_params(lag="auto").fit(X)
_, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
scores = pd.DataFrame(search.cv_results_).pivot(
    index="param_hocc__lag", columns="param_basis__order", values="mean_test_score"
)
(-scores).rename_axis(index="lag", columns="order").plot(
    ax=axes[0], logy=True, marker="o", ylabel="minus the score"
)
plot.lag(model, "x", "x^3", ax=axes[1])
plot.drift(model, X, ax=axes[2])
plt.show()
