"""Rows binned against a model's splits: what ``prepare`` returns."""

import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array, Host
from .backends.base import Backend, Window
from .binning import TILE, Binning
from .forest import Forest
from .source import Schema


@dataclass(eq=False, repr=False)
class PreparedRows:
    """Binned rows, accepted wherever ``X`` is by any model with the same splits.

    Attributes
    ----------
    schema, model_schema
        How the rows were read, and what the model alone said of that.
    pages : list of (n_tiles, n_planes, TILE) codes
        Consecutive rows. Only the last tile of the last page may be padded.
    unseen
        By column, how many rows had a category that the model does not know.
    reusable
        Keep the leaf numbers of all trees in ``leaves`` once found, if they fit.
    """

    forest: Forest
    schema: Schema
    model_schema: Schema
    binning: Binning
    device: str
    n_rows: int
    pages: list[Array]
    unseen: dict[str, int] = field(default_factory=dict)
    on_device: bool = False
    reusable: bool = False
    leaves: Window | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        return f"<PreparedRows: {self.n_rows:,} rows on {self.device}>"

    def __reduce__(self) -> Any:
        raise TypeError("Prepared rows cannot be pickled. Store X, and call prepare() again.")

    @property
    def n_padded(self) -> int:
        return -(-self.n_rows // TILE) * TILE

    def located_pages(self) -> Iterator[tuple[int, Array]]:
        """Yield each page after the number of its first row."""
        first_row = 0
        for page in self.pages:
            yield first_row, page
            first_row += len(page) * TILE

    def take(self, backend: Backend, rows: Host) -> "PreparedRows":
        """Return the given rows, with their leaf numbers if those are known."""
        padded = np.zeros(-(-len(rows) // TILE) * TILE, np.int64)
        padded[: len(rows)] = rows
        codes = np.empty((len(padded), self.binning.n_planes), self.binning.dtype)
        for first_row, page in self.located_pages():
            inside = (padded >= first_row) & (padded < first_row + len(page) * TILE)
            tile, lane = np.divmod(padded[inside] - first_row, TILE)
            if not isinstance(page, np.ndarray):
                tile, lane = backend.upload(tile), backend.upload(lane)
            codes[inside] = backend.download(page[tile, :, lane])
        tiles = codes.reshape(len(padded) // TILE, TILE, self.binning.n_planes).transpose(0, 2, 1)
        leaves = self.leaves
        if leaves is not None:
            leaves = Window(leaves.trees, leaves.leaves.take(backend.upload(padded), axis=1))
        return dataclasses.replace(
            self, n_rows=len(rows), pages=[backend.upload(tiles)], leaves=leaves, unseen={}
        )
