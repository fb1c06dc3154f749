"""The terms of a network of phase oscillators."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skhocc._parameters import one_of
from skhocc._runs import Table
from skhocc._terms import Factor, Term, Terms, check_term_count
from skhocc.basis._base import Basis, checked_order, chosen_columns

COUPLINGS = ("difference", "pairwise")


class PhaseCouplingBasis(Basis):
    """Harmonics of each oscillator's own phase and of its phase relative to each other one (Eq. 29).

    Every term belongs to one oscillator's equation. In a Pipeline every node gets every term, unless the
    last step is given ``support``. :class:`~skhocc.PhaseNetworkEstimator` also unwraps and checks the phases.

    Parameters
    ----------
    order : int, default=3
        The highest harmonic.
    coupling : {"difference", "pairwise"}, default="difference"
        "difference" has the angles ``k (source - target)``. "pairwise" has ``m source - n target`` for all
        ``m`` from 1 to ``order`` and ``n`` from ``-order`` to ``order``: any function of both phases.
    columns : list of str or int, optional
        The columns that hold phases, in radians, by name or position. By default, all.

    Examples
    --------
    >>> from skhocc.basis import PhaseCouplingBasis
    >>> basis = PhaseCouplingBasis(order=1).fit([[0.5, 2.0]])
    >>> basis.get_feature_names_out(["a", "b"])[basis.support_[0]].tolist()
    ['sin(a)', 'cos(a)', 'sin(b - a)', 'cos(b - a)']
    """

    def __init__(self, order: int = 3, *, coupling: str = "difference", columns: Any = None) -> None:
        self.order = order
        self.coupling = coupling
        self.columns = columns

    def list_terms(self, table: Table) -> Terms:
        columns = chosen_columns(self.columns, table)
        is_pairwise = one_of(self.coupling, "coupling", COUPLINGS) == "pairwise"
        pairwise = np.broadcast_to(is_pairwise, (len(table.names), len(table.names)))
        return phase_terms(table.names, checked_order(self.order), pairwise, columns)


def harmonics(order: int, is_pairwise: bool) -> list[tuple[int, int]]:
    """The multiples `(m, n)` in a coupling's angles, `m source - n target`."""
    multiples = range(1, order + 1)
    return [(m, n) for m in multiples for n in (range(-order, order + 1) if is_pairwise else [m])]


def phase_terms(
    names: Sequence[str],
    order: int,
    pairwise: np.ndarray,
    sources: Sequence[int] | None = None,
    targets: Sequence[int] | None = None,
) -> Terms:
    """For each target, the sine and cosine of its own harmonics, then those of each source in turn.

    `pairwise[target, source]` says which links have general functions. Both default to all columns.
    """
    sources = range(len(names)) if sources is None else sources
    targets = sources if targets is None else targets
    n_general = np.count_nonzero(pairwise[np.ix_(targets, sources)]) - np.sum(pairwise[targets, targets])
    check_term_count(0, 2 * order * (len(targets) * len(sources) + 2 * order * int(n_general)))
    angles = harmonics(order, False), harmonics(order, True)

    def sines(target: int) -> Iterator[Factor]:
        yield from (Factor("sin", target, multiple) for multiple in range(1, order + 1))
        for source in sources:
            for m, n in angles[bool(pairwise[target, source])] if source != target else ():
                minus, minus_order = target if n else None, None if n in (0, m) else n
                yield Factor("sin", source, m, minus=minus, minus_order=minus_order)

    terms = [
        Term((factor,), target)
        for target in targets
        for sine in sines(target)
        for factor in (sine, sine._replace(kind="cos"))
    ]
    return Terms(tuple(names), tuple(terms))
