"""Simulate a known system, and return it with its true answers."""

from numbers import Integral, Real

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_scalar

from skhocc._simulation.field import Field
from skhocc._simulation.integrator import Divergence, Dynamics
from skhocc._terms import Term, Terms


def record(
    drift: Field,
    noise: Field,
    names: list[str],
    start: np.ndarray,
    *,
    n_samples: int,
    dt: float,
    finest_step: float,
    warm_up: float,
    measurement_noise: float,
    noise_memory: float,
    rng: np.random.Generator,
) -> Bunch:
    """`finest_step` is the longest integration step that is accurate, and `warm_up` the time discarded."""
    check_scalar(n_samples, "n_samples", Integral, min_val=1, max_val=int(2e9) // len(names))
    check_scalar(dt, "dt", Real, min_val=0, max_val=1e6 * finest_step, include_boundaries="right")
    check_scalar(measurement_noise, "measurement_noise", Real, min_val=0)
    check_scalar(noise_memory, "noise_memory", Real, min_val=0)
    dynamics = Dynamics(drift, noise, range(len(names)), np.full(len(names), np.inf))

    def path(first: np.ndarray, n_steps: int, step: float) -> np.ndarray:
        substeps = max(4, round(step / finest_step))
        return dynamics.run(np.atleast_2d(first), n_steps, step, substeps, rng, memory=noise_memory)[0]

    try:
        states = path(path(start, 1, warm_up)[-1], n_samples, dt)[:-1]
    except Divergence as error:
        raise ValueError(f"Node {names[error.node]!r} diverged with these parameters.") from None
    seen = (
        states + measurement_noise * rng.standard_normal(states.shape) if measurement_noise else states.copy()
    )
    index = pd.Index(np.arange(n_samples) * dt, name="time")
    links = np.zeros((len(names), len(names)), bool)
    for target, term in zip(*drift.coef.nonzero(), strict=True):
        links[target, [column for factor in drift.products[term] for column in factor.reads or ()]] = True
    return Bunch(
        X=pd.DataFrame(seen, index, names, copy=False),
        states=pd.DataFrame(states, index, names, copy=False),
        drift=drift,
        noise=noise,
        coef=_coefficients(drift, names),
        noise_coef=_coefficients(noise, names),
        links=links & ~np.eye(len(names), dtype=bool),
    )


def _coefficients(field: Field, names: list[str]) -> pd.DataFrame:
    terms = Terms(tuple(names), tuple(map(Term, field.products))).names
    return pd.DataFrame(field.coef.toarray(), names, [term or "1" for term in terms])
