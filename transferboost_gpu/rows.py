"""Rows binned against a model's splits: what ``prepare`` returns."""

import dataclasses
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .arrays import Array, Host
from .backends.base import Backend, Window
from .binning import TILE, Binning, plan_binning
from .forest import Forest
from .inputs import RowReader
from .inputs.blocks import Columns, DenseBlock, SparseBlock
from .memory import Demand, MemoryPlan, plan_memory
from .source import Schema, Source

_BINNINGS: weakref.WeakKeyDictionary[Forest, tuple[str, Binning]] = weakref.WeakKeyDictionary()


@dataclass(eq=False, repr=False)
class PreparedRows:
    """Binned rows, accepted wherever ``X`` is by any model with the same splits.

    Attributes
    ----------
    pages : list of (n_tiles, n_planes, TILE) codes
        Consecutive rows. Only the last tile of the last page may be padded.
    unseen
        By column, how many rows had a category that the model does not know.
    reusable
        Keep the leaf numbers of all trees in ``leaves`` once found, if they fit.
    """

    forest: Forest
    schema: Schema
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


class RowSource:
    """A user's ``X``, checked against a model but not yet read."""

    def __init__(
        self,
        source: Source,
        X: Any,
        missing: float | None = None,
        categories: Any = None,
        schema: Schema | None = None,
        allow_empty: bool = False,
    ) -> None:
        self.forest = source.forest
        self.prepared = X if isinstance(X, PreparedRows) else None
        if self.prepared is not None:
            _check_prepared(self.prepared, source.forest, missing, categories)
            self.binning, self.n_rows = self.prepared.binning, self.prepared.n_rows
            return
        schema = schema or source.schema
        if missing is not None:
            if not isinstance(missing, int | float | np.number):
                raise TypeError(f"missing is {missing!r}. Pass a number, such as -999 or NaN.")
            schema = dataclasses.replace(schema, missing=float(missing))
        self.binning = _binning_for(source.forest, schema.missing)
        self.reader = RowReader(
            schema,
            np.unique(self.binning.feature),
            X,
            categories=categories,
            transform=source.transform,
            allow_empty=allow_empty,
        )
        self.n_rows = self.reader.n_rows

    def expect(self, n_labels: int) -> None:
        """Require this many rows: at once if their number is known, else while they are read."""
        if self.n_rows not in (None, n_labels):
            raise _length_error(f"{self.n_rows:,}", n_labels)
        self.n_rows = n_labels

    def read(self, backend: Backend, budget: "Budget") -> PreparedRows:
        if self.prepared is not None:
            return self.prepared
        pages, n_rows = _fill_pages(self.reader, self.n_rows, self.binning, backend, budget)
        reader = self.reader
        return PreparedRows(
            self.forest,
            reader.schema,
            self.binning,
            "cpu" if backend.place == "host" else backend.place,
            n_rows,
            pages,
            reader.unseen,
            reader.on_device,
        )


class Budget:
    """The memory that one call may use for its rows, as it stood when the call began.

    ``state_bytes`` is what the call keeps per row besides codes and leaf numbers.
    """

    def __init__(
        self,
        backend: Backend,
        memory_limit: int | None,
        inputs: list[RowSource],
        state_bytes: int,
        n_leaves: int,
    ) -> None:
        numeric = isinstance(memory_limit, int | float | np.number)
        if memory_limit is not None and not (numeric and 0 < memory_limit < np.inf):
            raise ValueError(f"memory_limit is {memory_limit!r}. Pass a number of bytes.")
        self.backend, self.binning = backend, inputs[0].binning
        self.state_bytes, self.fixed_bytes = state_bytes, 128 * n_leaves * len(inputs)
        self.n_rows = sum(rows.n_rows or 0 for rows in inputs)
        prepared = [page for rows in inputs if rows.prepared for page in rows.prepared.pages]
        held = sum(page.nbytes for page in prepared if isinstance(page, backend.xp.ndarray))
        self.bytes = int(min(0.9 * backend.free_memory() + held, memory_limit or np.inf))
        self.plan()

    def plan(self, n_rows: int = 0, n_trees: int | None = None) -> MemoryPlan:
        """Plan for the call's rows, or for ``n_rows`` if that many have turned up."""
        binning, backend = self.binning, self.backend
        self.n_rows = max(self.n_rows, n_rows)
        leaf_bytes = binning.leaf_dtype.itemsize
        if n_trees is None:
            per_tree = max(self.n_rows, 1) * leaf_bytes
            n_trees = min(backend.most_trees, max(backend.largest_window // per_tree, 1))
        demand = Demand(
            self.n_rows,
            binning.n_planes * binning.dtype.itemsize,
            leaf_bytes,
            self.state_bytes,
            self.fixed_bytes,
            min(n_trees, binning.shape.n_trees),
        )
        return plan_memory(demand, self.bytes, can_stream=backend.place != "host")

    def holds_all_leaves(self) -> bool:
        """Whether every tree's leaf numbers can be kept, with half the memory left for others."""
        n_trees = self.binning.shape.n_trees
        needed = self.n_rows * n_trees * self.binning.leaf_dtype.itemsize
        return needed <= self.bytes // 2 and self.plan(n_trees=n_trees).trees_at_once == n_trees


def _fill_pages(
    reader: RowReader, expected: int | None, binning: Binning, backend: Backend, budget: Budget
) -> tuple[list[Array], int]:
    bin_rows = backend.binner(binning)
    pages: list[Array] = []
    n_rows = room = 0

    def close_page() -> None:
        pages[-1] = pages[-1][: len(pages[-1]) - room // TILE]
        if not budget.plan(n_rows).resident:
            pages[-1] = backend.park(pages[-1])

    for block in reader:
        if expected is not None and n_rows + block.n_rows > expected:
            raise _length_error(f"more than {expected:,}", expected)
        done = 0
        while done < block.n_rows:
            if room == 0:
                if pages:
                    close_page()
                plan = budget.plan(n_rows)
                size = plan.page_rows
                if expected is not None:
                    size = expected if plan.resident else min(size, expected - n_rows)
                shape = (-(-size // TILE), binning.n_planes, TILE)
                pages.append(backend.xp.zeros(shape, binning.dtype))
                room = shape[0] * TILE
            count = min(room, block.n_rows - done)
            for part in _parts(block, slice(done, done + count)):
                bin_rows(part, pages[-1], len(pages[-1]) * TILE - room)
            done, room, n_rows = done + count, room - count, n_rows + count
    if expected is not None and n_rows != expected:
        raise _length_error(f"{n_rows:,}", expected)
    if pages:
        close_page()
    return pages, n_rows


def _parts(block: DenseBlock | SparseBlock, rows: slice) -> list[Columns] | list[SparseBlock]:
    count = rows.stop - rows.start
    if isinstance(block, SparseBlock):
        whole = count == block.n_rows
        return [block if whole else SparseBlock(count, block.matrix[rows], block.absent)]
    return [Columns(part.values[rows], part.features) for part in block.parts]


def _binning_for(forest: Forest, missing: float) -> Binning:
    key, binning = _BINNINGS.get(forest, ("", None))
    if binning is None or key != repr(missing):
        binning = plan_binning(forest, missing)
        _BINNINGS[forest] = repr(missing), binning
    return binning


def _check_prepared(rows: PreparedRows, forest: Forest, missing: Any, categories: Any) -> None:
    if missing is not None or categories is not None:
        raise ValueError("These rows are already binned. Pass missing and categories to prepare().")
    if not rows.forest.routes_like(forest):
        raise ValueError(
            "These rows were prepared for a model with other splits. Call prepare() with this one."
        )


def _length_error(n_rows: str, n_labels: int) -> ValueError:
    return ValueError(
        f"X has {n_rows} rows, but y has {n_labels:,}. Pass one label for each row, in order."
    )
