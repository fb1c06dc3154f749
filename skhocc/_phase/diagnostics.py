"""What a user should know before trusting a fitted phase network."""

import numpy as np

from skhocc._phase.model import PhaseModel
from skhocc._runs.table import listing


def concerns(model: PhaseModel) -> list[str]:
    found = []
    if model.locked.any():
        found.append(
            f"These pairs are locked: {pair_listing(model, model.locked)}. Their relative phase never covers the "
            "circle, so the data cannot tell their coupling from their natural frequencies, and edges() gives "
            "them no strength or p-value. It takes a longer record, or one in which they slip."
        )
    if model.pairs_left_out.any():
        found.append(
            f"The coupling of {pair_listing(model, model.pairs_left_out)} is more than a function of the phase "
            "difference, but the network is too large for general functions. Fit those columns on their own, "
            "or lower the order."
        )
    return found


def coupling_fact(model: PhaseModel) -> str:
    pairwise, order = model.layout.pairwise, model.layout.order
    if not pairwise.any():
        return f"functions of the phase difference, to order {order}"
    if np.triu(~pairwise, 1).any():
        return f"functions of both phases for {pair_listing(model, pairwise)}, else of the difference, to order {order}"
    return f"functions of both phases, to order {order}"


def pair_listing(model: PhaseModel, mask: np.ndarray) -> str:
    nodes = model.recording.nodes
    return listing([f"{nodes[a]} & {nodes[b]}" for a, b in np.argwhere(np.triu(mask, 1))])
