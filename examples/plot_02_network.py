"""
A network of fifty nonlinear nodes
==================================

Fig. 4 of the first paper. Each node's own dynamics holds an exponential, so no order is exact, yet the
third is enough.
"""

import matplotlib.pyplot as plt

from skhocc import HOCCRegressor, plot
from skhocc.basis import NetworkBasis
from skhocc.datasets import make_network
from skhocc.model_selection import TruncationSearch

system = make_network(50, random_state=0)
search = TruncationSearch(HOCCRegressor(NetworkBasis())).fit(system.X)
model = search.best_estimator_

_, axes = plt.subplots(2, 2, figsize=(9, 8), layout="constrained")
for order, ax in zip((1, 2, 3), axes.flat, strict=False):
    plot.truncation(search, order, ax=ax)
others = model.edges().set_index(["target", "source"]).index
true = system.coef.stack().reindex(others, fill_value=0)
axes[1, 1].scatter(true, model.coefficients().loc[others, "estimate"], 6)
axes[1, 1].set(xlabel="true weight", ylabel="fitted weight")

# %%
# The links, at a false discovery rate of 5%:
found = model.adjacency_
print(
    f"{found[system.links].mean():.0%} of the links found; {(~system.links[found]).mean():.0%} of those "
    "reported are false"
)
plot.matrix(model)
plt.show()
