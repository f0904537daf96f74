import numpy as np
import pytest

from tests import emulator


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
