"""Runs CUDA kernels on the CPU, behind a strict stand-in for CuPy. See README.md."""


def why_unavailable():
    return "the emulator is not built"
