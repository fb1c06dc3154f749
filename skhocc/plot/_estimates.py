"""Coefficients: with their intervals, against the lag, and against those of a higher order."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from skhocc import HOCCRegressor, NoiseStructureEstimator, PhaseNetworkEstimator
from skhocc._inference.estimate import NORMAL_95
from skhocc.model_selection import TruncationSearch
from skhocc.plot._common import ACCENT, DATA, FIT, axes, fitted, label_size, plain, position

MOST_ROWS = 40


def coefficients(model: Any, node: Any = None, *, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
    """Show each coefficient with its interval; those that may be zero are grey.

    Of over 40 coefficients, the 40 most significant are shown.

    Parameters
    ----------
    model : fitted drift, phase or noise estimator
    node : str or int, optional
        One node, or element of Q. By default, all.
    alpha : float, default=0.05
        The intervals have confidence ``1 - alpha``.
    ax : Axes, optional
    """
    model = fitted(model, HOCCRegressor, PhaseNetworkEstimator, NoiseStructureEstimator)
    table, labels = model.coefficients(alpha), model.model_.labels
    if node is not None:
        table = table[table.index.get_level_values(0) == labels[position(node, labels)]]
    total, table = (
        len(table),
        table.iloc[np.sort(np.argsort(table["p_value"].to_numpy(), kind="stable")[:MOST_ROWS])],
    )
    ax, rows = axes(ax, (6, 1.2 + min(0.22 * len(table), 8))), np.arange(len(table))
    colours = np.where(table["p_value"] < alpha, FIT, "#999999")
    known = table["estimate"].notna().to_numpy()
    ax.axvline(0, color=DATA, linewidth=0.6)
    ax.hlines(rows[known], table["lower"][known], table["upper"][known], colors=colours[known], linewidth=2)
    ax.scatter(table["estimate"][known], rows[known], c=colours[known], s=16, zorder=3)
    names = [
        plain(term if node is not None else f"{label}: {term}") + ("" if is_known else " (unidentified)")
        for (label, term), is_known in zip(table.index, known, strict=True)
    ]
    ax.set_yticks(rows, names, fontsize=label_size(len(table)))
    ax.set(ylim=(len(table) - 0.4, -0.6), xlabel=f"coefficient (per {plain(model.time_unit_)})")
    ax.grid(axis="y", linewidth=0.3)
    if total > len(table):
        ax.set_title(f"the {len(table)} most significant of {total:,} terms", fontsize=10)
    return ax


def lag(model: Any, node: Any = None, term: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Show one coefficient at each lag that was tried, beside the final estimate and its 95% interval.

    Parameters
    ----------
    model : fitted drift or phase estimator
    node, term : optional
        Which coefficient. By default, the one that the lag changes most.
    ax : Axes, optional
    """
    model = fitted(model, HOCCRegressor, PhaseNetworkEstimator)
    table, final = model.lag_coefficients_, model.coefficients()
    if node is not None:
        table = table[table["node"] == model.node_names_[position(node, model.node_names_)]]
    if term is not None:
        terms = list(table["term"].unique())
        table = table[table["term"] == terms[position(term, terms, "term")]]
    chosen = table[table["lag"] == model.lag_].drop_duplicates(["node", "term"])
    both = table.merge(chosen, on=["node", "term"], suffixes=("", "_chosen"))
    moved = (both["estimate"] - both["estimate_chosen"]).abs() / np.hypot(
        both["stderr"], both["stderr_chosen"]
    )
    key = tuple(both.loc[moved.fillna(0).idxmax(), ["node", "term"]])
    table, ax = table[(table["node"] == key[0]) & (table["term"] == key[1])], axes(ax)
    rungs = np.arange(len(table))
    if key in final.index:
        ax.axhspan(final.loc[key, "lower"], final.loc[key, "upper"], color=FIT, alpha=0.15, linewidth=0)
        ax.axhline(final.loc[key, "estimate"], color=FIT, label="final estimate")
    ax.errorbar(
        rungs,
        table["estimate"],
        NORMAL_95 * table["stderr"],
        fmt="o-",
        color=DATA,
        linewidth=1,
        label="pilot fits",
    )
    is_chosen = (table["lag"] == model.lag_).to_numpy()
    ax.scatter(
        rungs[is_chosen],
        table["estimate"][is_chosen],
        s=140,
        facecolor="none",
        edgecolor=ACCENT,
        linewidth=2,
        label="chosen lag",
    )
    ax.set_xticks(rungs, [f"{each}\n{each * model.dt_:.3g}" for each in table["lag"]])
    ax.set_xlabel(f"lag, in samples and as a time ({plain(model.time_unit_)})")
    ax.set_ylabel(plain(f"coefficient of {key[1]} in the drift of {key[0]}"))
    ax.legend()
    return ax


def truncation(search: TruncationSearch, order: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot one order's coefficients against the next order's, as in the paper's Figs. 2, 4 and 5.

    At a sufficient order the old terms lie on the diagonal, and the new ones at zero, within their
    95% intervals.

    Parameters
    ----------
    search : fitted TruncationSearch
    order : int, optional
        By default the best order, or the highest if none converged.
    ax : Axes, optional
    """
    check_is_fitted(search)
    table, orders = search.coefficients_, search.results_["order"].unique().tolist()
    order = orders[-1] if order is None else order
    if order not in orders or table.empty:
        raise ValueError(f"The search has no coefficients at order {order}; it compared the orders {orders}.")
    table = table[table["order"] == order]
    higher, ax = table["higher_order"].min(), axes(ax, (4.5, 4.5))
    table = table[table["higher_order"] == higher]
    is_old, size = table["estimate"].notna(), 30 if len(table) < 200 else 8
    ax.axline((0, 0), slope=1, color=DATA, linewidth=0.6)
    errors = NORMAL_95 * table["higher_stderr"].replace(np.inf, np.nan)
    ax.errorbar(
        table["estimate"].fillna(0),
        table["higher_estimate"],
        errors,
        fmt="none",
        color=DATA,
        alpha=0.25,
        linewidth=0.8,
        zorder=0,
    )
    ax.scatter(
        table["estimate"][is_old], table["higher_estimate"][is_old], size, color=FIT, label="old terms"
    )
    ax.scatter(
        np.zeros((~is_old).sum()),
        table["higher_estimate"][~is_old],
        size,
        color=ACCENT,
        marker="^",
        label="new terms",
    )
    verdicts = search.results_[search.results_["order"] == order].groupby("node")["converged"].all()
    ax.set(xlabel=f"coefficient at order {order}", ylabel=f"coefficient at order {higher}")
    ax.set_title(f"converged for {verdicts.sum()} of {len(verdicts)} nodes", fontsize=10)
    ax.legend(loc="upper left")
    return ax
