"""XGBoost's nodes: checked and turned into a forest, and laid out again for an export."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Host, segment_of, starts_of, take_segments
from ...forest import Forest
from ...shape import follow_links
from .table import FIELDS, Column, TreeTable, as_type

_NUMBERS = ("base_weights", "loss_changes", "split_conditions", "sum_hessian")
_NONE = 2**31 - 1
"""The root's parent, and a deleted node's feature."""
_CODE_LIMIT = 2**24


@dataclass(frozen=True, eq=False)
class Nodes:
    """A forest, and where its splits and leaves lie in XGBoost's arrays.

    Attributes
    ----------
    start : (n_trees + 1,) int64
        Tree ``t`` owns nodes ``start[t]:start[t + 1]``, those that pruning deleted included.
    of_split, of_leaf : (n_splits,), (n_leaves,) int64
    left : (n_splits,) int32
        The left child, counted from the root. The right child is the next node.
    numbers
        The float32 fields, by XGBoost's names.
    """

    forest: Forest
    start: Host
    of_split: Host
    of_leaf: Host
    left: Host
    numbers: dict[str, Host]

    @cached_property
    def structure(self) -> dict[str, Column]:
        """The fields that no refit changes.

        They are rebuilt from what was checked, because XGBoost's loader trusts every index.
        """
        forest, splits = self.forest, self.of_split
        root = self.start[forest.shape.split_tree]

        def spread(name: str, at_splits: Host, elsewhere: int) -> Host:
            values = np.full(self.start[-1], elsewhere, FIELDS[name])
            values[splits] = at_splits
            return values

        parents = np.zeros(self.start[-1], np.int32)
        parents[root + self.left] = parents[root + self.left + 1] = splits - root
        parents[self.start[:-1]] = _NONE
        fields = {
            "default_left": spread("default_left", forest.missing_left, 1),
            "left_children": spread("left_children", self.left, -1),
            "parents": parents,
            "right_children": spread("right_children", self.left + 1, -1),
            "split_indices": spread("split_indices", forest.feature, _NONE),
            "split_type": spread("split_type", forest.categorical, 0),
        }
        fields["default_left"][self.of_leaf] = fields["split_indices"][self.of_leaf] = 0
        columns = {name: Column.cut(values, self.start) for name, values in fields.items()}

        chosen = np.flatnonzero(forest.categorical)
        chosen = chosen[np.argsort(splits[chosen])]
        tree_start = np.searchsorted(splits[chosen], self.start)
        sizes = forest.member_start[chosen + 1] - forest.member_start[chosen]
        offsets = starts_of(sizes)
        members = forest.members[take_segments(forest.member_start, chosen)]
        segments = offsets[:-1] - offsets[tree_start[segment_of(tree_start)]]
        return columns | {
            "categories": Column.cut(members, offsets[tree_start]),
            "categories_nodes": Column.cut(
                (splits[chosen] - root[chosen]).astype(np.int32), tree_start
            ),
            "categories_segments": Column.cut(segments, tree_start),
            "categories_sizes": Column.cut(sizes, tree_start),
        }

    def table(self, trees: Host, numbers: dict[str, Column]) -> TreeTable:
        """Return the given trees, which may repeat, with these float32 fields."""
        columns = {name: column.take(trees) for name, column in self.structure.items()} | numbers
        n_deleted = np.diff(self.start) - 2 * np.diff(self.forest.shape.split_start) - 1
        return TreeTable(
            {name: columns[name] for name in FIELDS},
            n_deleted=n_deleted[trees],
            n_features=self.forest.n_features,
        )


def read_nodes(table: TreeTable, n_trees: int, n_features: int) -> Nodes:
    """Read the first ``n_trees`` trees."""
    sizes = table.columns["left_children"].sizes[:n_trees]
    start = starts_of(sizes)

    def field(name: str) -> Host:
        column = table.columns[name]
        if not np.array_equal(column.sizes[:n_trees], sizes):
            raise ValueError(f"a tree's {name} and left_children differ in length")
        return as_type(column.values[: start[-1]], FIELDS[name])

    left, right = field("left_children"), field("right_children")
    shape, of_split, of_leaf = follow_links(start, left, right)
    left = left[of_split]
    # XGBoost predicts without reading the right link.
    if (right[of_split] != left + 1).any():
        raise ValueError("a right child does not follow its left child")

    numbers = {name: field(name) for name in _NUMBERS}
    feature = field("split_indices")[of_split]
    if ((feature < 0) | (feature >= n_features)).any():
        raise ValueError(f"a split reads a feature outside the model's {n_features}")
    kind = field("split_type")[of_split] if "split_type" in table.columns else 0 * feature
    if (kind > 1).any():
        raise ValueError("a split is of an unknown type")
    categorical = kind == 1
    # Up to 2.1 a categorical split's unused threshold is NaN.
    conditions = numbers["split_conditions"] = numbers["split_conditions"].copy()
    conditions[of_split[categorical]] = 0
    threshold = conditions[of_split]
    if np.isnan(threshold).any():
        raise ValueError("a threshold is not a number")

    counts = np.zeros(shape.n_splits, np.int64)
    members = np.zeros(0, np.int32)
    if categorical.any():
        counts[categorical], members = _read_members(table, start, of_split[categorical])
    forest = Forest(
        shape=shape,
        n_features=n_features,
        feature=feature,
        threshold=threshold.astype(np.float64),
        missing_left=field("default_left")[of_split] == 1,
        zero_is_missing=np.zeros(shape.n_splits, bool),
        categorical=categorical,
        member_start=starts_of(counts),
        members=members,
        members_go_left=False,
        category_floor=0.0,
        float32_rows=True,
        leaf_id=(of_leaf - np.repeat(start[:-1], np.diff(shape.leaf_start))).astype(np.int32),
    )
    return Nodes(forest, start, of_split, of_leaf, left, numbers)


def _read_members(table: TreeTable, start: Host, wanted: Host) -> tuple[Host, Host]:
    """Return how many codes each wanted node lists, and the codes."""
    n_trees = len(start) - 1
    codes = table.columns["categories"]
    per_tree = table.columns["categories_nodes"].sizes[:n_trees]
    tree = np.repeat(np.arange(n_trees), per_tree)
    lists = [table.columns[f"categories_{part}"] for part in ("nodes", "segments", "sizes")]
    if not all(np.array_equal(column.sizes[:n_trees], per_tree) for column in lists):
        raise ValueError("a tree's lists of categorical splits differ in length")
    node, offset, size = (as_type(column.values[: len(tree)], np.int32) for column in lists)
    node, offset, size = node.astype(np.int64), offset.astype(np.int64), size.astype(np.int64)
    if (
        ((node < 0) | (node >= np.diff(start)[tree])).any()
        or ((offset < 0) | (size < 0) | (offset + size > codes.sizes[tree])).any()
        or size.sum() > len(codes.values)
    ):
        raise ValueError("a categorical split points outside its tree")

    entry = np.full(start[-1], -1, np.int32)
    entry[start[tree] + node] = np.arange(len(tree))
    entry = entry[wanted]
    if entry.min() < 0 or size[entry].min() < 1:
        raise ValueError("a categorical split lists no categories")
    size, first = size[entry], (codes.start[tree] + offset)[entry]
    places = np.arange(size.sum()) + np.repeat(first - starts_of(size)[:-1], size)
    members = as_type(codes.values, np.int32)[places]
    if members.min() < 0 or members.max() >= _CODE_LIMIT:
        raise ValueError(f"a category code lies outside 0 to {_CODE_LIMIT - 1}")
    return size, members
