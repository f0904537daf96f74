"""Chooses the backend for a ``device`` argument."""

import functools
import importlib.util
import os
import re

from ..errors import DeviceError, require
from ..warning import warn
from .base import Backend
from .numpy import NumpyBackend

_DRIVER_FILES = ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"]  # on Linux, and under WSL


def choose_backend(device: str, n_jobs: int | None) -> Backend:
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ValueError(f"n_jobs is {n_jobs!r}. Pass a number of threads, or None for all cores.")
    if not isinstance(device, str) or not re.fullmatch(
        r"auto|cpu|numba|numpy|cuda(:[0-9]+)?", device
    ):
        raise DeviceError(
            f"There is no device {device!r}. Pass 'auto', 'cuda', 'cuda:1', 'cpu' or 'numpy'."
        )
    if device.startswith("cuda"):
        from .cuda import open_device

        return open_device(int(device[5:]) if device[5:] else None, n_jobs)
    if device == "auto" and _cuda_expected():
        from .cuda import open_device

        try:
            return open_device(None, n_jobs)
        except DeviceError as error:
            _warn_once(f"Running on the CPU. {error} Pass device='cpu' to silence this.")
    if device == "numpy" or (device != "numba" and not importlib.util.find_spec("numba")):
        return NumpyBackend()
    require("numba", "numba")
    from .numba import NumbaBackend

    return NumbaBackend(n_jobs)


def _cuda_expected() -> bool:
    """Whether CuPy is installed or an NVIDIA GPU is visible."""
    return importlib.util.find_spec("cupy") is not None or any(map(os.path.exists, _DRIVER_FILES))


@functools.cache
def _warn_once(message: str) -> None:
    warn(message, RuntimeWarning)
