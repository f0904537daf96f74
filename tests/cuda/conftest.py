import numpy as np
import pytest

from tests import emulator
from transferboost_gpu import backends
from transferboost_gpu.backends.cuda import opening


def pytest_itemcollected(item):
    if "cuda" in item.fixturenames:
        item.add_marker(pytest.mark.small)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cuda(cuda_device):
    """The emulator, with its race checker on, and then a real GPU."""
    import cupy

    if cupy is emulator.cupy:
        emulator.machine.check_races = True
    return cuda_device


@pytest.fixture
def machine(emulated):
    """The emulated machine, of which nothing is remembered before or after."""
    opening._examine.cache_clear()
    backends._warn_once.cache_clear()
    yield emulated
    opening._examine.cache_clear()
