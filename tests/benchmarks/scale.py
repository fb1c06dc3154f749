"""Long recordings on disk, whole and in chunks, and the cost of the import."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from skhocc import HOCCRegressor
from skhocc.basis import PolynomialBasis
from skhocc.datasets import make_lorenz
from tests.benchmarks import peers
from tests.benchmarks.measure import compare

PIECE = 10_000_000


def model():
    return HOCCRegressor(PolynomialBasis(2), dt=0.001)


def in_chunks(states):
    fitted = model()
    for start in range(0, len(states), 1_000_000):
        fitted.partial_fit(states[start : start + 1_000_000])
    return fitted


def with_dask(states):
    import dask.array

    return model().fit(dask.array.from_array(states, (1_000_000, 3), name=False))


def import_seconds():
    script = (
        "import pandas, sklearn.base; from time import time; t = time(); import skhocc; print(time() - t)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))


def main():
    print(f"import skhocc, after scikit-learn and pandas: {import_seconds():.3f} s")
    with TemporaryDirectory() as folder:
        written = np.lib.format.open_memmap(Path(folder) / "lorenz.npy", "w+", np.float32, (10 * PIECE, 3))
        for piece in range(10):
            written[piece * PIECE : (piece + 1) * PIECE] = make_lorenz(PIECE, random_state=piece).X
        written[PIECE::PIECE] = np.nan  # the pieces are separate trajectories
        states = np.load(written.filename, mmap_mode="r")
        jobs = {
            "1e7 rows": lambda: model().fit(states[:PIECE]),
            "1e8 rows": lambda: model().fit(states),
            "partial_fit on 1e8 rows": lambda: in_chunks(states),
            "Dask on 1e8 rows": lambda: with_dask(states),
        }
        error = peers.error_on(make_lorenz(random_state=0))
        compare(
            "Lorenz, memory-mapped float32",
            peers.installed(jobs),
            lambda fitted: error(lambda probe: fitted.predict(probe.to_numpy())),
        )
