"""The errors that callers may want to tell apart, and the import of optional packages."""

import importlib
from typing import Any


class ModelError(ValueError):
    """The model is damaged, unfitted, or of a kind that cannot be refitted."""


class DeviceError(ValueError):
    """The requested device cannot be used."""


class MemoryLimitError(ValueError):
    """The work does not fit in the memory that is free or allowed."""


class DivergenceError(ValueError):
    """The margins of a refit stopped being finite."""


def require(module: str, extra: str) -> Any:
    """Import an optional package, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'In the transferboost-gpu checkout, run: pip install ".[{extra}]"'
        ) from error
