"""The error of Q on the Lorenz system in six regimes, and the time of the Eq. 17 fit beside SFI's.

Run it as `python -m tests.benchmarks.noise`. SFI (`stochasticforceinference`) is skipped if not installed.
"""

from importlib.util import find_spec
from time import process_time
from timeit import repeat

import numpy as np
from sklearn.frozen import FrozenEstimator

from skhocc import HOCCRegressor, NoiseStructureEstimator
from skhocc.basis import AbsoluteBasis, PolynomialBasis
from skhocc.datasets import make_lorenz

REGIMES = {
    "clean": {},
    "multiplicative": {"noise": "multiplicative"},
    "measured": {"measurement_noise": 0.5},
    "coloured": {"noise_memory": 0.005},
    "coarse": {"dt": 0.02},
    "very coarse": {"dt": 0.05},
}


def error(diagonal, system):
    probe = system.states.iloc[::60]
    truth = system.noise(probe)
    return np.linalg.norm(diagonal(probe) - truth) / np.linalg.norm(truth)


def diagonal_of(model):
    return lambda probe: np.einsum("kii->ki", model.predict(probe))


def accuracy(seeds=range(6)):
    print(f"{'mean error of Q':<16}{'order-2 drift':>15}{'drift=None':>12}")
    for regime, options in REGIMES.items():
        basis = AbsoluteBasis(order=1) if regime == "multiplicative" else None
        errors = [
            [
                error(diagonal_of(NoiseStructureEstimator(basis, drift=drift).fit(system.X)), system)
                for drift in (HOCCRegressor(PolynomialBasis(order=2)), None)
            ]
            for system in (make_lorenz(random_state=seed, **options) for seed in seeds)
        ]
        given, default = np.mean(errors, axis=0)
        print(f"{regime:<16}{given:>15.2%}{default:>12.2%}", flush=True)


def sfi_fit(X):
    """A function that runs SFI's linear fits of the drift and of Eq. 17, as its quick start has them."""
    import jax.numpy as jnp
    from SFI import OverdampedLangevinInference, TrajectoryCollection
    from SFI.bases import monomials_up_to
    from SFI.statefunc import make_basis

    def diagonal_terms(x):
        values = jnp.concatenate([jnp.ones(1), jnp.abs(x)])
        return jnp.einsum("ai,aj,k->ijak", jnp.eye(3), jnp.eye(3), values).reshape(3, 3, 12)

    force = monomials_up_to(order=2, dim=3, rank="vector")
    diffusion = make_basis(diagonal_terms, dim=3, rank=2, n_features=12)

    def fit():
        inference = OverdampedLangevinInference(TrajectoryCollection.from_arrays(X=X.to_numpy(), dt=0.001))
        inference.compute_diffusion_constant()
        inference.infer_force_linear(force)
        inference.infer_diffusion_linear(diffusion)
        return lambda probe: 2 * np.einsum("kii->ki", inference.diffusion_inferred(jnp.asarray(probe.values)))

    return fit


def speed():
    system, drift = make_lorenz(noise="multiplicative", random_state=0), HOCCRegressor(PolynomialBasis(2))

    def own_fit(drift):
        return lambda: diagonal_of(NoiseStructureEstimator(AbsoluteBasis(order=1), drift=drift).fit(system.X))

    fits = {
        "drift and noise": own_fit(drift),
        "drift=None": own_fit(None),
        "noise alone": own_fit(FrozenEstimator(drift.fit(system.X))),
    }
    if find_spec("SFI"):
        fits["SFI"] = sfi_fit(system.X)
    # The first call, which compiles, gives the error and is not timed.
    errors = {name: error(fit(), system) for name, fit in fits.items()}
    times = {name: min(repeat(fit, timer=process_time, number=1, repeat=3)) for name, fit in fits.items()}
    print(f"\nEq. 17 on {len(system.X):,} rows")
    for name, seconds in times.items():
        against = f"{times['SFI'] / seconds:6.0f} times SFI's speed" if "SFI" in times else ""
        print(f"{name:<16}{seconds:8.3f} s of CPU{errors[name]:8.2%} error{against}")


def main():
    accuracy()
    speed()


if __name__ == "__main__":
    main()
