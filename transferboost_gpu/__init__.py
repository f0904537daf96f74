"""Keep the trees of an XGBoost or LightGBM model, and recompute its leaves for new data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .api import apply, load, predict, prepare, refit
from .errors import DeviceError, DivergenceError, MemoryLimitError, ModelError
from .result import RefitResult

if TYPE_CHECKING:
    from .cv import refit_cv as refit_cv
    from .estimators import TransferClassifier as TransferClassifier
    from .estimators import TransferRegressor as TransferRegressor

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
    "refit_cv",
]

_ON_FIRST_USE = {
    "refit_cv": ".cv",
    "TransferClassifier": ".estimators",
    "TransferRegressor": ".estimators",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ON_FIRST_USE[name], __name__), name)
