"""
Coupled phase oscillators
=========================

Fig. 5 of the first paper: ten oscillators with three harmonics in every function, and noise that depends
on the phase.
"""

import matplotlib.pyplot as plt
from sklearn.frozen import FrozenEstimator

from skhocc import NoiseStructureEstimator, PhaseNetworkEstimator, plot
from skhocc.basis import FourierBasis
from skhocc.datasets import make_oscillators
from skhocc.model_selection import TruncationSearch

X = make_oscillators(10, random_state=0).X
search = TruncationSearch(PhaseNetworkEstimator()).fit(X)
network = search.best_estimator_
noise = NoiseStructureEstimator(FourierBasis(order=4, per_node=True), drift=FrozenEstimator(network)).fit(X)
print("order:", search.best_order_)

_, axes = plt.subplot_mosaic("aabbcc;dddeee", figsize=(11, 7.5), layout="constrained")
for order, name in zip((1, 2, 3), "abc", strict=True):
    plot.truncation(search, order, ax=axes[name])
plot.coupling_function(network, "x1", "x0", ax=axes["d"])
plot.noise(noise, X, "x0", bins=30, ax=axes["e"])
plt.show()
