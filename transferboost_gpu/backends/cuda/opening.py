"""Opens a CUDA device, or says why it cannot be used and what to install."""

import functools
import importlib
from dataclasses import replace
from typing import Any

from ...errors import DeviceError, MemoryLimitError
from ..base import Backend
from .backend import CudaBackend
from .devices import cuda_version_text
from .runtime import Card, Runtime, read_card
from .shapes import current_shapes
from .summer import finish_source

_OLDEST_CUPY = 14
_OLDEST_CAPABILITY = (7, 5)
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # values of cudaError_t

_INSTALL = (
    'In the transferboost-gpu checkout, run: pip install ".[cuda13]", or ".[cuda12]" if '
    "nvidia-smi shows CUDA 12."
)


def open_device(index: int | None, n_jobs: int | None = None) -> Backend:
    """Return a backend on the device with this number, or else on CuPy's current one.

    A positive ``n_jobs`` limits the host threads that stage rows for upload.
    """
    shapes = current_shapes()
    if n_jobs is not None and 0 < n_jobs < shapes.copy_threads:
        shapes = replace(shapes, copy_threads=int(n_jobs))
    cupy = _import_cupy()
    n_devices = _count_devices(cupy)
    if index is not None and not 0 <= index < n_devices:
        names = ", ".join(f"'cuda:{number}'" for number in range(n_devices))
        raise DeviceError(
            f"There is no device 'cuda:{index}'. Pass one of those that are visible: {names}."
        )
    try:
        card = _examine(cupy, cupy.cuda.runtime.getDevice() if index is None else index)
        if isinstance(card, str):
            raise DeviceError(card)
        return CudaBackend(Runtime(cupy, card), shapes)
    except (cupy.cuda.runtime.CUDARuntimeError, MemoryLimitError) as error:
        raise DeviceError(
            f"The GPU cannot be opened ({error}). See with nvidia-smi whether it is full or taken."
        ) from error


def _import_cupy() -> Any:
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        reason = "is not installed" if is_absent else f"cannot be imported ({_one_line(error)})"
        raise DeviceError(f"CuPy {reason}. {_INSTALL}") from error
    if int(cupy.__version__.partition(".")[0]) < _OLDEST_CUPY:
        raise DeviceError(f"CuPy {cupy.__version__} is older than {_OLDEST_CUPY}. {_INSTALL}")
    return cupy


def _count_devices(cupy: Any) -> int:
    runtime = cupy.cuda.runtime
    try:
        n_devices = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status != _NO_DEVICE:
            raise DeviceError(_driver_problem(runtime, error)) from error
        n_devices = 0
    if not n_devices:
        raise DeviceError(
            "No CUDA GPU is visible. Check CUDA_VISIBLE_DEVICES; in Docker, add --gpus all."
        )
    return n_devices


def _driver_problem(runtime: Any, error: Any) -> str:
    if error.status != _INSUFFICIENT_DRIVER:
        return f"CUDA cannot start ({error}). See whether nvidia-smi works in this environment."
    if not (version := runtime.driverGetVersion()):
        return "No NVIDIA driver was found. Install it; in Docker, add --gpus all."
    return (
        f"The NVIDIA driver supports CUDA {cuda_version_text(version)}, which is too old for the "
        f"installed CuPy. Update the driver, or uninstall this CuPy. {_INSTALL}"
    )


@functools.cache
def _examine(cupy: Any, index: int) -> Card | str:
    """Return the card if kernels compile for it, and otherwise the lasting reason why not."""
    card = read_card(cupy, index)
    if card.capability < _OLDEST_CAPABILITY:
        return (
            f"{card.name} has compute capability {card.capability[0]}.{card.capability[1]}, "
            "but the kernels need 7.5 (Turing) or newer."
        )
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:  # its type depends on the version of CuPy's library loader
        return f"NVRTC, which compiles the kernels, is missing ({_one_line(error)}). {_INSTALL}"
    runtime = Runtime(cupy, card)
    try:
        with runtime.activate():
            runtime.kernel(finish_source())
            cupy.zeros(1) + 1  # CuPy's own kernels need CUDA's headers too
    except (cupy.cuda.runtime.CUDARuntimeError, MemoryLimitError):
        raise  # A card that is busy or full may be free the next time.
    except PermissionError as error:
        return f"CuPy cannot store its kernels ({error}). Set CUPY_CACHE_DIR to a writable folder."
    except Exception as error:  # CuPy's compile errors have no narrower base
        return f"Kernels cannot be compiled for {card.name} ({_one_line(error)}). {_INSTALL}"
    return card


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
