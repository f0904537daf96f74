"""Chooses the backend for a ``device`` argument."""

import functools
import importlib.util
import os
import re
import sys
import warnings

from ..errors import DeviceError, require
from .base import Backend
from .numpy import NumpyBackend


def choose_backend(device: str, n_jobs: int | None) -> Backend:
    if n_jobs is not None and (not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ValueError(f"n_jobs is {n_jobs!r}. Pass a number of threads, or None for all cores.")
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|numba|numpy|cuda(:\d+)?", device):
        raise DeviceError(
            f"There is no device {device!r}. Pass 'auto', 'cuda', 'cuda:1', 'cpu' or 'numpy'."
        )
    if device.startswith("cuda"):
        from .cuda import open_device

        return open_device(int(device[5:]) if device[5:] else None)
    if device == "auto" and _cuda_expected():
        from .cuda import open_device

        try:
            return open_device(None)
        except DeviceError as error:
            _warn_once(f"Running on the CPU. {error} Pass device='cpu' to silence this.")
    if device == "numpy" or (device != "numba" and not importlib.util.find_spec("numba")):
        return NumpyBackend()
    require("numba", "numba")
    from .numba import NumbaBackend

    return NumbaBackend(n_jobs)


def _cuda_expected() -> bool:
    """Whether CuPy is installed or an NVIDIA GPU is visible, natively or under WSL."""
    return (
        "cupy" in sys.modules
        or importlib.util.find_spec("cupy") is not None
        or any(map(os.path.exists, ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"]))
    )


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=5)
