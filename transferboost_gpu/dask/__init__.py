"""Refits on a ``dask.distributed`` cluster. Rows stay on their workers, which exchange sums."""

from ..errors import require

require("distributed", "dask")

from .driver import refit  # noqa: E402
from .watching import WorkerLostError  # noqa: E402

__all__ = ["WorkerLostError", "refit"]
