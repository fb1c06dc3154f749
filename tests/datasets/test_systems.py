import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

from skhocc.datasets import make_lorenz, make_rewired_network
from tests.systems import double_well, lorenz, network


def test_lorenz_answers_are_equations_16_and_17():
    system = lorenz(50, noise="multiplicative", random_state=0)
    x, y, z = system.states.to_numpy().T
    assert_allclose(system.drift(system.states).T, [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])
    assert_allclose(system.noise(system.states).T, [20 + 50 * abs(z), 25 + 60 * abs(x), 15 + 30 * abs(y)])
    assert_array_equal(system.links, [[0, 1, 0], [1, 0, 1], [1, 1, 0]])


def test_network_answers_are_equations_19_and_24():
    system = network(8, 50, random_state=0)
    x = system.states.to_numpy()
    a, b, c = (
        np.array([system.coef.loc[node, term.format(node)] for node in system.X])
        for term in ("{}", "{}^3", "exp(-{})")
    )
    assert_allclose(system.drift(x), x @ system.weights.T + a * x + b * x**3 + c * np.exp(-x))
    assert_array_equal(system.links, system.weights != 0)


def test_increments_have_variance_q_dt():
    system = lorenz(noise="multiplicative", random_state=0)
    drift = system.drift(system.X)
    rest = np.diff(system.X, axis=0) - 0.001 * (drift[:-1] + drift[1:]) / 2
    assert_allclose(np.mean(rest**2 / system.noise(system.X)[:-1], axis=0), 0.001, rtol=0.03)


def test_the_double_well_has_boltzmanns_distribution():
    moments = [quad(lambda x, k=k: x**k * np.exp(2 * x**2 - x**4), -4, 4)[0] for k in (0, 2)]
    assert np.mean(double_well(random_state=0).X ** 2) == pytest.approx(moments[1] / moments[0], abs=0.035)


def test_measurement_noise_and_noise_memory_are_as_asked():
    blurred, coloured = (
        lorenz(measurement_noise=0.5, random_state=0),
        lorenz(noise_memory=0.005, random_state=0),
    )
    assert_allclose((blurred.X - blurred.states).std(), 0.5, rtol=0.01)
    drift = coloured.drift(coloured.X)[:, 0]
    rest = np.diff(coloured.X.x) / 0.001 - (drift[1:] + drift[:-1]) / 2
    assert np.mean(rest[6:] * rest[:-6]) / np.mean(rest[1:] * rest[:-1]) == pytest.approx(
        np.exp(-1), abs=0.02
    )


def test_a_seed_gives_the_same_recording():
    assert make_lorenz(100, random_state=3).X.equals(make_lorenz(100, random_state=3).X)
    assert not make_lorenz(100, random_state=3).X.equals(make_lorenz(100, random_state=4).X)


def test_a_rewired_network_follows_each_wiring_in_turn():
    system = make_rewired_network(6, lengths=(60_000, 60_000), density=0.4, random_state=0)
    for regime, rows in enumerate(np.split(system.X.to_numpy(), system.change_points)):
        terms = np.column_stack([rows, np.ones(len(rows)), rows[:, 0] ** 2, rows[:, 0] ** 3])[:-1]
        assert_allclose(
            np.linalg.lstsq(terms, np.diff(rows[:, 0]) / 0.01)[0][1:6],
            system.weights[regime, 0, 1:],
            atol=0.3,
        )
