"""Read XGBoost's Boosters, scikit-learn wrappers and files, and write their refits back."""

from .source import read_bytes, read_model

__all__ = ["read_bytes", "read_model"]
