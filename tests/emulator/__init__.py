"""Runs CUDA kernels on the CPU, behind a strict stand-in for CuPy. See README.md."""

from .build import why_unavailable
from .memory import held_bytes
from .modules import cupy, installed
from .state import KernelFault, machine

__all__ = ["KernelFault", "cupy", "held_bytes", "installed", "machine", "why_unavailable"]
