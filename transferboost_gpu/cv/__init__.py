"""Cross-validates how much of a source to keep and how hard to shrink the rest."""

from .api import refit_cv

__all__ = ["refit_cv"]
