"""The compiled core of the sampler: the BGe score, the moves, and what is read from one state.

They share a file because numba's cache does not notice a change in another one.

A node keeps its weights and noise over a *segment* of regimes, and its parents over a *block* of
segments. A *base* is a parent set with room for one more. A move hides at most one parent of a set,
sums exactly over all ways to complete the base that is left, and draws one of them.
"""

from math import exp, log, log1p, pi, sqrt
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.random import Generator

from skhocc._changepoint._model import KEEP, REWEIGHT, REWIRE, Model, State, Sums
from skhocc._compiled import compiled

LEVEL_PRECISION = 5.0  # the paper's nu, in units of the scale
# Standardising puts each node's mean and variance at the centre of their prior, which makes any split
# of pure noise look about 1.3 times as likely as no split. A discount on each segment takes that back.
# The effect fades with the noise's share of the variance, so the discount is this times the scale.
SEGMENT_DISCOUNT = 0.06
RATE_COUNTS = np.array([3.0, 1.0, 1.0])  # of the Dirichlet prior on the rates of the kinds of change
CONCENTRATION = 0.5  # of the Dirichlet priors on the scales, and on the use of the own past, in a cluster
HUB_RARITY = 9.0  # the share of hubs is Beta(1, HUB_RARITY)

_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "nnan"}  # not "ninf": log weights can be -inf
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
# Only kernels call the helpers, which allocate nothing: they need no wrappers and no reference counts.
_INTERNAL: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
_entry = compiled(**_OPTIONS)
_helper = numba.njit(**_OPTIONS, **_INTERNAL)

_DEEPEST_DIP = 10.0
_TINY = 1e-300  # keeps the reciprocal of a sum of odds finite
# NumPy scalars, because numba compiles a function anew for each Python literal that it is called with.
_ZERO, _ONE, _TWO = np.arange(3)
_STRICT, _LOOSE = np.True_, np.False_
_ABSENT = np.int64(-1)  # the position of a change point before its birth and after its death


class Work(NamedTuple):
    """Scratch arrays, so that the kernels allocate nothing."""

    columns: np.ndarray  # the constant, the own past, the parents and the target of a regression
    factor: np.ndarray  # their Cholesky factor
    rows: np.ndarray  # its continuation to every candidate parent
    odds: np.ndarray  # (4, N + 1): the weight of each completion of a base; the last adds nothing
    bases: np.ndarray  # (3, max_parents); the last stays empty
    open: np.ndarray  # (N,): the candidates that may complete a base
    below: np.ndarray  # (N,): the descendants of a node
    sizes: np.ndarray  # by cluster, the number of blocks with each number of parents
    scales: np.ndarray  # by cluster, the number of nodes at each scale
    owns: np.ndarray  # by cluster, the number of nodes without and with their own past


def make_work(model: Model) -> Work:
    """Allocate the scratch arrays of one chain."""
    n_nodes, _, n_sizes = model.set_total.shape
    width, n_clusters = n_sizes + 3, model.cluster.max() + 1
    return Work(
        np.zeros(width, np.int64),
        np.zeros((width + 1, width)),
        np.zeros((width + 3, n_nodes)),
        np.zeros((4, n_nodes + 1)),
        np.full((3, n_sizes - 1), -1, np.int16),
        np.zeros(n_nodes, bool),
        np.zeros(n_nodes, bool),
        np.zeros((n_clusters, n_sizes)),
        np.zeros((n_clusters, len(model.scales))),
        np.zeros((n_clusters, 2)),
    )


# Parent sets and segments


@_helper
def _size(parents: np.ndarray) -> int:
    size = 0
    while size < len(parents) and parents[size] >= 0:
        size += 1
    return size


@_helper
def _find(parents: np.ndarray, source: int) -> int:
    for slot in range(len(parents)):
        if parents[slot] == source:
            return slot
    return -1


@_helper
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@_helper
def _drop(parents: np.ndarray, slot: int) -> None:
    """Remove the parent in `slot`, if it holds one."""
    size = _size(parents)
    if slot < size:
        parents[slot] = parents[size - 1]
        parents[size - 1] = -1


@_helper
def _n_bases(size: int, max_parents: int, strict: bool) -> int:
    """A set has a base for each parent to hide. Unless `strict`, it is one itself if it has room."""
    return max(size, 1) if strict else min(size + 1, max_parents)


@_helper
def _hide(parents: np.ndarray, base: np.ndarray, strict: bool, rng: Generator) -> None:
    """Make `base` one of the bases of a set, each equally likely."""
    _copy(parents, base)
    _drop(base, _below(_n_bases(_size(base), len(base), strict), rng))


@_helper
def _below(n: int, rng: Generator) -> int:
    return int(rng.random() * n)


@_helper
def _accept(log_ratio: float, rng: Generator) -> bool:
    return log(rng.random()) < log_ratio


@_helper
def _clear(counts: np.ndarray) -> None:
    for k in range(len(counts)):
        counts[k] = 0


@_helper
def _draw_dirichlet(counts: np.ndarray, rng: Generator) -> None:
    """Replace counts by a draw of their probabilities, from the Dirichlet with these counts."""
    total = 0.0
    for k in range(len(counts)):
        counts[k] = rng.standard_gamma(counts[k])
        total += counts[k]
    for k in range(len(counts)):
        counts[k] /= total


@_helper
def _log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == -np.inf else high + log1p(exp(low - high))


@_helper
def _first(state: State, node: int, regime: int, kind: int) -> int:
    """The first regime of the segment (REWEIGHT) or block (REWIRE) that holds `regime`."""
    while state.change[regime, node] < kind:
        regime -= 1
    return regime


@_helper
def _last(state: State, node: int, regime: int, kind: int) -> int:
    """The regime after that segment or block."""
    regime += 1
    while regime < state.n_regimes[0] and state.change[regime, node] < kind:
        regime += 1
    return regime


@_helper
def _open_candidates(model: Model, state: State, work: Work, node: int, first: int, last: int) -> None:
    """Mark the nodes that may be parents of `node` throughout the regimes `first:last`."""
    _copy(model.allowed[node], work.open)
    if not model.acyclic:
        return
    below = work.below
    for regime in range(first, last):
        for other in range(len(below)):
            below[other] = other == node
        growing = True
        while growing:
            growing = False
            for other in range(len(below)):
                for parent in state.parents[regime, other]:
                    if parent < 0 or below[other]:
                        break
                    if below[parent]:
                        below[other], work.open[other], growing = True, _LOOSE, True


@_helper
def _all_open(work: Work, parents: np.ndarray) -> bool:
    n_closed = 0
    for slot in range(_size(parents)):
        n_closed += not work.open[parents[slot]]
    return n_closed == 0


# The score


@_helper
def _factorise(
    sums: Sums, state: State, work: Work, node: int, parents: np.ndarray, start: int, stop: int, scale: float
) -> int:
    """Factorise T_D (Eq. 4) of a family, the target last; return the number of regressors."""
    columns, factor = work.columns, work.factor
    columns[0], n = len(state.own), 1
    if state.own[node]:
        columns[1], n = sums.past + node, 2
    for slot in range(_size(parents)):
        columns[n] = parents[slot]
        n += 1
    columns[n] = sums.present + node
    for r in range(n + 1):
        square = scale * (LEVEL_PRECISION if r == 0 else 1.0)
        square += sums.squares[stop, columns[r]] - sums.squares[start, columns[r]]
        for c in range(r):
            high, low = max(columns[r], columns[c]), min(columns[r], columns[c])
            value = sums.products[stop, high, low] - sums.products[start, high, low]
            for q in range(c):
                value -= factor[r, q] * factor[c, q]
            factor[r, c] = value / factor[c, c]
            square -= factor[r, c] ** 2
        factor[r, r] = sqrt(square)
    return n


@_helper
def _n_rows(sums: Sums, start: int, stop: int) -> int:
    constant = sums.products.shape[2] - 1
    return int(sums.squares[stop, constant] - sums.squares[start, constant])


@_helper
def _dof(model: Model, n: int) -> int:
    """The noise's prior degrees of freedom with `n` regressors. Equivalent graphs tie only if they grow."""
    return model.dof + (n - 1) * model.acyclic


@_helper
def _log_bge(
    model: Model, work: Work, n: int, extra: int, n_rows: int, scale: float, residual: float
) -> float:
    """Eq. 3 for a family over Eq. 3 for its parents: the `n` regressors of the factor, and `extra` more."""
    dof, root_det = _dof(model, n + extra), 1.0
    for r in range(n):
        root_det *= work.factor[r, r]
    gammas = model.log_gamma[dof + n_rows] - model.log_gamma[dof]
    powers = (
        (dof + n + extra) * log(scale)
        + log(LEVEL_PRECISION)
        - (dof + n_rows) * log(residual)
        - n_rows * log(pi)
    )
    return gammas + powers / 2 + log((1 - SEGMENT_DISCOUNT * scale) / root_det)


@_helper
def _size_tail(model: Model, state: State, node: int, size: int) -> float:
    total = 0.0
    for larger in range(size, state.size_prior.shape[1]):
        total += state.size_prior[model.cluster[node], larger]
    return total


@_helper
def _size_prior(model: Model, state: State, node: int, size: int) -> float:
    """The prior of a number of parents. A node with too few candidates takes them all."""
    if size < model.n_candidates[node]:
        return state.size_prior[model.cluster[node], size]
    return _size_tail(model, state, node, size) if size == model.n_candidates[node] else 0.0


@_helper
def _pull(model: Model, state: State, source: int) -> float:
    return model.hub_pull if state.hub[source] else 1.0


@_helper
def _set_prior(model: Model, state: State, node: int, parents: np.ndarray, extra: int) -> float:
    """The prior of the set of `parents` and `extra` more that are no hubs."""
    size = _size(parents)
    prior = _size_prior(model, state, node, size + extra)
    for slot in range(size):
        prior *= _pull(model, state, parents[slot])
    return prior / max(model.set_total[node, state.n_hubs[node], size + extra], 1.0)


@_helper
def _draw_size(model: Model, state: State, node: int, size: int, rng: Generator) -> int:
    """Draw a number of parents from the prior, given that it is at least `size`."""
    prior = state.size_prior[model.cluster[node]]
    left = rng.random() * _size_tail(model, state, node, size) - prior[size]
    while left > 0 and size < len(prior) - 1:
        size += 1
        left -= prior[size]
    return size


@_helper
def _log_score(model: Model, sums: Sums, state: State, work: Work, node: int, first: int, last: int) -> float:
    """The score and the prior of a node's parents in the regimes `first:last`."""
    scale, total = model.scales[state.scale[node]], 0.0
    while first < last:
        following = _last(state, node, first, REWEIGHT)
        start, stop, parents = state.bounds[first], state.bounds[following], state.parents[first, node]
        n = _factorise(sums, state, work, node, parents, start, stop, scale)
        total += _log_bge(model, work, n, _ZERO, _n_rows(sums, start, stop), scale, work.factor[n, n] ** 2)
        if state.change[first, node] == REWIRE:
            total += log(_set_prior(model, state, node, parents, _ZERO))
        first = following
    return total


@_helper
def _score_candidates(
    model: Model, sums: Sums, work: Work, n: int, start: int, stop: int, scale: float, odds: np.ndarray
) -> float:
    """Multiply `odds` by each candidate's score as a further parent, relative to the residual returned."""
    n_nodes, factor, rows = len(work.open), work.factor, work.rows
    spread, residual = rows[n + 1], rows[n]
    late, early = sums.squares[stop], sums.squares[start]
    for j in range(n_nodes):
        spread[j] = scale + late[j] - early[j]
    for r in range(n + 1):
        row, late, early = (
            rows[r],
            sums.products[stop, work.columns[r]],
            sums.products[start, work.columns[r]],
        )
        for j in range(n_nodes):
            row[j] = late[j] - early[j]
        for q in range(r):
            weight, previous = factor[r, q] / factor[q, q], rows[q]
            for j in range(n_nodes):
                row[j] -= weight * previous[j]
        if r < n:
            weight = 1 / factor[r, r] ** 2
            for j in range(n_nodes):
                spread[j] -= weight * row[j] * row[j]
    unexplained, gain = factor[n, n] ** 2, 0.0
    for j in range(n_nodes):
        spread[j] = 1 / spread[j] if odds[j] > 0 else 0.0
        explained = residual[j] * residual[j] * spread[j]
        residual[j] = unexplained - explained
        gain = explained if explained > gain else gain
    # The residual's exponent is half an integer, so squaring replaces a log and an exp per candidate.
    least, exponent = unexplained - gain, _dof(model, n + 1) + _n_rows(sums, start, stop)
    for j in range(n_nodes):
        residual[j] = least / residual[j]
    while exponent:
        for j in range(n_nodes):
            power, product = residual[j], spread[j]
            for bit in range(6):
                product *= power if exponent >> bit & 1 else 1.0
                power *= power
            residual[j], spread[j] = power, product
        exponent >>= 6
    for j in range(n_nodes):
        odds[j] *= sqrt(spread[j])
    return least


@_helper
def _complete(
    model: Model,
    sums: Sums,
    state: State,
    work: Work,
    node: int,
    base: np.ndarray,
    first: int,
    last: int,
    strict: bool,
    odds: np.ndarray,
) -> float:
    """Fill `odds` with the probability of each completion of `base` over a block; return their log weight.

    A completion's weight is its score, its prior, and the chance that `_hide` leaves this base of it.
    """
    _open_candidates(model, state, work, node, first, last)
    if not _all_open(work, base):
        return -np.inf
    n_nodes, size, scale = len(work.open), _size(base), model.scales[state.scale[node]]
    for j in range(n_nodes):
        odds[j] = work.open[j] * _pull(model, state, j)
    for slot in range(size):
        odds[base[slot]] = 0.0
    alone, unit = (
        -np.inf,
        log(_set_prior(model, state, node, base, _ONE) / _n_bases(size + 1, len(base), strict)),
    )
    if size == 0 or not strict:
        alone = log(_set_prior(model, state, node, base, _ZERO) / _n_bases(size, len(base), strict))
    while first < last:
        following = _last(state, node, first, REWEIGHT)
        start, stop = state.bounds[first], state.bounds[following]
        n, n_rows = _factorise(sums, state, work, node, base, start, stop, scale), _n_rows(sums, start, stop)
        unit += _log_bge(
            model,
            work,
            n,
            _ONE,
            n_rows,
            scale,
            _score_candidates(model, sums, work, n, start, stop, scale, odds),
        )
        if alone > -np.inf:
            alone += _log_bge(model, work, n, _ZERO, n_rows, scale, work.factor[n, n] ** 2)
        first = following
    total = 0.0
    for j in range(n_nodes):
        total += odds[j]
    added = unit + log(total + _TINY) if total > 0 else -np.inf
    log_weight = _log_add(alone, added)
    odds[n_nodes] = exp(alone - log_weight) if alone > -np.inf else 0.0
    weight = exp(added - log_weight) / (total + _TINY) if added > -np.inf else 0.0
    for j in range(n_nodes):
        odds[j] *= weight
    return log_weight


@_helper
def _choose(probabilities: np.ndarray, rng: Generator) -> int:
    left = rng.random()
    for k in range(len(probabilities)):
        left -= probabilities[k]
        if left < 0:
            return k
    return len(probabilities) - 1


@_helper
def _draw_completion(
    state: State, node: int, base: np.ndarray, odds: np.ndarray, first: int, last: int, rng: Generator
) -> None:
    """Give the node one completion of `base` in the regimes `first:last`."""
    added = _choose(odds, rng)
    for regime in range(first, last):
        _copy(base, state.parents[regime, node])
        state.parents[regime, node, _size(base)] = added if added < len(odds) - 1 else -1


# Edge moves


@_helper
def _move_edges(model: Model, sums: Sums, state: State, work: Work, node: int, rng: Generator) -> None:
    """In each block of a node, add, delete or swap one edge by a Gibbs draw."""
    first, base, odds = _ZERO, work.bases[0], work.odds[0]
    while first < state.n_regimes[0]:
        last = _last(state, node, first, REWIRE)
        _hide(state.parents[first, node], base, _LOOSE, rng)
        _complete(model, sums, state, work, node, base, first, last, _LOOSE, odds)
        _draw_completion(state, node, base, odds, first, last, rng)
        first = last


@_helper
def _turn(state: State, source: int, target: int, first: int, last: int) -> None:
    for regime in range(first, last):
        _drop(state.parents[regime, target], _find(state.parents[regime, target], source))
        state.parents[regime, source, _size(state.parents[regime, source])] = target


@_helper
def _reverse_edge(model: Model, sums: Sums, state: State, work: Work, rng: Generator) -> None:
    """Reverse an edge over the shortest run of regimes made of whole blocks of both its ends."""
    first, target = _below(state.n_regimes[0], rng), _below(len(state.own), rng)
    last, source = first + 1, np.int64(state.parents[first, target, _below(state.parents.shape[2], rng)])
    if source < 0:
        return
    while min(state.change[first, source], state.change[first, target]) < REWIRE:
        first -= 1
    while last < state.n_regimes[0] and min(state.change[last, source], state.change[last, target]) < REWIRE:
        last += 1
    for regime in range(first, last):
        if _find(state.parents[regime, target], source) < 0 or state.parents[regime, source, -1] >= 0:
            return
    before = _log_score(model, sums, state, work, source, first, last)
    before += _log_score(model, sums, state, work, target, first, last)
    _turn(state, source, target, first, last)
    after = _log_score(model, sums, state, work, source, first, last)
    after += _log_score(model, sums, state, work, target, first, last)
    if _accept(after - before, rng):
        _open_candidates(model, state, work, source, first, last)
        if work.open[target]:
            return
    _turn(state, target, source, first, last)


# Change-point moves


@_helper
def _propose_base(
    model: Model,
    sums: Sums,
    state: State,
    work: Work,
    node: int,
    first: int,
    last: int,
    draw: bool,
    rng: Generator,
) -> float:
    """The probability of proposing the second base of `work` for a new block, after a `draw` of it.

    Its size follows the prior, and each member its merit as the only parent. An impossible base gives 0.
    """
    base, odds = work.bases[1], work.odds[0]
    if draw:
        size = max(min(_draw_size(model, state, node, _ZERO, rng), model.n_candidates[node]) - 1, 0)
        for slot in range(len(base)):
            base[slot] = -1
    else:
        size = _size(base)
    probability = _size_prior(model, state, node, size + 1)
    if size == 0:
        return probability + _size_prior(model, state, node, _ZERO)
    _complete(model, sums, state, work, node, work.bases[2], first, last, _STRICT, odds)
    n_nodes = len(work.open)
    for source in range(n_nodes):
        odds[source] = 0.9 * odds[source] + (0.1 + 0.9 * odds[-1]) / n_nodes
    for slot in range(size):
        if draw:
            source = _choose(odds[:-1], rng)
            if _find(base, source) >= 0:
                return 0.0
            base[slot] = source
        probability *= (slot + 1) * odds[base[slot]]
    return probability


@_helper
def _carry_node(
    model: Model,
    sums: Sums,
    state: State,
    work: Work,
    node: int,
    regime: int,
    old: int,
    new: int,
    rng: Generator,
) -> float:
    """Redraw what a node does at the start of `regime`, as that goes from position `old` to `new`.

    Returns the log ratio of the node's weights at the two positions, each summed over the kinds of
    change and over the completions of the same bases. If it rewires, one side keeps the first base.
    """
    ends = (_first(state, node, regime - 1, REWIRE), regime, _last(state, node, regime, REWIRE))
    change, rate, kept, keeper = state.change[regime], state.rate[regime], work.bases[0], _below(_TWO, rng)
    _hide(state.parents[regime - 1 + keeper, node], kept, _STRICT, rng)
    _hide(state.parents[regime - keeper, node], work.bases[1], _STRICT, rng)
    kind, change[node], state.bounds[regime] = change[node], REWIRE, max(old, new)
    proposal = _propose_base(
        model, sums, state, work, node, ends[1 - keeper], ends[2 - keeper], kind != REWIRE, rng
    )
    change[node] = KEEP
    whole = _complete(model, sums, state, work, node, kept, ends[0], ends[2], _STRICT, work.odds[2 + KEEP])

    before, after, reweighted, rewired = whole, whole, -np.inf, -np.inf
    for position in (old, new):
        before, after, reweighted, rewired = after, whole, -np.inf, -np.inf
        if position != _ABSENT:
            change[node], state.bounds[regime] = REWEIGHT, position
            reweighted = log(rate[REWEIGHT]) + _complete(
                model, sums, state, work, node, kept, ends[0], ends[2], _STRICT, work.odds[2 + REWEIGHT]
            )
            if proposal > 0:
                rewired = log(rate[REWIRE] / proposal)
                for side in range(2):
                    base, odds = work.bases[side ^ keeper], work.odds[side]
                    rewired += _complete(
                        model, sums, state, work, node, base, ends[side], ends[side + 1], _STRICT, odds
                    )
            after = _log_add(log(rate[KEEP]) + whole, _log_add(reweighted, rewired))
        if old == new:
            break
    if after == -np.inf:
        change[node] = kind
        return after
    draw = log(rng.random()) + after
    change[node] = REWIRE if draw < rewired else REWEIGHT if draw < _log_add(reweighted, rewired) else KEEP
    if change[node] == REWIRE:
        for side in range(2):
            _draw_completion(
                state, node, work.bases[side ^ keeper], work.odds[side], ends[side], ends[side + 1], rng
            )
    else:
        _draw_completion(state, node, kept, work.odds[2 + change[node]], ends[0], ends[2], rng)
    return 0.0 if old == new else after - before


@_helper
def _carry(
    model: Model,
    sums: Sums,
    state: State,
    work: Work,
    regime: int,
    old: int,
    new: int,
    hurdle: float,
    rng: Generator,
) -> bool:
    """Carry all nodes, and say whether the log ratios add up to more than `hurdle`.

    The reverse move retraces the nodes backwards, so both directions are drawn. Both refuse a running
    sum that dips far below its two ends, which lets a hopeless move end early and keeps the balance.
    """
    n_nodes, backwards, total, lowest = len(state.own), rng.random() < 0.5, 0.0, 0.0
    for turn in range(n_nodes):
        node = n_nodes - 1 - turn if backwards else turn
        total += _carry_node(model, sums, state, work, node, regime, old, new, rng)
        lowest = min(lowest, total)
        if lowest < min(hurdle, 0) - _DEEPEST_DIP:
            return False
    return total > hurdle and lowest >= min(total, 0) - _DEEPEST_DIP


@_helper
def _copy_regime(source: State, k: int, target: State, to: int) -> None:
    target.bounds[to + 1] = source.bounds[k + 1]
    _copy(source.rate[k], target.rate[to])
    for node in range(len(source.own)):
        target.change[to, node] = source.change[k, node]
        _copy(source.parents[k, node], target.parents[to, node])


@_helper
def _copy_regimes(source: State, target: State) -> None:
    target.n_regimes[0] = source.n_regimes[0]
    for k in range(source.n_regimes[0]):
        _copy_regime(source, k, target, k)


@_helper
def _log_birth_ratio(model: Model, n_regimes: int, position: int) -> float:
    """The prior and proposal ratios of going from `n_regimes` to one more."""
    prior = model.log_partition[n_regimes + 1] - model.log_partition[n_regimes]
    return prior - log(n_regimes * model.births[position])


@_helper
def _move_change_point(
    model: Model, sums: Sums, state: State, spare: State, work: Work, rng: Generator
) -> None:
    """Propose a birth, a death or a shift, and accept it by Metropolis-Hastings."""
    n, bounds, kind = state.n_regimes[0], state.bounds, _below(_ONE + _TWO, rng)
    regime, old, new, log_ratio = 1 + _below(n - 1, rng), _ABSENT, _ABSENT, 0.0
    if kind == 0:
        regime, new = _ONE, _choose(model.births, rng)
        while bounds[regime] <= new:
            regime += 1
        if n == len(state.rate) or min(new - bounds[regime - 1], bounds[regime] - new) < model.min_length:
            return
        log_ratio = _log_birth_ratio(model, n, new)
    elif n == 1:
        return
    elif kind == 1:
        old, log_ratio = bounds[regime], -_log_birth_ratio(model, n - 1, bounds[regime])
    else:
        old, low, high = bounds[regime], bounds[regime - 1], bounds[regime + 1]
        step = 1 + int(rng.random() ** 4 * (high - low) / 2)
        new = old + step if rng.random() < 0.5 else old - step
        if min(new - low, high - new) < model.min_length:
            return
    _copy_regimes(state, spare)
    if old == _ABSENT:
        for k in range(n, regime - 1, -1):
            _copy_regime(state, k - 1, state, k)
        state.n_regimes[0] = n + 1
        for node in range(len(state.own)):
            state.change[regime, node] = KEEP
        _copy(RATE_COUNTS, state.rate[regime])
        _draw_dirichlet(state.rate[regime], rng)
    if not _carry(model, sums, state, work, regime, old, new, log(rng.random()) - log_ratio, rng):
        _copy_regimes(spare, state)
    elif new == _ABSENT:
        bounds[regime] = bounds[regime + 1]
        for k in range(regime + 1, n):
            _copy_regime(state, k, state, k - 1)
        state.n_regimes[0] = n - 1


@_helper
def _hand_over(state: State, node: int, regime: int) -> None:
    """Move a node's change from one end of a regime to the other."""
    early, late = state.change[regime, node], state.change[regime + 1, node]
    _copy(state.parents[regime + 1 if early == KEEP else regime - 1, node], state.parents[regime, node])
    state.change[regime, node], state.change[regime + 1, node] = late, early


@_helper
def _slide_change(model: Model, sums: Sums, state: State, work: Work, node: int, rng: Generator) -> None:
    """Let a node change one change point sooner or later, so that two near ones can fuse."""
    regime = 1 + _below(state.n_regimes[0] - 2, rng)
    if state.n_regimes[0] < 3:
        return
    early, late, rate = state.change[regime, node], state.change[regime + 1, node], state.rate
    if (early == KEEP) == (late == KEEP):
        return
    first, last = _first(state, node, regime - 1, REWEIGHT), _last(state, node, regime + 1, REWEIGHT)
    log_ratio = log(
        rate[regime, late] * rate[regime + 1, early] / (rate[regime, early] * rate[regime + 1, late])
    )
    log_ratio -= _log_score(model, sums, state, work, node, first, last)
    _hand_over(state, node, regime)
    log_ratio += _log_score(model, sums, state, work, node, first, last)
    _open_candidates(model, state, work, node, regime, regime + 1)
    if not (_all_open(work, state.parents[regime, node]) and _accept(log_ratio, rng)):
        _hand_over(state, node, regime)


# Moves of what the nodes share


@_helper
def _move_setting(
    model: Model,
    sums: Sums,
    state: State,
    work: Work,
    node: int,
    settings: np.ndarray,
    counts: np.ndarray,
    rng: Generator,
) -> None:
    """Step a node's scale or own past; the Dirichlet prior of its cluster is integrated out."""
    old, tally = settings[node], counts[model.cluster[node]]
    new = old + 2 * _below(_TWO, rng) - 1
    if not 0 <= new < len(tally):
        return
    log_ratio = log((tally[new] + CONCENTRATION) / (tally[old] - 1 + CONCENTRATION))
    log_ratio -= _log_score(model, sums, state, work, node, _ZERO, state.n_regimes[0])
    settings[node] = new
    if _accept(log_ratio + _log_score(model, sums, state, work, node, _ZERO, state.n_regimes[0]), rng):
        tally[old] -= 1
        tally[new] += 1
    else:
        settings[node] = old


@_helper
def _move_common_scale(model: Model, sums: Sums, state: State, work: Work, rng: Generator) -> None:
    old, log_ratio = state.scale[0], 0.0
    new = old + 2 * _below(_TWO, rng) - 1
    if not 0 <= new < len(model.scales):
        return
    for node in range(len(state.own)):
        log_ratio -= _log_score(model, sums, state, work, node, _ZERO, state.n_regimes[0])
        state.scale[node] = new
        log_ratio += _log_score(model, sums, state, work, node, _ZERO, state.n_regimes[0])
    if not _accept(log_ratio, rng):
        for node in range(len(state.own)):
            state.scale[node] = old


@_helper
def _move_hub(model: Model, state: State, rng: Generator) -> None:
    """Make one node a hub, or an ordinary node again."""
    n_nodes, source, others = len(state.hub), _below(len(state.hub), rng), 0
    step = 1 - 2 * state.hub[source]
    for node in range(n_nodes):
        others += state.hub[node] * (node != source)
    ratio = ((1 + others) / (HUB_RARITY + n_nodes - 1 - others)) ** step
    for node in range(n_nodes):
        for regime in range(state.n_regimes[0] if model.allowed[node, source] else 0):
            if state.change[regime, node] == REWIRE:
                parents, n_hubs = state.parents[regime, node], state.n_hubs[node]
                ratio *= model.set_total[node, n_hubs, _size(parents)]
                ratio /= model.set_total[node, n_hubs + step, _size(parents)]
                if _find(parents, source) >= 0:
                    ratio *= model.hub_pull**step
    if rng.random() < ratio:
        state.hub[source] += step
        for node in range(n_nodes):
            state.n_hubs[node] += step * model.allowed[node, source]


@_helper
def _draw_priors(model: Model, state: State, work: Work, rng: Generator) -> None:
    """Draw the rates of change and the priors on the number of parents, and count the settings."""
    for cluster in range(len(work.sizes)):
        _copy(model.size_counts, work.sizes[cluster])
        _clear(work.scales[cluster])
        _clear(work.owns[cluster])
    for node in range(len(state.own)):
        work.scales[model.cluster[node], state.scale[node]] += 1
        work.owns[model.cluster[node], state.own[node]] += 1
    for regime in range(state.n_regimes[0]):
        _copy(RATE_COUNTS, state.rate[regime])
        for node in range(len(state.own)):
            state.rate[regime, state.change[regime, node]] += 1
            if state.change[regime, node] == REWIRE:
                size = _size(state.parents[regime, node])
                if size == model.n_candidates[node]:
                    size = _draw_size(model, state, node, size, rng)
                work.sizes[model.cluster[node], size] += 1
        _draw_dirichlet(state.rate[regime], rng)
    for cluster in range(len(work.sizes)):
        _draw_dirichlet(work.sizes[cluster], rng)
        _copy(work.sizes[cluster], state.size_prior[cluster])


# Entry points


@_entry
def sweep(
    model: Model, sums: Sums, state: State, spare: State, work: Work, n_sweeps: int, rng: Generator
) -> None:
    """Advance `state` in place; `spare` is room to undo a move."""
    for _ in range(n_sweeps):
        _draw_priors(model, state, work, rng)
        for node in range(len(state.own)):
            _move_edges(model, sums, state, work, node, rng)
            _slide_change(model, sums, state, work, node, rng)
            if model.own_past:
                _move_setting(model, sums, state, work, node, state.own, work.owns, rng)
            if model.acyclic:
                _reverse_edge(model, sums, state, work, rng)
            else:
                _move_setting(model, sums, state, work, node, state.scale, work.scales, rng)
        if model.acyclic:
            _move_common_scale(model, sums, state, work, rng)
        else:
            for _ in range(1 + len(state.own) // 10):
                _move_hub(model, state, rng)
        if state.n_regimes[0] > 1 and (rng.random() < 0.5 or not model.free):
            regime = 1 + _below(state.n_regimes[0] - 1, rng)
            position = state.bounds[regime]
            _carry(model, sums, state, work, regime, position, position, 0.0, rng)
        if model.free:
            _move_change_point(model, sums, state, spare, work, rng)


@_entry
def add_edges(
    model: Model, sums: Sums, state: State, work: Work, bounds: np.ndarray, edges: np.ndarray
) -> None:
    """Add each edge's probability given the rest of `state`, averaged over each span of `bounds`."""
    base, odds = work.bases[0], work.odds[0]
    for node in range(len(state.own)):
        first = _ZERO
        while first < state.n_regimes[0]:
            last = _last(state, node, first, REWIRE)
            start, stop, parents = state.bounds[first], state.bounds[last], state.parents[first, node]
            n_bases = _n_bases(_size(parents), len(parents), _LOOSE)
            for hidden in range(n_bases):
                _copy(parents, base)
                _drop(base, hidden)
                _complete(model, sums, state, work, node, base, first, last, _LOOSE, odds)
                for slot in range(_size(base)):
                    odds[base[slot]] = 1.0
                for span in range(len(edges)):
                    overlap = min(stop, bounds[span + 1]) - max(start, bounds[span])
                    if overlap > 0:
                        share, row = overlap / (bounds[span + 1] - bounds[span]) / n_bases, edges[span, node]
                        for source in range(len(row)):
                            row[source] += share * odds[source]
            first = last


@_entry
def fill_weights(
    model: Model, sums: Sums, state: State, work: Work, jitter: float, weights: np.ndarray, rng: Generator
) -> None:
    """Draw each node's equation in each regime given `state`; `jitter` 0 gives the mean, 1 a draw.

    The last axis of `weights` holds the constant, the own past, the parents, and the noise's spread.
    """
    factor, solution = work.factor, work.factor[-1]
    for node in range(len(state.own)):
        for regime in range(state.n_regimes[0]):
            row = weights[regime, node]
            if state.change[regime, node] == KEEP:
                _copy(weights[regime - 1, node], row)
                continue
            start, stop = state.bounds[regime], state.bounds[_last(state, node, regime, REWEIGHT)]
            scale, skipped = model.scales[state.scale[node]], 1 - state.own[node]
            n = _factorise(sums, state, work, node, state.parents[regime, node], start, stop, scale)
            dof = _dof(model, n) + _n_rows(sums, start, stop)
            row[-1] = factor[n, n] / sqrt(2 * rng.standard_gamma(dof / 2))
            for r in range(n - 1, -1, -1):
                value = factor[n, r] + jitter * row[-1] * rng.standard_normal()
                for q in range(r + 1, n):
                    value -= factor[q, r] * solution[q]
                solution[r] = value / factor[r, r]
                row[r + skipped if r else 0] = solution[r]
