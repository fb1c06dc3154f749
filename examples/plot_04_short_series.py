"""
A network that changes, from thirty time points
===============================================

The second paper's experiment, on simulated data of the same size: fifty nodes, three regimes of ten time
points, and three levels of noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import PrecisionRecallDisplay, RocCurveDisplay

from skhocc import ChangePointNetworkEstimator, plot
from skhocc.datasets import make_switching_network

others = ~np.eye(50, dtype=bool)
models, (_, (roc, precision)) = {}, plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for noise in 0.1, 0.5, 1.0:
    system = make_switching_network(50, noise=noise, random_state=0)
    models[noise] = model = ChangePointNetworkEstimator(random_state=0).fit(system.X)
    print(f"noise {noise}: changes at {model.change_points_}")
    # Compare the middle of each true regime with the regime that was found there.
    found = model.edge_probability_[np.searchsorted(model.change_points_, [5, 15, 25], side="right")]
    pairs = system.links[:, others].ravel(), found[:, others].ravel()
    RocCurveDisplay.from_predictions(*pairs, name=f"noise {noise}", ax=roc)
    PrecisionRecallDisplay.from_predictions(*pairs, name=f"noise {noise}", ax=precision)
roc.set(xlabel="false positive rate", ylabel="true positive rate")
precision.set(xlabel="recall", ylabel="precision")

# %%
# The changes and the networks at the lowest noise. Red links are negative.
plot.change_points(models[0.1])
plt.show()
