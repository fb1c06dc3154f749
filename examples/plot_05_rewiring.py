"""
When did a long recording change its wiring?
============================================

Ten nonlinear nodes keep their own dynamics while their links are drawn anew, twice.
"""

import matplotlib.pyplot as plt

from skhocc import HOCCRegressor, RegimeSegmenter, plot
from skhocc.basis import NetworkBasis
from skhocc.datasets import make_rewired_network

system = make_rewired_network(10, lengths=(50_000, 30_000, 70_000), random_state=0)
segmenter = RegimeSegmenter(HOCCRegressor(NetworkBasis(order=3))).fit(system.X)
plot.change_points(segmenter)
plt.show()
print(segmenter.changes_.to_string())

# %%
# The clearest of the links that changed:
print(segmenter.changed_edges().nsmallest(8, "p_value").to_string())
