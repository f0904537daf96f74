"""What a backend supplies: the inner loops, and nothing of the method itself.

Most methods take what is fixed for a whole refit and return the function to call for each page
or round, so that compiling and packing happen once. Those functions belong to one thread, and may
return before their work is done: ``download`` and ``wait`` see all that was asked before them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..arrays import Array, Host
from ..binning import Binning
from ..forest import Layout
from ..inputs.blocks import Columns, SparseBlock
from ..leaf_rule import LeafRule
from .quantiles import leaf_quantiles


@dataclass(frozen=True, eq=False)
class Trees:
    """A layout's arrays on the device, with the float64 value of each of its leaves."""

    layout: Layout
    source_tree: Array
    output: Array
    leaf_start: Array
    value: Array


@dataclass(frozen=True, eq=False)
class Window:
    """The leaf that each row reaches in a run of the forest's trees.

    ``leaves[t - trees.start, row]`` is for the forest's tree ``t``. The array is C-contiguous, of
    the binning's ``leaf_dtype``, and its rows are padded to a whole number of tiles.
    """

    trees: range
    leaves: Array


@dataclass(frozen=True, eq=False)
class Targets:
    """Labels and weights, C-contiguous.

    Attributes
    ----------
    label : (1, n_rows) or (n_outputs, n_rows); uint8, float32 or float64
    one_hot
        ``label`` is one row of class numbers, and output ``k`` sees ``y = (label == k)``.
    weight : (n_rows,) float64, or None for all 1
    """

    label: Array
    one_hot: bool
    weight: Array | None


@dataclass(frozen=True, eq=False)
class Formula:
    """Two float64 numbers per row and output: ``function(xp, margin, y)``.

    With ``softmax``, the function is given the output's softmax probability for its margin.
    """

    function: Callable[[Any, Array, Array], Sequence[Array]]
    softmax: bool = False


Binner: TypeAlias = Callable[[Columns | SparseBlock, Array, int], None]
Walker: TypeAlias = Callable[[Array, Window, int], None]
Summer: TypeAlias = Callable[[Window, range, range], None]
Solver: TypeAlias = Callable[[range], None]


class Backend(ABC):
    """One device, for one call of the public interface.

    Attributes
    ----------
    name
        ``"numpy"``, ``"numba"`` or ``"cuda"``.
    place
        Where arrays live: ``"host"`` or ``"cuda:0"``. Backends of one place share arrays.
    rounds_per_check
        How many rounds may pass before the host looks at their results.
    most_trees, largest_window
        Walking more trees at once, or filling more bytes with their leaves, gains nothing.
    """

    name: str
    place: str
    xp: Any
    rounds_per_check: int
    most_trees: int
    largest_window: int = 1 << 62

    def trees_per_window(self, bytes_per_tree: int) -> int:
        """Return the most trees that are worth walking at once, memory allowing."""
        return max(min(self.largest_window // bytes_per_tree, self.most_trees), 1)

    def with_temporaries(self, state_bytes: int) -> int:
        """Return the bytes that a row takes while the loops run, given what it keeps."""
        return state_bytes

    @abstractmethod
    def describe(self) -> str:
        """Name the device for the report."""

    @abstractmethod
    def activate(self) -> AbstractContextManager[Any]:
        """Return the context that all work runs in. It may be nested, and entered again.

        Leaving it waits for the device and gives back the memory of the arrays that have died.
        """

    @abstractmethod
    def free_memory(self) -> int:
        """Return the bytes that can still be allocated."""

    @abstractmethod
    def upload(self, array: Host) -> Array:
        """Return a C-contiguous array on the device, which may share the host's memory."""

    @abstractmethod
    def download(self, array: Array) -> Host:
        """Return a NumPy array, which may share the device's memory. NumPy arrays pass."""

    def wait(self) -> None:  # noqa: B027
        """Wait for all work that was started."""

    def park(self, page: Array) -> Array:
        """Move a page of codes off the device, to where a walker can stream it from."""
        return page

    @abstractmethod
    def binner(self, binning: Binning) -> Binner:
        """Return ``bin(rows, page, first_row)``, which writes the rows' codes into a page.

        ``page`` is (n_tiles, n_planes, TILE), and ``first_row`` any row within it. Only these
        rows, and only the planes of their features, are written. The rows may be on the host or
        on a GPU, and the caller may change or drop them once the call returns.
        """

    @abstractmethod
    def walker(self, binning: Binning) -> Walker:
        """Return ``walk(page, window, first_row)``, which finds a page's leaves in each tree.

        It writes all of the page's tiles to the window from ``first_row``, a multiple of ``TILE``.
        The page may be parked.
        """

    @abstractmethod
    def add_leaves(self, trees: Trees, window: Window, span: range, margin: Array) -> None:
        """Add the layout's trees ``span``, in order, to (n_outputs, n_rows) margins."""

    @abstractmethod
    def summer(
        self, formula: Formula, trees: Trees, targets: Targets, margin: Array, sums: Array
    ) -> Summer:
        """Return ``sum(window, added, summed)``, the one pass over the rows that a round makes.

        It adds the trees ``added``, which may be none, to the float64 margins. Then it sets the
        columns of ``sums``, (3, n_leaves) float64, for the leaves of the trees ``summed``: the
        weighted totals of the formula's two numbers, and the number of rows. A term that is not
        finite makes a total of that call not finite. The same call always gives the same bits.
        The caller keeps ``targets`` alive for as long as it calls the function.
        """

    @abstractmethod
    def solver(self, rule: LeafRule, trees: Trees, sums: Array) -> Solver:
        """Return ``solve(span)``, which sets the values of those trees' leaves from their sums."""

    def name_leaves(self, window: Window, leaf_id: Array, leaf_start: Array, out: Array) -> None:
        """Write ``leaf_id[leaf_start[tree] + leaf]`` for the window's trees to (n_trees, n_rows)
        int32 ``out``, which is on the device or on the host."""
        for position, tree in enumerate(window.trees):
            ids = leaf_id.take(
                leaf_start[tree : tree + 1] + window.leaves[position, : out.shape[1]]
            )
            out[position] = ids if isinstance(out, self.xp.ndarray) else self.download(ids)

    def leaf_quantiles(
        self,
        leaf: Array,
        label: Array,
        margin: Array,
        weight: Array | None,
        totals: Array,
        alpha: float,
    ) -> Array:
        """Return each leaf's weighted quantile of ``label - margin``; see ``quantiles``.

        The arrays with an entry for each row are contiguous.
        """
        return leaf_quantiles(self.xp, leaf, label - margin, weight, totals, alpha)
