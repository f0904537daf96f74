"""The trees of a model: read into a forest with every index checked, and joined back into text."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np

from ...arrays import Host, segment_of, starts_of, take_segments
from ...errors import ModelError
from ...forest import NEAR_ZERO, Forest
from ...shape import Shape, follow_links
from .header import Header
from .syntax import Lines, damaged, parse_lists

# The bits of decision_type, and the values of its two upper bits.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_MISSING_NONE, _MISSING_ZERO, _MISSING_NAN = range(3)

_ORDER = (
    *("num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type"),
    *("left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value"),
    *("internal_weight", "internal_count", "category_sets", "shrinkage"),
)


@dataclass(frozen=True, eq=False)
class Trees:
    """A model's trees. Arrays are in the order of the forest's shape.

    Attributes
    ----------
    split_id : (n_splits,) int64
        LightGBM's number of each split within its tree.
    leaf_value : (n_leaves,) float64
    shrinkage : (n_trees,) float64
    first_weight : float64
        The hessian sum of each leaf of the first round, which in a random forest is every leaf.
    first_gain : float64
        The gain of each split of the first tree; zeros if the model does not have them.
    text
        By field, each tree's checked text. A refit changes none of these fields.
    """

    forest: Forest
    split_id: Host
    leaf_value: Host
    shrinkage: Host
    first_weight: Host
    first_gain: Host
    text: dict[str, list[bytes]]


class _Fields:
    """Finds one field in all trees at once, and keeps the text of those that it has read."""

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self.text: dict[str, list[bytes]] = {}
        self.tree_line = lines.find("Tree=")

    @cached_property
    def all_trees(self) -> Host:
        return np.arange(len(self.tree_line))

    def read(
        self, field: str, dtype: type[np.generic], sizes: Host | int, trees: Host | None = None
    ) -> Host:
        """Return the numbers of a field that each of the trees, by default all, must have once."""
        found = self.lines.find(f"{field}=")
        owner = np.searchsorted(self.tree_line, found) - 1
        if trees is None:
            trees = self.all_trees
        else:
            chosen = np.zeros(len(self.tree_line), bool)
            chosen[trees] = True
            found, owner = found[chosen[owner]], owner[chosen[owner]]
        if not np.array_equal(owner, trees):
            raise damaged(f"a tree does not have exactly one {field}")
        self.text[field] = self.lines.values(found, f"{field}=")
        return parse_lists(field, self.text[field], dtype, sizes)


def parse_trees(lines: Lines, header: Header) -> Trees:
    fields = _Fields(lines)
    n_trees = len(fields.tree_line)
    if header.n_trees not in (None, n_trees) or n_trees % header.n_outputs:
        raise damaged(f"it has {n_trees} trees, which is not what its header says")
    if len(fields.lines.find("is_linear=1")):
        raise ModelError(
            "The model has linear leaves (linear_tree=True), which are not supported. "
            "Train it with constant leaves."
        )
    n_leaves = fields.read("num_leaves", np.int32, 1).astype(np.int64)
    if n_leaves.min() < 1:
        raise damaged("a tree has no leaves")
    # Reading this first proves that the file holds as many leaves as it claims.
    leaf_value = fields.read("leaf_value", np.float64, n_leaves)
    shrinkage = fields.read("shrinkage", np.float64, 1)
    if not (np.isfinite(leaf_value).all() and np.isfinite(shrinkage).all()):
        raise damaged("a leaf value or a shrinkage is not finite")

    shape, split_id, leaf_id = _read_links(fields, n_leaves - 1)
    split_order = np.repeat(shape.split_start[:-1], n_leaves - 1) + split_id
    leaf_order = np.repeat(shape.leaf_start[:-1], n_leaves) + leaf_id
    forest = _read_splits(fields, shape, split_order, leaf_id, len(header.names))
    text = {field: fields.text[field] for field in _ORDER if field in fields.text}
    del text["leaf_value"], text["shrinkage"]

    weight = _read_weights(fields, n_leaves[: n_trees if header.averages else header.n_outputs])
    gain = np.zeros(n_leaves[0] - 1)
    # Gains only refine the first learning rate, and LightGBM itself may write NaN among them.
    with suppress(ModelError):
        listed = fields.read("split_gain", np.float64, len(gain), np.arange(1))
        gain = listed[split_order[: len(gain)]]
    return Trees(
        forest,
        split_id,
        leaf_value[leaf_order],
        shrinkage,
        weight[leaf_order[: len(weight)]],
        np.nan_to_num(gain, posinf=0, neginf=0),
        text,
    )


def _read_links(fields: _Fields, n_splits: Host) -> tuple[Shape, Host, Host]:
    """Return the shape, and LightGBM's number for each of its splits and leaves."""
    # Within a tree, the nodes are its splits and then its leaves.
    node_start = starts_of(2 * n_splits + 1)
    split_start = starts_of(n_splits)
    size = np.repeat(n_splits.astype(np.int32), n_splits)
    first_node = np.repeat(node_start[:-1], n_splits)
    node = np.arange(len(size)) + np.repeat(node_start[:-1] - split_start[:-1], n_splits)
    links = np.full((2, node_start[-1]), -1, np.int32)
    for side, field in zip(links, ("left_child", "right_child"), strict=True):
        child = fields.read(field, np.int32, n_splits)
        if ((child >= size) | (~child > size)).any():
            raise damaged("a node link points outside its tree")
        side[node] = np.where(child >= 0, child, size + ~child)
    shape, split_node, leaf_node = follow_links(node_start, *links)
    if shape.n_splits != len(size):
        raise damaged("a tree has nodes that no link reaches")
    leaf_id = leaf_node - np.repeat(node_start[:-1] + n_splits, n_splits + 1)
    return shape, split_node - first_node, leaf_id.astype(np.int32)


def _read_splits(
    fields: _Fields, shape: Shape, order: Host, leaf_id: Host, n_features: int
) -> Forest:
    n_splits = np.diff(shape.split_start)
    feature = fields.read("split_feature", np.int32, n_splits)[order]
    if feature.min(initial=0) < 0 or feature.max(initial=0) >= n_features:
        raise damaged(f"a split uses a feature outside the model's {n_features}")
    decision = fields.read("decision_type", np.uint8, n_splits)[order]
    missing_type = decision >> 2
    if missing_type.max(initial=0) > _MISSING_NAN:
        raise damaged("a split has an unknown decision_type")
    categorical = (decision & _CATEGORICAL) != 0
    bound = fields.read("threshold", np.float64, n_splits)[order]
    member_start, members = _read_members(fields, shape, categorical, bound)
    # Where a split has no rule for missing values, NaN is compared as 0.
    missing_left = np.where(missing_type == _MISSING_NONE, bound >= 0, decision & _DEFAULT_LEFT > 0)
    return Forest(
        shape=shape,
        n_features=n_features,
        feature=feature,
        threshold=_least_value_going_right(bound),
        missing_left=missing_left & ~categorical,
        zero_is_missing=(missing_type == _MISSING_ZERO) & ~categorical,
        categorical=categorical,
        member_start=member_start,
        members=members,
        members_go_left=True,
        category_floor=float(np.nextafter(-1.0, 0.0)),
        float32_rows=False,
        leaf_id=leaf_id,
    )


def _least_value_going_right(bound: Host) -> Host:
    """LightGBM goes left if ``value <= bound``, once a value up to NEAR_ZERO in size is made 0."""
    with np.errstate(over="ignore", under="ignore"):
        threshold = np.nextafter(bound, np.inf)
    tiny = np.flatnonzero(np.abs(bound) <= NEAR_ZERO)
    threshold[tiny] = np.where(bound[tiny] < 0, -NEAR_ZERO, np.nextafter(NEAR_ZERO, np.inf))
    threshold[bound == np.inf] = np.nan
    return threshold


def _read_members(
    fields: _Fields, shape: Shape, categorical: Host, bound: Host
) -> tuple[Host, Host]:
    """Unpack the bit sets. A categorical split's threshold is the number of its set in its tree."""
    n_sets = fields.read("num_cat", np.int32, 1)
    splits = np.flatnonzero(categorical)
    tree = np.searchsorted(shape.split_start, splits, side="right") - 1
    if not np.array_equal(n_sets, np.bincount(tree, minlength=shape.n_trees)):
        raise damaged("a tree's num_cat is not its number of categorical splits")
    fields.text["category_sets"] = lines = [b""] * shape.n_trees
    member_start = np.zeros(shape.n_splits + 1, np.int64)
    if not len(splits):
        return member_start, np.zeros(0, np.int32)

    split_set = bound[splits] + starts_of(n_sets)[tree]
    outside = (
        (bound[splits] < 0)
        | (bound[splits] >= n_sets[tree])
        | (bound[splits] != np.rint(bound[splits]))
    )
    if outside.any() or len(np.unique(split_set)) != len(splits):
        raise damaged("a categorical split does not have a category set of its own")
    trees = np.flatnonzero(n_sets)
    edges = fields.read("cat_boundaries", np.int32, n_sets[trees] + 1, trees).astype(np.int64)
    edge_start = starts_of(n_sets[trees] + 1)
    n_words = np.delete(np.diff(edges), edge_start[1:-1] - 1)
    if edges[edge_start[:-1]].any() or n_words.min() < 0 or n_words.max() > 2**26:
        raise damaged("a tree's cat_boundaries do not rise from 0")
    words = fields.read("cat_threshold", np.uint32, edges[edge_start[1:] - 1], trees)
    for owner, *sets in zip(
        trees.tolist(), fields.text["cat_boundaries"], fields.text["cat_threshold"], strict=True
    ):
        lines[owner] = b"cat_boundaries=%b\ncat_threshold=%b\n" % tuple(sets)

    split_set = split_set.astype(np.int64)
    words = words[take_segments(starts_of(n_words), split_set)]
    word_start = starts_of(n_words[split_set])
    used = np.flatnonzero(words)
    bits = np.flatnonzero(
        np.unpackbits(words[used].astype("<u4").view(np.uint8), bitorder="little")
    )
    word = used[bits >> 5]
    member_split = segment_of(word_start)[word]
    member_start[splits + 1] = np.bincount(member_split, minlength=len(splits))
    members = 32 * (word - word_start[member_split]) + (bits & 31)
    return np.cumsum(member_start), members.astype(np.int32)


def _read_weights(fields: _Fields, n_leaves: Host) -> Host:
    """Return the leaf weights of the first trees. Lone leaves and old files have none."""
    weight = np.ones(n_leaves.sum())
    trees = np.flatnonzero(n_leaves > 1)
    for field in ("leaf_weight", "leaf_count"):
        if len(fields.lines.find(f"{field}=")):
            found = fields.read(field, np.float64, n_leaves[trees], trees)
            weight[np.repeat(n_leaves > 1, n_leaves)] = found
            break
    return weight.clip(1e-30, 1e30)


def format_trees(trees: Trees, chosen: Host, new_text: dict[str, list[bytes]]) -> list[bytes]:
    """Return the text of the chosen trees, which may repeat, with new fields among the kept."""
    numbers = chosen.tolist()
    text = {
        field: [kept[tree] for tree in numbers] for field, kept in trees.text.items()
    } | new_text
    fields = [field for field in _ORDER if field in text]
    template = "Tree=%d\n" + "".join(
        "%bis_linear=0\n" if field == "category_sets" else f"{field}=%b\n" for field in fields
    )
    rows = zip(range(len(numbers)), *(text[field] for field in fields), strict=True)
    return list(map(bytes.__mod__, repeat(f"{template}\n\n".encode()), rows))
