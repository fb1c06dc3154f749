import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of measured recordings."""
    if not os.environ.get("SKHOCC_DATA"):
        pytest.skip("SKHOCC_DATA is not set")
    return Path(os.environ["SKHOCC_DATA"])


@pytest.fixture
def one_thread():
    """Each thread holds a chunk of its own, so peak memory depends on the machine unless they are fixed."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def _share_the_cores():
    """Among several workers, threads would only get in each other's way."""
    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield
