"""The same fits with other tools. Each returns a function from states to the drift."""

from importlib.util import find_spec

import numpy as np

from tests.systems import relative


def error_on(system):
    probe = system.states.iloc[:: max(1, len(system.states) // 2000)]
    truth = system.drift(probe)
    return lambda predict: relative(predict(probe), truth)


def installed(jobs):
    """Drop the jobs of peers that are missing."""
    modules = {"PySINDy": "pysindy", "SFI": "SFI", "ruptures": "ruptures", "Dask": "dask"}
    return {name: job for name, job in jobs.items() if find_spec(modules.get(name.split()[0], "numpy"))}


def pysindy_default(states, dt):
    import pysindy

    model = pysindy.SINDy().fit(states, t=dt)
    return lambda probe: model.predict(probe.to_numpy())


def pysindy_powers(states, dt):
    """Each variable's own powers up to the third, which is the nearest library to `NetworkBasis`."""
    import pysindy

    model = pysindy.SINDy(feature_library=pysindy.PolynomialLibrary(3, include_interaction=False)).fit(
        states, t=dt
    )
    return lambda probe: model.predict(probe.to_numpy())


def sfi_linear(states, dt, order):
    """A job that runs the linear fit of SFI's quick start. One basis serves all runs, to compile once."""
    if not find_spec("SFI"):
        return None
    from SFI import OverdampedLangevinInference, TrajectoryCollection
    from SFI.bases import monomials_up_to

    basis = monomials_up_to(order=order, dim=states.shape[1], rank="vector")

    def job():
        inference = OverdampedLangevinInference(TrajectoryCollection.from_arrays(X=states, dt=dt))
        inference.compute_diffusion_constant()
        inference.infer_force_linear(basis)
        return lambda probe: np.asarray(inference.force_inferred(probe.to_numpy()))

    return job


def numpy_per_node(states, dt):
    """Normal equations for each node's own terms, with no error bars."""

    def terms(rows, node):
        own = rows[:, node]
        return np.column_stack([np.ones(len(rows)), rows, own * own, own * own * own])

    velocities, coef = np.diff(states, axis=0) / dt, []
    for node in range(states.shape[1]):
        matrix = terms(states[:-1], node)
        coef.append(np.linalg.solve(matrix.T @ matrix, matrix.T @ velocities[:, node]))
    return lambda probe: np.transpose(
        [terms(probe.to_numpy(), node) @ each for node, each in enumerate(coef)]
    )
