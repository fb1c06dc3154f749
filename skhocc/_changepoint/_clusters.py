"""The groups of nodes that share priors."""

import numpy as np

from skhocc._changepoint._steps import Steps

NODES_PER_CLUSTER = 50


def cluster_nodes(steps: Steps, n_clusters: int | None, seed: int) -> np.ndarray:
    """Label the nodes by k-means on their standardised time courses."""
    courses = np.nan_to_num(steps.values).T
    if n_clusters is None:
        n_clusters = max(1, len(courses) // NODES_PER_CLUSTER)
    if n_clusters > len(courses):
        raise ValueError(f"n_clusters={n_clusters} exceeds the number of nodes, n_features={len(courses)}.")
    if n_clusters == 1:
        return np.zeros(len(courses), int)
    from sklearn.cluster import KMeans  # slow to import

    # Rounding keeps a change of units from tipping a tie.
    return KMeans(n_clusters, n_init=4, random_state=seed).fit_predict(courses.round(6))
