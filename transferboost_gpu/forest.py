"""The trees of a model as flat arrays, with nothing left of the library that trained them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Host, segment_of, starts_of, take_segments
from .shape import Shape

NEAR_ZERO = float(np.float32(1e-35))
"""A split with ``zero_is_missing`` takes values of at most this size as missing."""


@dataclass(frozen=True, eq=False)
class Forest:
    """The splits of a model: everything that decides which leaf a row reaches.

    A missing value follows ``missing_left``. Otherwise a numeric split sends a row right if
    ``value >= threshold``, so a NaN threshold sends no value right. A categorical split asks
    whether the value's code is among its members. Code ``c`` is the interval ``[c, c + 1)``,
    except that code 0 begins at ``category_floor``.

    Attributes
    ----------
    feature : (n_splits,) int32
    threshold : (n_splits,) float64
        Ignored at a categorical split.
    missing_left, zero_is_missing, categorical : (n_splits,) bool
    member_start : (n_splits + 1,) int64
        Split ``s`` owns the codes ``members[member_start[s]:member_start[s + 1]]``.
    members : (n_members,) int32
    members_go_left : bool
        Every other value that is not missing goes the other way.
    float32_rows : bool
        Values are rounded to float32 before any comparison. Thresholds are then float32 numbers.
    leaf_id : (n_leaves,) int32
        The number that the library's ``pred_leaf`` gives each leaf.
    """

    shape: Shape
    n_features: int
    feature: Host
    threshold: Host
    missing_left: Host
    zero_is_missing: Host
    categorical: Host
    member_start: Host
    members: Host
    members_go_left: bool
    category_floor: float
    float32_rows: bool
    leaf_id: Host

    def routes_like(self, other: "Forest") -> bool:
        """Whether both have the same splits, so that rows binned for one serve the other."""

        def arrays(forest: Forest) -> list[Any]:
            fields = {
                **vars(forest),
                "threshold": np.where(forest.categorical, 0, forest.threshold),
            }
            shape = fields.pop("shape")
            return [shape.split_start, shape.children, *fields.values()]

        pairs = zip(arrays(self), arrays(other), strict=True)
        return self is other or all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


@dataclass(frozen=True, eq=False)
class Layout:
    """Which of a forest's trees serves which output in which boosting round.

    A source uses each tree once, in order. A refit to another number of outputs may use a tree
    several times, and one that stops early uses only the first trees.

    Attributes
    ----------
    source_tree : (n_trees,) int32
        The forest's tree behind each tree. Starts at 0 and rises by 0 or 1.
    output : (n_trees,) int32
    round_start : (n_rounds + 1,) int64
        Round ``r`` owns trees ``round_start[r]:round_start[r + 1]``, equally many per output.
    leaf_start : (n_trees + 1,) int64
        Tree ``t`` owns leaf values ``leaf_start[t]:leaf_start[t + 1]``, in the shape's order.
    """

    n_outputs: int
    source_tree: Host
    output: Host
    round_start: Host
    leaf_start: Host

    @classmethod
    def of(cls, shape: Shape, n_outputs: int, output: Host, round_start: Host) -> "Layout":
        """Return the layout that uses each tree of ``shape`` once."""
        return cls(
            n_outputs,
            np.arange(shape.n_trees, dtype=np.int32),
            output.astype(np.int32),
            round_start.astype(np.int64),
            shape.leaf_start,
        )

    @property
    def n_trees(self) -> int:
        return len(self.output)

    @property
    def n_rounds(self) -> int:
        return len(self.round_start) - 1

    @property
    def n_leaves(self) -> int:
        return int(self.leaf_start[-1])

    @cached_property
    def tree_round(self) -> Host:
        return segment_of(self.round_start)

    @cached_property
    def n_parallel(self) -> Host:
        """(n_rounds,) int64: the trees that one output has in each round."""
        return np.diff(self.round_start) // self.n_outputs

    def per_leaf(self, per_tree: Host) -> Host:
        """Repeat each tree's entry for each of its leaves."""
        return np.repeat(per_tree, np.diff(self.leaf_start))

    def source_splits(self, shape: Shape) -> Host:
        """Return the forest's split behind each split of these trees."""
        return take_segments(shape.split_start, self.source_tree)

    def source_leaves(self, shape: Shape) -> Host:
        """Return the forest's leaf behind each leaf of these trees."""
        return take_segments(shape.leaf_start, self.source_tree)

    def first_rounds(self, n_rounds: int) -> "Layout":
        n_trees = self.round_start[n_rounds]
        return Layout(
            self.n_outputs,
            self.source_tree[:n_trees],
            self.output[:n_trees],
            self.round_start[: n_rounds + 1],
            self.leaf_start[: n_trees + 1],
        )

    def with_outputs(self, n_outputs: int) -> "Layout":
        """Lay the same trees out for another number of outputs.

        The trees that one old output has in one old round become a round, and each serves every
        new output. Where outputs alternate within a round, as in a LightGBM random forest, the
        round stays whole.
        """
        if n_outputs == self.n_outputs:
            return self
        round_start = self.round_start
        changes = np.flatnonzero(np.diff(self.tree_round * self.n_outputs + self.output)) + 1
        if len(changes) + 1 == self.n_rounds * self.n_outputs:
            round_start = np.concatenate([[0], changes, [self.n_trees]])
        return Layout(
            n_outputs,
            np.repeat(self.source_tree, n_outputs),
            np.tile(np.arange(n_outputs, dtype=np.int32), self.n_trees),
            round_start * n_outputs,
            starts_of(np.repeat(np.diff(self.leaf_start), n_outputs)),
        )
