"""The posterior of docs/change_points.md by enumeration, for one cluster. It shares no code with skhocc."""

from collections import Counter
from functools import cache
from itertools import combinations, pairwise, product
from math import factorial, prod

import networkx as nx
import numpy as np
from scipy.special import gammaln

SCALES = 5 * 10 ** (-np.arange(13) / 3)


def polya(counts, prior):
    """The probability of one sequence with these counts, under a Dirichlet prior; counts come last."""
    counts, prior = np.asarray(counts), np.asarray(prior, float)
    each = (gammaln(prior + counts) - gammaln(prior)).sum(axis=-1)
    return np.exp(each + gammaln(prior.sum()) - gammaln(prior.sum() + counts.sum(axis=-1)))


def evidence(regressors, target, dof):
    """At each scale, the density of a target with its weights and noise integrated out: a multivariate t."""
    n, scale = len(target), SCALES[:, None, None]
    shape = scale * np.eye(n) + regressors @ regressors.T + 1 / 5
    distance = np.linalg.solve(shape, target) @ target
    constant = gammaln((dof + n) / 2) - gammaln(dof / 2) - n / 2 * np.log(np.pi)
    return np.exp(constant - np.linalg.slogdet(shape)[1] / 2 - (dof + n) / 2 * np.log1p(distance))


def partitions(n_steps, max_regimes, min_length):
    """Each way to cut the steps into regimes, with its prior up to a constant."""
    for n_regimes in range(1, max_regimes + 1):
        cuts = [(0, *inner, n_steps) for inner in combinations(range(1, n_steps), n_regimes - 1)]
        cuts = [bounds for bounds in cuts if min(np.diff(bounds)) >= min_length]
        yield from ((bounds, 1 / factorial(n_regimes) / len(cuts)) for bounds in cuts)


def histories(sets, n_regimes):
    """Each way for a node to pass through the regimes: its kinds of change, and its parents."""
    for later in product(range(3), repeat=n_regimes - 1):
        kinds = (2, *later)
        for chosen in product(sets, repeat=kinds.count(2)):
            yield kinds, [chosen[kinds[: k + 1].count(2) - 1] for k in range(n_regimes)]


def settings_prior(n_nodes, lag, own_past):
    """The joint prior of the nodes' (scale, own past), with one axis for each node."""
    settings = list(product(range(len(SCALES)), range(1 + own_past)))
    scales, owns = np.array(settings).T[:, np.moveaxis(np.indices([len(settings)] * n_nodes), 0, -1)]
    on_scales = polya(np.eye(len(SCALES))[scales].sum(axis=-2), [0.5] * len(SCALES))
    on_owns = polya(np.eye(2)[owns].sum(axis=-2), [0.5, 0.5]) if own_past else 1
    return on_owns * (on_scales if lag else np.ptp(scales, axis=-1) == 0)


def spread(per_node):
    """Each node's array over its histories, on an axis of its own."""
    n = len(per_node)
    return [np.expand_dims(each, [k for k in range(n) if k != i]) for i, each in enumerate(per_node)]


def structure_prior(paths, candidates, max_parents, lag):
    """The prior of each combination of the nodes' histories, given the number of regimes."""
    n_nodes, n_regimes = len(paths), len(paths[0][0][0])
    drawn = [[[s for kind, s in zip(*path, strict=True) if kind == 2] for path in each] for each in paths]
    sizes = [
        [np.bincount([len(s) for s in sets], minlength=max_parents + 1) for sets in each] for each in drawn
    ]
    prior = polya(sum(spread(sizes)), [4 / factorial(d) for d in range(max_parents + 1)])
    kinds = [[np.eye(3)[list(path[0][1:])] for path in each] for each in paths]
    prior = prior * polya(sum(spread(kinds)), [3, 1, 1]).prod(axis=-1)
    choice = 0
    for hubs in product(range(1 + lag), repeat=n_nodes):
        pull, chances = 10.0 ** np.array(hubs), []
        for node, each in enumerate(drawn):
            totals = Counter()
            for s in candidates[node]:
                totals[len(s)] += pull[list(s)].prod()
            chances.append([prod(pull[list(s)].prod() / totals[len(s)] for s in sets) for sets in each])
        choice = choice + polya([sum(hubs), n_nodes - sum(hubs)], [1, 9]) * prod(spread(chances))
    if lag:
        return prior * choice

    @cache
    def acyclic(parents):
        return nx.is_directed_acyclic_graph(nx.DiGraph((j, i) for i, s in enumerate(parents) for j in s))

    valid = [
        all(acyclic(tuple(p[1][k] for p in joint)) for k in range(n_regimes)) for joint in product(*paths)
    ]
    return prior * choice * np.reshape(valid, prior.shape)


def exact_posterior(
    X, *, lag=1, own_past=True, max_parents=2, max_regimes=2, min_regime_length=3, scaled=False
):
    """Per row, the probability of each edge and of a change point; and the evidence, up to a constant."""
    values = X if scaled else (X - X.mean(axis=0)) / X.std(axis=0)
    skipped, n_nodes = int(lag or own_past), X.shape[1]
    present, past = values[skipped:], values[: len(values) - skipped]
    candidates = [
        [s for d in range(max_parents + 1) for s in combinations(np.delete(range(n_nodes), node), d)]
        for node in range(n_nodes)
    ]
    on_settings = settings_prior(n_nodes, lag, own_past)

    @cache
    def segment(node, parents, start, stop):
        rows, scores = slice(start, stop), []
        for own in range(1 + own_past):
            regressors = np.hstack(
                [(past if lag else present)[rows, list(parents)], past[rows, [node] * own]]
            )
            dof = 5 + (0 if lag else regressors.shape[1])
            scores.append((1 - 0.06 * SCALES) * evidence(regressors, present[rows, node], dof))
        return np.transpose(scores).ravel()

    def likelihood(node, kinds, parents, bounds):
        starts = [*np.flatnonzero(kinds), len(kinds)]
        return prod(segment(node, parents[a], bounds[a], bounds[b]) for a, b in pairwise(starts))

    @cache
    def structures(n_regimes):
        paths = [list(histories(sets, n_regimes)) for sets in candidates]
        return paths, structure_prior(paths, candidates, max_parents, lag)

    edges, changes, total = np.zeros((len(X), n_nodes, n_nodes)), np.zeros(len(X)), 0.0
    for bounds, on_bounds in partitions(len(present), max_regimes, min_regime_length):
        (paths, prior), weight = structures(len(bounds) - 1), on_settings
        for node in range(n_nodes):
            weight = np.tensordot(weight, [likelihood(node, *path, bounds) for path in paths[node]], (0, 1))
        weight = weight * prior * on_bounds
        total += weight.sum()
        for k, (start, stop) in enumerate(pairwise(np.add(bounds, skipped))):
            if k:
                changes[start] += weight[sum(spread([[p[0][k] for p in each] for each in paths])) > 0].sum()
            for node in range(n_nodes):
                margin = np.moveaxis(weight, node, 0).reshape(len(paths[node]), -1).sum(axis=1)
                edges[start:stop, node] += margin @ [np.isin(range(n_nodes), p[1][k]) for p in paths[node]]
    edges[:skipped] = np.nan
    return edges / total, changes / total, total


def largest_error(model, edges, changes):
    """The largest difference between a fitted model's probabilities and the exact ones."""
    by_regime = [np.nanmean(rows, axis=0) for rows in np.split(edges, model.change_points_)]
    return max(
        np.abs(model.edge_probability_ - by_regime).max(),
        np.abs(model.change_point_probability_ - changes).max(),
    )
