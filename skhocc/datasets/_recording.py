"""Simulate a known system, and return it with its true answers."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_random_state, check_scalar

from skhocc._simulation.field import Field
from skhocc._terms import Term, Terms


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**32, size=4, dtype=np.uint32))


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
    from skhocc._simulation.kernel import advance

    check_scalar(n_samples, "n_samples", Integral, min_val=1, max_val=int(2e9) // len(names))
    check_scalar(dt, "dt", Real, min_val=0, max_val=1e6 * finest_step, include_boundaries="right")
    check_scalar(measurement_noise, "measurement_noise", Real, min_val=0)
    check_scalar(noise_memory, "noise_memory", Real, min_val=0)
    state, states = np.array(start, dtype=float), np.empty((n_samples, len(names)))
    for out, step in (np.empty((1, len(names))), warm_up), (states, dt):
        substeps = max(4, round(step / finest_step))
        if (
            advance(
                drift.arrays(), noise.arrays(), state, out, float(step), substeps, float(noise_memory), rng
            )
            >= 0
        ):
            raise ValueError("The system diverged with these parameters.")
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
