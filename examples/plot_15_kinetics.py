"""
Enzyme kinetics, with what is already known
===========================================

A substrate turns into a product at Michaelis and Menten's rate, and the product decays. The half-saturation
constant inside that rate is unknown. We do know that nothing is lost in the reaction, and that the decay is
no growth. The fit obeys both, and the first makes the rate more precise.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from skhocc import Constraint, HOCCRegressor, plot
from skhocc.basis import FunctionBasis, PolynomialBasis


def saturation(amount, K):
    return amount / (K + amount)


def drift(_, state):
    rate = 1.5 * saturation(state[0], K=2)
    return -rate, rate - 0.3 * state[1]


minutes = np.linspace(0, 12, 80)
X = pd.DataFrame(
    solve_ivp(drift, (0, 12), [10, 0], t_eval=minutes, rtol=1e-9).y.T,
    pd.Index(minutes, name="minute"),
    ["S", "P"],
)
X += np.random.default_rng(0).normal(0, 0.1, X.shape)

model = HOCCRegressor(
    PolynomialBasis(order=1) + FunctionBasis(saturation, columns=["S"], parameters={"K": 1.0}),
    support={"S": ["saturation(S)"], "P": ["saturation(S)", "P"]},
    constraints=[
        Constraint({("S", "saturation(S)"): 1, ("P", "saturation(S)"): 1}, equals=0),
        Constraint(("P", "P"), upper=0),
    ],
    fit_intercept=False,
).fit(X)
print(model.equations(), model.parameters(), model.coefficients(), sep="\n\n")

_, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
plot.states(model, X, ax=axes[0])
plot.phase_portrait(model, X, ax=axes[1])
plt.show()
