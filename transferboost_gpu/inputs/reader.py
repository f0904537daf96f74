"""Turns rows of any supported kind, whole or in batches, into blocks."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..arrays import Host
from ..source import Schema
from .blocks import DenseBlock, SparseBlock
from .categories import check_lists
from .dense import read_array
from .frames import FrameReader, open_table
from .names import check_shape
from .recognise import as_array, as_frame, from_list, is_batches, is_on_device, is_sparse
from .sparse import read_sparse

Blocks = Iterator[DenseBlock | SparseBlock]


class RowReader:
    """The rows of ``X`` as blocks, in order, for one iteration.

    Whatever can be checked without reading the rows is checked on construction; for batches, as
    each one arrives.

    Parameters
    ----------
    used : sorted int array
        The features that trees split on. Others may be left out of the blocks.
    categories
        Values in training order, by column name or position. They override the model's.
    transform
        Applied first to ``X``, or to each batch.
    allow_empty
        Accept an ``X`` without rows.

    Attributes
    ----------
    n_rows : int or None
        None for batches.
    on_device : bool
        Whether ``X`` is one GPU array.
    """

    def __init__(
        self,
        schema: Schema,
        used: Host,
        X: Any,
        *,
        categories: Mapping[Any, Any] | None = None,
        transform: Callable[[Any], Any] = lambda X: X,
        allow_empty: bool = False,
    ) -> None:
        self._used = used
        self._transform = transform
        self._allow_empty = allow_empty
        self._frames = FrameReader(schema, used, check_lists(categories))
        self._blocks: Blocks | None
        self.n_rows: int | None = None
        self.on_device = False
        if is_batches(X):
            self._blocks = self._read_batches(X)
        else:
            self.n_rows, self.on_device, self._blocks = self._open(X)
            self._check_any(self.n_rows)

    @property
    def schema(self) -> Schema:
        """The model's, with the lists that were given or placed. Final after iteration."""
        return self._frames.schema

    @property
    def unseen(self) -> dict[str, int]:
        """By column, the rows read so far with a category that the model does not know."""
        return dict(self._frames.unseen)

    def __iter__(self) -> Blocks:
        blocks, self._blocks = self._blocks, None
        if blocks is None:
            raise RuntimeError("These rows have been read already.")
        return blocks

    def _check_any(self, n_rows: int) -> None:
        if not n_rows and not self._allow_empty:
            raise ValueError(
                "X has no rows. Pass at least one; if X is a generator, it may be used up."
            )

    def _read_batches(self, batches: Any) -> Blocks:
        total = number = 0
        # Counted by hand, since enumerate would hold each batch while the next is made.
        for batch in batches:
            try:
                n_rows, _, blocks = self._open(batch)
                yield from blocks
            except (TypeError, ValueError) as error:
                error.add_note(f"This is in batch {number} of X, which starts at row {total}.")
                raise
            del batch, blocks
            total += n_rows
            number += 1  # noqa: SIM113
        self._check_any(total)

    def _open(self, X: Any) -> tuple[int, bool, Blocks]:
        """Check one table. Return its number of rows, whether it is on a GPU, and its blocks."""
        if isinstance(X, list | tuple) and any(map(_starts_with_table, (X, *X[:1]))):
            raise TypeError(
                "X holds groups of tables, such as (X, y) pairs. Let each batch be one table of "
                "rows, and pass all of the labels as y."
            )
        # A transform may refuse a batch without rows.
        if not _is_empty(X):
            X = self._transform(X)
        if _is_empty(X):
            return 0, False, iter(())
        if is_sparse(X):
            self._frames.adopt_lists(())
            return X.shape[0], False, read_sparse(self.schema, X)
        if (frame := as_frame(X, "X")) is not None:
            if len(shape := getattr(frame, "shape", (len(frame),))) != 2:
                check_shape(self.schema, shape)
            if not len(frame):
                return 0, False, iter(())
            return len(frame), False, self._frames.read(open_table(frame))

        array = from_list(X, "X") if isinstance(X, list | tuple) else as_array(X)
        if array is None:
            raise TypeError(
                f"X is a {type(X).__name__}, which cannot be read as rows. Pass an array, a data "
                "frame, a SciPy sparse matrix, a list of rows, or an iterable of batches of those."
            )
        if _is_empty(array):
            return 0, False, iter(())
        self._frames.adopt_lists(())
        blocks = read_array(self.schema, self._used, array)
        return array.shape[0], is_on_device(array), blocks


def _starts_with_table(X: Any) -> bool:
    return isinstance(X, list | tuple) and is_batches(X)


def _is_empty(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return not X
    shape = getattr(X, "shape", None)
    return isinstance(shape, tuple) and len(shape) > 0 and type(shape[0]) is int and not shape[0]
