"""The CUDA backend. Importing it loads no CuPy and touches no GPU."""

from .devices import DeviceInfo, list_devices
from .opening import open_device
from .shapes import LaunchShapes, using_shapes

__all__ = ["DeviceInfo", "LaunchShapes", "list_devices", "open_device", "using_shapes"]
