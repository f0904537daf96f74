"""LightGBM's Boosters, scikit-learn wrappers and text files."""

from .source import read_bytes, read_model

__all__ = ["read_bytes", "read_model"]
