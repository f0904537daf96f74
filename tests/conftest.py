"""Fixtures that run one test on every backend: NumPy, Numba, the emulator and a real GPU."""

import contextlib
import functools
import importlib.util
import os

# Test models are tiny and pytest-xdist already fills the cores, so library threads would only
# spin. Numba keeps enough threads to show that their number does not change a result.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("NUMBA_NUM_THREADS", "4")

import pytest

from tests import emulator, optional
from transferboost_gpu.backends import choose_backend

CUDA_TARGETS = ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)]


def pytest_configure(config):
    # This file's own hooks would not be asked about a folder whose conftest fails to load.
    config.pluginmanager.register(optional)
    config.addinivalue_line("markers", "gpu: runs on a real CUDA GPU")
    config.addinivalue_line("markers", "small: has inputs that a race checker can afford")


@functools.cache
def _why_no_gpu():
    try:
        import cupy

        return None if cupy.cuda.runtime.getDeviceCount() else "no CUDA GPU is visible"
    except (ImportError, RuntimeError) as error:
        return f"no CUDA GPU can be used: {error}"


def _need(missing, required):
    if missing and required:
        pytest.fail(missing, pytrace=False)
    if missing:
        pytest.skip(missing)


@contextlib.contextmanager
def _device_for(target):
    if target == "emulator":
        _need(emulator.why_unavailable(), required=os.environ.get("CI"))
        with emulator.installed():
            yield "cuda"
    elif target == "gpu":
        _need(_why_no_gpu(), required=os.environ.get("TRANSFERBOOST_REQUIRE_GPU") == "1")
        yield "cuda"
    else:
        if not importlib.util.find_spec(target):
            _need(f"{target} is not installed", required=os.environ.get("CI"))
        yield target


@pytest.fixture(params=["numpy", "numba", *CUDA_TARGETS])
def device(request):
    """The ``device=`` argument for each backend in turn."""
    with _device_for(request.param) as name:
        yield name


@pytest.fixture
def backend(device):
    """The backend that ``device`` names."""
    return choose_backend(device, None)


@pytest.fixture(params=CUDA_TARGETS)
def cuda_device(request):
    """``"cuda"``, with ``import cupy`` giving first the stand-in and then real CuPy."""
    with _device_for(request.param) as name:
        yield name


@pytest.fixture
def emulated():
    """The emulated machine, for tests that read its counters or change its settings."""
    with _device_for("emulator"):
        yield emulator.machine
