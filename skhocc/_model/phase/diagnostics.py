"""What a user should know before trusting a fitted phase network."""

from typing import TYPE_CHECKING

import numpy as np

from skhocc._runs.table import listing

if TYPE_CHECKING:
    from skhocc._model.phase.model import PhaseModel


def concerns(model: "PhaseModel") -> list[str]:
    found = []
    if model.locked.any():
        found.append(
            f"These pairs are locked: {_pairs(model, model.locked)}. Their relative phase never covers the "
            "circle, so their natural frequencies are unidentified, their coupling is known only near that "
            "phase, and their links with others are blurred. It takes a record in which they slip; if both "
            "measure one rhythm, drop one."
        )
    if model.pairs_left_out.any():
        found.append(
            f"The coupling of {_pairs(model, model.pairs_left_out)} is more than a function of the phase "
            "difference, but the network is too large for general functions. Fit those columns on their own, "
            "or lower the order."
        )
    return found


def coupling_fact(model: "PhaseModel") -> str:
    pairwise, fact = model.layout.pairwise, "functions of the phase difference"
    if pairwise.any():
        some = (
            f" for {_pairs(model, pairwise)}, else of the difference" if np.triu(~pairwise, 1).any() else ""
        )
        fact = f"functions of both phases{some}"
    return f"{fact}, to order {model.layout.order}"


def _pairs(model: "PhaseModel", mask: np.ndarray) -> str:
    nodes = model.recording.nodes
    return listing([f"{nodes[a]} & {nodes[b]}" for a, b in np.argwhere(np.triu(mask, 1))])
