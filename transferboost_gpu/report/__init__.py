"""What a refit used, and what it did."""

from .report import HeldOut, Report
from .settings import Setting

__all__ = ["HeldOut", "Report", "Setting"]
