"""A linear Kalman filter, its derivatives and its smoother. They know nothing of the terms.

Importing this imports numba, so it is imported on first use. Cells are observed one at a time, so a missing
one is simply skipped. Derivatives have the parameters on their last axis: first the coefficients, then the
`noise`, which is each node's Q, each node's mean measurement variance, and the share of those that is
constant. The rest is in proportion to the expected square of the value, which has not seen the value itself.
"""

import numpy as np

from skhocc._compiled import compiled

_compiled = compiled(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_compiled
def run_filter(
    observed: np.ndarray,
    noise: np.ndarray,
    mean_squares: np.ndarray,
    steps: np.ndarray,
    path: np.ndarray,
    ahead: np.ndarray,
    halves: np.ndarray,
    terms: np.ndarray,
    gradients: np.ndarray,
    equations: np.ndarray,
    centre: np.ndarray,
    precision: np.ndarray,
    unknown: np.ndarray,
    is_map: bool,
    rows: np.ndarray,
    updates: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
) -> None:
    """Filter `x[k + 1] = ahead[k] + A (x[k] - path[k]) + noise`; a step of 0 ends a run.

    `A` is the square of `halves[k]`, or for a map that matrix itself. A run starts from its first row, drawn
    towards the `centre` of all first rows by their `precision`; a missing cell has the `unknown` variance.
    With inertia there are twice as many states as nodes: the first are observed, and noise drives the last,
    which start from the `centre`.
    Each later cell fills two `rows` of a least-squares problem for the change of the parameters, one for its
    innovation's mean and one for its variance. `updates` gets its gain, innovation and variance.
    """
    (n, d), n_coef, size = path.shape, len(equations), rows.shape[1] - 1
    n_nodes = observed.shape[1]
    x, deviation, gain = np.zeros(d), np.zeros(d), np.zeros(d)
    cov, whole, middle = np.zeros((d, d)), np.zeros((d, d)), np.zeros((d, d))
    carried, work = np.zeros((d, d)), np.zeros((d, d))
    dx, d_work = np.zeros((d, size)), np.zeros((d, size))
    d_column, entering = np.zeros((d, size)), np.zeros((d, size))
    d_cov, d_square = np.zeros((d, d, size)), np.zeros((d, d, size))
    d_variance, d_mean, force = np.zeros(size), np.zeros(size), np.zeros(size)
    count, identity = 0, np.zeros((d, d))
    for a in range(d):
        identity[a, a] = 1
    for k in range(n):
        if k == 0 or steps[k - 1] == 0:
            d_work[:] = 0.0
            for i in range(d):
                x[i], gain[i], deviation[i] = path[k, i] if i < n_nodes else centre[i], 0.0, 0.0
                if i < n_nodes and not np.isnan(observed[k, i]):
                    x[i], deviation[i] = observed[k, i], observed[k, i] - centre[i]
                    gain[i] = _measurement(noise, i, x[i] ** 2 / mean_squares[i], d_work[i])
            for a in range(d):
                pull = 0.0
                for b in range(d):
                    pull += precision[a, b] * deviation[b]
                    cov[a, b] = gain[a] * (identity[a, b] - precision[a, b] * gain[b])
                    for c in range(size):
                        both = d_work[a, c] * gain[b] + gain[a] * d_work[b, c]
                        d_cov[a, b, c] = identity[a, b] * d_work[a, c] - precision[a, b] * both
                x[a] -= gain[a] * pull
                for c in range(size):
                    dx[a, c] = -d_work[a, c] * pull
                if a >= n_nodes or np.isnan(observed[k, a]):
                    cov[a, a] = unknown[a]
        else:
            for i in range(n_nodes):
                if np.isnan(observed[k, i]):
                    continue
                for c in range(size):
                    d_variance[c], d_mean[c] = d_cov[i, i, c], dx[i, c]
                variance, innovation = max(cov[i, i], 0.0), observed[k, i] - x[i]
                variance += _measurement(noise, i, (x[i] ** 2 + variance) / mean_squares[i], d_variance)
                root, half_root = 1 / np.sqrt(variance), np.sqrt(0.5)
                for c in range(size):
                    rows[count, c] = d_mean[c] * root
                    rows[count + 1, c] = d_variance[c] * (half_root / variance)
                rows[count, size] = innovation * root
                rows[count + 1, size] = (innovation**2 / variance - 1) * half_root
                count += 2
                for a in range(d):
                    gain[a] = updates[k, i, a] = cov[a, i] / variance
                    g, scaled = gain[a], innovation / variance
                    x[a] += g * innovation
                    for c in range(size):
                        dx[a, c] += (d_cov[a, i, c] - g * d_variance[c]) * scaled - g * d_mean[c]
                        d_column[a, c] = d_cov[a, i, c] - 0.5 * g * d_variance[c]
                updates[k, i, d], updates[k, i, d + 1] = innovation, variance
                for a in range(d):
                    for b in range(d):
                        g, other = gain[a], gain[b]
                        cov[a, b] -= g * other * variance
                        for c in range(size):
                            d_cov[a, b, c] -= d_column[a, c] * other + g * d_column[b, c]
        for a in range(d):
            means[k, a] = x[a]
            for b in range(d):
                covariances[k, a, b] = cov[a, b]
        h = steps[k]
        if h == 0:
            continue

        # The coefficients act in the middle of a flow's step, and at the start of a map's.
        half = halves[k]
        within = identity if is_map else half
        _whole_step(half, is_map, whole)
        _sandwich(half, cov, work, middle)
        for a in range(d):
            deviation[a], gain[a] = 0.0, ahead[k, a]
            for b in range(d):
                gain[a] += whole[a, b] * (x[b] - path[k, b])
                deviation[a] += within[a, b] * (x[b] - path[k, b])
        for a in range(d - n_nodes, d):
            middle[a, a] += 0.5 * h * noise[a - d + n_nodes]
        _product(half, cov if is_map else middle, carried)
        for c in range(n_coef):
            force[c] = terms[k, c]
        for b in range(d):
            x[b], g = gain[b], deviation[b]
            for c in range(n_coef):
                force[c] += gradients[k, b, c] * g
                entering[b, c] = h * within[b, equations[c]]
        d_work[:], d_column[:], d_square[:] = 0.0, 0.0, 0.0
        for a in range(d):
            for b in range(d):
                g, other = whole[a, b], carried[a, b]
                for c in range(size):
                    d_work[a, c] += g * dx[b, c]
                for c in range(n_coef):
                    d_column[a, c] += other * gradients[k, b, c]
                for e in range(d):
                    for c in range(size):
                        d_square[a, e, c] += g * d_cov[b, e, c]
        _sandwich(whole, cov, work, cov)
        for a in range(d):
            for c in range(size):
                dx[a, c] = d_work[a, c] + entering[a, c] * force[c]
            for b in range(a + 1):
                for c in range(size):
                    d_mean[c] = entering[a, c] * d_column[b, c] + d_column[a, c] * entering[b, c]
                for e in range(d):
                    g = whole[b, e]
                    for c in range(size):
                        d_mean[c] += g * d_square[a, e, c]
                    node = e - d + n_nodes
                    if node < 0:
                        continue
                    spread = identity[a, e] * identity[b, e]
                    if not is_map:  # Simpson's rule
                        spread = (spread + 4 * half[a, e] * half[b, e] + whole[a, e] * g) / 6
                    cov[a, b] += h * noise[node] * spread
                    if size:
                        d_mean[n_coef + node] += h * spread
                cov[b, a] = cov[a, b]
                for c in range(size):
                    d_cov[a, b, c] = d_cov[b, a, c] = d_mean[c]


@_compiled
def run_smoother(
    steps: np.ndarray,
    halves: np.ndarray,
    is_map: bool,
    updates: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    variances: np.ndarray,
) -> None:
    """Turn the filter's `means` into those given all rows, with their `variances` (Bryson and Frazier)."""
    n, d = means.shape
    pull, column = np.zeros(d), np.zeros(d)
    precision, whole, work, result = np.zeros((d, d)), np.zeros((d, d)), np.zeros((d, d)), np.zeros((d, d))
    for k in range(n - 1, -1, -1):
        if steps[k] == 0:
            pull[:], precision[:] = 0.0, 0.0
        else:
            _whole_step(halves[k], is_map, work)
            for a in range(d):
                column[a] = 0.0
                for b in range(d):
                    whole[a, b] = work[b, a]
                    column[a] += work[b, a] * pull[b]
            for a in range(d):
                pull[a] = column[a]
            _sandwich(whole, precision, work, precision)
        _sandwich(covariances[k], precision, work, result)
        for a in range(d):
            variances[k, a] = max(covariances[k, a, a] - result[a, a], 0.0)
            for b in range(d):
                means[k, a] += covariances[k, a, b] * pull[b]
        for i in range(updates.shape[1] - 1, -1, -1):
            variance = updates[k, i, d + 1]
            if variance == 0:
                continue
            change, corner = updates[k, i, d] / variance, 1 / variance
            for a in range(d):
                change -= updates[k, i, a] * pull[a]
                column[a] = 0.0
                for b in range(d):
                    column[a] += precision[a, b] * updates[k, i, b]
                corner += updates[k, i, a] * column[a]
            for a in range(d):
                precision[a, i] -= column[a]
                precision[i, a] -= column[a]
            pull[i] += change
            precision[i, i] += corner


@_compiled
def _measurement(noise: np.ndarray, node: int, square: float, slopes: np.ndarray) -> float:
    """Its variance at this relative `square` of the value. Its derivatives are added to any `slopes`."""
    at, shape = len(noise) // 2 + node, noise[-1] + (1 - noise[-1]) * square
    if len(slopes):
        slopes[len(slopes) - len(noise) + at] += shape
        slopes[-1] += noise[at] * (1 - square)
    return noise[at] * shape


@_compiled
def _product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for a in range(len(out)):
        for b in range(len(out)):
            total = 0.0
            for e in range(len(out)):
                total += left[a, e] * right[e, b]
            out[a, b] = total


@_compiled
def _sandwich(outer: np.ndarray, inner: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """`outer @ inner @ outer.T`, for a symmetric `inner`, which `out` may be."""
    _product(outer, inner, work)
    for a in range(len(out)):
        for b in range(a + 1):
            total = 0.0
            for e in range(len(out)):
                total += work[a, e] * outer[b, e]
            out[a, b] = out[b, a] = total


@_compiled
def _whole_step(half: np.ndarray, is_map: bool, out: np.ndarray) -> None:
    _product(half, half, out)
    for a in range(len(out) if is_map else 0):
        for b in range(len(out)):
            out[a, b] = half[a, b]
