"""Lists the machine's NVIDIA GPUs through the driver's management library, without CUDA."""

from dataclasses import dataclass
from typing import Any

from ...errors import DeviceError, require


@dataclass(frozen=True)
class DeviceInfo:
    """One card, as ``nvidia-smi`` shows it.

    Attributes
    ----------
    index
        The driver's number, which ignores ``CUDA_VISIBLE_DEVICES`` and may differ from CUDA's.
    cuda_version
        The newest CUDA that the driver supports, such as ``"12.8"``.
    total_bytes, free_bytes
        None where the card does not tell, as when it shares the host's memory.
    """

    index: int
    name: str
    uuid: str
    driver_version: str
    cuda_version: str
    total_bytes: int | None
    free_bytes: int | None


def list_devices() -> list[DeviceInfo]:
    """Raises ImportError without nvidia-ml-py, and DeviceError without a working driver."""
    nvml = require("pynvml", "cli")
    try:
        nvml.nvmlInit()
        try:
            return [_read_device(nvml, index) for index in range(nvml.nvmlDeviceGetCount())]
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError as error:
        raise DeviceError(
            f"The NVIDIA driver does not answer ({error}). Install it; in Docker, add --gpus all."
        ) from error


def cuda_version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


def _read_device(nvml: Any, index: int) -> DeviceInfo:
    handle = nvml.nvmlDeviceGetHandleByIndex(index)
    try:
        memory = nvml.nvmlDeviceGetMemoryInfo(handle)
        total_bytes, free_bytes = memory.total, memory.free
    except (nvml.NVMLError_NotSupported, nvml.NVMLError_NoPermission):
        total_bytes = free_bytes = None
    return DeviceInfo(
        index,
        nvml.nvmlDeviceGetName(handle),
        nvml.nvmlDeviceGetUUID(handle),
        nvml.nvmlSystemGetDriverVersion(),
        cuda_version_text(nvml.nvmlSystemGetCudaDriverVersion()),
        total_bytes,
        free_bytes,
    )
