"""Who acts on whom, as a graph and as a matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from skhocc import (
    ChangePointNetworkEstimator,
    HOCCRegressor,
    NoiseStructureEstimator,
    PhaseNetworkEstimator,
    RegimeSegmenter,
)
from skhocc.plot._common import ACCENT, DATA, FIT, axes, fitted, label_size, plain

MOST_ARROWS = 1000
MOST_LABELS = 80
COLOURS = {1: FIT, -1: ACCENT, 0: "#888888"}
WORDS = {1: "promotes", -1: "inhibits", 0: "depends on the state"}


@dataclass(frozen=True)
class Links:
    names: pd.Index
    found: pd.DataFrame  # the rows of `edges()` that count as links
    meaning: str  # of their strength
    is_directed: bool

    @classmethod
    def of(cls, model: Any, regime: int | None, alpha: float) -> "Links":
        model = fitted(
            model,
            HOCCRegressor,
            PhaseNetworkEstimator,
            NoiseStructureEstimator,
            RegimeSegmenter,
            ChangePointNetworkEstimator,
        )
        if isinstance(model, ChangePointNetworkEstimator):
            edges, meaning = model.edges(), "weight (standardised)"
            edges["significant"], edges["sign"] = edges["probability"] > 0.5, np.sign(edges["strength"])
        elif isinstance(model, NoiseStructureEstimator):
            edges, meaning = model.edges(alpha), "partial correlation of the noise"
        else:
            first = model.estimators_[0] if isinstance(model, RegimeSegmenter) else model
            edges, meaning = model.edges(alpha), f"strength (rad per {plain(first.time_unit_)})"
            if isinstance(first, HOCCRegressor):  # its nodes may be in different units
                recording = first.model_.recording
                edges["strength"] /= edges["target"].map(
                    dict(zip(recording.columns, recording.sample.std(axis=0), strict=True))
                )
                meaning = f"strength (standard deviations of the target per {plain(first.time_unit_)})"
        if edges.empty:
            raise ValueError("A model of one node has no network to draw.")
        names = pd.Index(pd.concat([edges["source"], edges["target"]]).unique())
        n_regimes = edges["regime"].max() + 1 if "regime" in edges else 1
        if regime not in range(n_regimes) and (regime is not None or n_regimes > 1):
            raise ValueError(
                f"The model has {n_regimes} regimes: choose one with regime=, from 0 to {n_regimes - 1}."
            )
        edges = edges[edges["regime"] == regime] if n_regimes > 1 else edges
        return cls(
            names, edges[edges["significant"]], meaning, not isinstance(model, NoiseStructureEstimator)
        )

    @property
    def signs(self) -> np.ndarray:
        """1 where the model has none at all."""
        return self.found["sign"].to_numpy(int) if "sign" in self.found else np.ones(len(self.found), int)

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return self.names.get_indexer(self.found["source"]), self.names.get_indexer(self.found["target"])


def network(model: Any, *, regime: int | None = None, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
    """Draw the nodes on a circle, with an arrow for each link, the wider the stronger.

    A link that promotes is blue; one that inhibits is red and ends in a bar; one whose sign depends on the
    state is grey. Links in the noise are lines. Of over 1,000 links the strongest are drawn.

    Parameters
    ----------
    model : fitted estimator with ``edges()``
    regime : int, optional
        Which regime, where there are several.
    alpha : float, default=0.05
        The false discovery rate. With posterior probabilities, links above one half are drawn instead.
    ax : Axes, optional
    """
    links, ax = Links.of(model, regime, alpha), axes(ax, (6, 6))
    if "sign" in links.found and len(links.found):
        words = WORDS if links.is_directed else {1: "positive", -1: "negative"}
        lines = [
            Line2D([], [], color=COLOURS[each], label=words[each]) for each in words if each in links.signs
        ]
        ax.legend(handles=lines, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, frameon=False)
    return draw_network(links, ax)


def draw_network(links: Links, ax: Axes, scale: float = 1.0) -> Axes:
    count = len(links.names)
    angles = np.pi / 2 - 2 * np.pi * (np.arange(count) - 0.5 * (count == 2)) / count
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    radius, strength = scale * float(np.clip(150 / count, 2, 7)), links.found["strength"].to_numpy()
    (sources, targets), signs = links.ends, links.signs
    crowding = float(np.clip(np.sqrt(15 / max(len(strength), 1)), 0.3, 1))
    for link in np.argsort(np.abs(strength))[-MOST_ARROWS:]:
        if not links.is_directed and sources[link] > targets[link]:
            continue
        head = "|-|,widthA=0,widthB=0.35" if signs[link] < 0 else "-|>"
        share = abs(strength[link]) / np.abs(strength).max()
        arrow = FancyArrowPatch(
            places[sources[link]],
            places[targets[link]],
            arrowstyle=head if links.is_directed else "-",
            connectionstyle="arc3,rad=0.12",
            mutation_scale=scale * (6 + 10 * crowding),
            shrinkA=radius,
            shrinkB=radius + 1 + 2 * (signs[link] < 0),
            linewidth=scale * crowding * (0.6 + 2.6 * share),
            color=COLOURS[signs[link]],
            alpha=(0.45 + 0.5 * share) * (0.4 + 0.6 * crowding),
        )
        ax.add_patch(arrow)
    ax.scatter(places[:, 0], places[:, 1], s=(1.6 * radius) ** 2, color=DATA, zorder=3)
    for name, place, angle in zip(
        links.names if count <= MOST_LABELS * scale else [], places, np.degrees(angles), strict=False
    ):
        is_left = place[0] < -1e-6
        style: dict[str, Any] = {
            "ha": "right" if is_left else "left",
            "rotation": angle + 180 * is_left,
            "rotation_mode": "anchor",
        }
        if count <= 16:
            style = {"ha": "center" if abs(place[0]) < 0.2 else style["ha"]}
        offset = tuple(place * (radius + 4 + 3 * (count <= 16)))
        ax.annotate(
            plain(name),
            place,
            offset,
            textcoords="offset points",
            va="center",
            fontsize=scale * min(11, 1.4 * label_size(count)),
            **style,
        )
    ax.set(xlim=(-1.25, 1.25), ylim=(-0.4, 0.4) if count == 2 else (-1.25, 1.25), aspect="equal")
    ax.set_axis_off()
    return ax


def matrix(model: Any, *, regime: int | None = None, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
    """Colour the strength of each link, with a row for each target and a column for each source.

    Links that inhibit are negative, and those whose sign depends on the state have a cross.

    Parameters
    ----------
    model, regime, alpha, ax
        As in :func:`network`.
    """
    links, ax = Links.of(model, regime, alpha), axes(ax, (6.8, 6))
    count, strength = len(links.names), np.abs(links.found["strength"].to_numpy())
    strength[links.signs < 0] *= -1
    cells = np.full((count, count), np.nan)
    cells[links.ends[::-1]] = strength
    top, is_signed = np.abs(strength).max(initial=0) or 1, bool(np.any(strength < 0))
    image = ax.imshow(
        cells,
        cmap="RdBu" if is_signed else "YlGnBu",
        vmin=-top if is_signed else 0,
        vmax=top,
        interpolation="nearest",
    )
    if (is_mixed := links.signs == 0).any():
        sources, targets = (each[is_mixed] for each in links.ends)
        ax.scatter(sources, targets, (100 / count) ** 2, "white", marker="X", edgecolors=DATA, label=WORDS[0])
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, markerscale=count / 12)
    ticks = np.arange(0, count, -(-count // MOST_LABELS))
    labels, size = [plain(name) for name in links.names[ticks]], label_size(len(ticks))
    ax.set_xticks(ticks, labels, rotation=90 * (count > 6), fontsize=size)
    ax.set_yticks(ticks, labels, fontsize=size)
    ax.set(xlabel="source", ylabel="target")
    ax.figure.colorbar(image, ax=ax, label=links.meaning, shrink=0.8)
    return ax
