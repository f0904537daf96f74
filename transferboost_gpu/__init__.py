"""Keep the trees of an XGBoost or LightGBM model, and recompute its leaves for new data."""

from .api import apply, load, predict, prepare, refit
from .errors import DeviceError, DivergenceError, MemoryLimitError, ModelError
from .result import RefitResult

__version__ = "0.1.0"

__all__ = [
    "DeviceError",
    "DivergenceError",
    "MemoryLimitError",
    "ModelError",
    "RefitResult",
    "apply",
    "load",
    "predict",
    "prepare",
    "refit",
]
