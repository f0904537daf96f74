"""CUDA sources, read through ``importlib.resources``."""
