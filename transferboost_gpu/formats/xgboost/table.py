"""The arrays of XGBoost's trees, held field by field so that no step loops over nodes."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ...arrays import Host, starts_of

FIELDS: dict[str, type[np.generic]] = {
    "base_weights": np.float32,
    "categories": np.int32,
    "categories_nodes": np.int32,
    "categories_segments": np.int64,
    "categories_sizes": np.int64,
    "default_left": np.uint8,
    "left_children": np.int32,
    "loss_changes": np.float32,
    "parents": np.int32,
    "right_children": np.int32,
    "split_conditions": np.float32,
    "split_indices": np.int32,
    "split_type": np.uint8,
    "sum_hessian": np.float32,
}
"""A tree's arrays in XGBoost's order, with the types that its loader insists on."""


@dataclass(frozen=True, eq=False)
class Column:
    """One field of many trees. Tree ``t`` owns ``values[start[t]:stop[t]]``."""

    values: Host
    start: Host
    stop: Host

    @classmethod
    def cut(cls, values: Host, starts: Host) -> "Column":
        return cls(values, starts[:-1], starts[1:])

    @property
    def sizes(self) -> Host:
        return self.stop - self.start

    def take(self, trees: Host) -> "Column":
        return Column(self.values, self.start[trees], self.stop[trees])


@dataclass(frozen=True, eq=False)
class TreeTable:
    """What stands in a model for its list of trees.

    Attributes
    ----------
    n_deleted : (n_trees,) int64 or None
        The nodes that pruning left unused. Needed only for writing.
    """

    columns: dict[str, Column]
    vector_leaves: bool = False
    n_deleted: Host | None = None
    n_features: int = 0

    @classmethod
    def from_records(cls, trees: list[dict[str, Any]]) -> "TreeTable":
        columns = {}
        for name in FIELDS.keys() & trees[0].keys() if trees else ():
            parts = [tree[name] for tree in trees]
            starts = starts_of(list(map(len, parts)))
            kind = np.float64 if FIELDS[name] is np.float32 else np.int64
            values = np.fromiter(chain.from_iterable(parts), kind, starts[-1])
            columns[name] = Column.cut(values, starts)
        leaf_sizes = (int(tree["tree_param"]["size_leaf_vector"]) for tree in trees)
        return cls(columns, vector_leaves=max(leaf_sizes, default=1) > 1)

    def parameters(self) -> list[dict[str, str]]:
        """Return each tree's ``tree_param``."""
        assert self.n_deleted is not None
        n_nodes = self.columns["left_children"].sizes
        return [
            {
                "num_deleted": str(deleted),
                "num_feature": str(self.n_features),
                "num_nodes": str(nodes),
                "size_leaf_vector": "1",
            }
            for deleted, nodes in zip(self.n_deleted.tolist(), n_nodes.tolist(), strict=True)
        ]


def as_type(values: Any, kind: type[np.generic]) -> Host:
    """Convert a list or array from a file, refusing integers that would change."""
    given = np.asarray(values)
    if given.ndim != 1 or given.dtype.kind not in "biuf":
        raise ValueError("a list of numbers holds something else")
    with np.errstate(all="ignore"):
        converted = given.astype(kind, copy=False)
    if kind is not np.float32 and not np.can_cast(given.dtype, kind) and (converted != given).any():
        raise ValueError("an index is out of range")
    return converted
