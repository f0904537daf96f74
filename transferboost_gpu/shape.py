"""How the nodes of many trees are linked, in one numbering for every library."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Host, segment_of, starts_of, take_segments
from .errors import ModelError


@dataclass(frozen=True, eq=False)
class Shape:
    """The links of a list of binary trees.

    A tree's splits are numbered breadth first. Its root starts as leaf 0, and split ``k``
    divides one leaf: the left part keeps the number and the right part becomes leaf ``k + 1``.
    A tree of ``m`` splits therefore has leaves ``0..m``.

    Attributes
    ----------
    split_start : (n_trees + 1,) int64
        Tree ``t`` owns splits ``split_start[t]:split_start[t + 1]``.
    children : (n_splits, 2) int32
        Left and right child within the tree: a split's number, or ``~leaf``.
    divided : (n_splits,) int32
        The leaf that each split divides.
    depth : (n_splits,) int32
        Zero at the root; never decreases within a tree.
    """

    split_start: Host
    children: Host
    divided: Host
    depth: Host

    @property
    def n_trees(self) -> int:
        return len(self.split_start) - 1

    @property
    def n_splits(self) -> int:
        return len(self.divided)

    @cached_property
    def leaf_start(self) -> Host:
        """(n_trees + 1,) int64: tree ``t`` owns leaves ``leaf_start[t]:leaf_start[t + 1]``."""
        return self.split_start + np.arange(len(self.split_start))

    @cached_property
    def most_leaves(self) -> int:
        return int(np.diff(self.leaf_start).max())

    @cached_property
    def split_tree(self) -> Host:
        return segment_of(self.split_start)

    @cached_property
    def child_nodes(self) -> Host:
        """(n_splits, 2) int64: the children's places in an array of all splits, then all leaves."""
        first_split = self.split_start[self.split_tree, None]
        first_leaf = first_split + (self.split_tree[:, None] + self.n_splits)
        return np.where(
            self.children >= 0, first_split + self.children, first_leaf + ~self.children
        )

    @cached_property
    def levels(self) -> list[Host]:
        """The splits of all trees at each depth, roots first."""
        depth = self.depth.astype(np.min_scalar_type(self.depth.max(initial=0)))
        ends = np.cumsum(np.bincount(depth))
        return np.split(np.argsort(depth, kind="stable"), ends[:-1])

    def sum_upward(self, leaf_totals: Host) -> Host:
        """Turn (..., n_leaves) totals into (..., n_splits + n_leaves): all splits, then leaves."""
        totals = np.empty((*leaf_totals.shape[:-1], self.n_splits + leaf_totals.shape[-1]))
        totals[..., self.n_splits :] = leaf_totals
        for level in reversed(self.levels):
            left, right = self.child_nodes.take(level, axis=0).T.copy()
            for row in totals.reshape(-1, totals.shape[-1]):
                row[level] = row[left] + row[right]
        return totals

    def take(self, trees: Host) -> "Shape":
        """Return the shape of the given trees, which may repeat."""
        if np.array_equal(trees, np.arange(self.n_trees)):
            return self
        splits = take_segments(self.split_start, trees)
        return Shape(
            starts_of(np.diff(self.split_start)[trees]),
            self.children[splits],
            self.divided[splits],
            self.depth[splits],
        )


def follow_links(node_start: Host, left: Host, right: Host) -> tuple[Shape, Host, Host]:
    """Walk all trees from their roots, check the links, and renumber the nodes.

    Tree ``t`` owns nodes ``node_start[t]:node_start[t + 1]``, and the first is its root. ``left``
    and ``right`` count from that root; ``left`` is -1 at a leaf. Nodes that no link reaches are
    dropped. Returns the shape and, for each of its splits and leaves, the node it came from.
    """
    sizes = np.diff(node_start)
    if len(sizes) == 0:
        raise ModelError("The model has no trees. Train it for at least one round.")
    if sizes.min() < 1:
        raise _damaged(int(sizes.argmin()), "it has no nodes")
    node_tree = segment_of(node_start)
    visit = np.full(len(left), -1)
    visit[node_start[:-1]] = 0
    levels = []
    nodes = node_start[:-1]
    while len(nodes := nodes[left[nodes] != -1]):
        tree = node_tree[nodes].repeat(2)
        links = np.stack([left[nodes], right[nodes]], axis=1).ravel()
        outside = (links < 0) | (links >= sizes[tree])
        if outside.any():
            raise _damaged(tree[outside.argmax()], "a node link points outside the tree")
        below = links + node_start[tree]
        repeated = visit[below] >= 0
        visit[below] = ticket = np.arange(len(below))
        repeated |= visit[below] != ticket
        if repeated.any():
            raise _damaged(tree[repeated.argmax()], "its node links loop or meet")
        levels.append((nodes, tree[::2], below))
        nodes = below
    return _renumber(node_start, left, levels)


def _renumber(
    node_start: Host, left: Host, levels: list[tuple[Host, Host, Host]]
) -> tuple[Shape, Host, Host]:
    n_trees = len(node_start) - 1
    counts = np.zeros(n_trees, np.int64)
    link = np.zeros(len(left), np.int32)
    leaf = np.zeros(len(left), np.int32)
    for nodes, tree, below in levels:
        in_level = np.bincount(tree, minlength=n_trees)
        link[nodes] = number = np.arange(len(nodes)) + (counts - starts_of(in_level)[:-1])[tree]
        leaf[below[::2]] = leaf[nodes]
        leaf[below[1::2]] = number + 1
        counts += in_level
    link = np.where(left == -1, ~leaf, link)

    split_start = starts_of(counts)
    leaf_start = split_start + np.arange(n_trees + 1)
    split_node = np.empty(split_start[-1], np.int64)
    leaf_node = np.empty(leaf_start[-1], np.int64)
    children = np.empty((2, split_start[-1]), np.int32)
    depth = np.empty(split_start[-1], np.int32)
    leaf_node[leaf_start[:-1]] = node_start[:-1]
    for level, (nodes, tree, below) in enumerate(levels):
        split = split_start[tree] + link[nodes]
        split_node[split] = nodes
        depth[split] = level
        children[0][split], children[1][split] = link[below[::2]], link[below[1::2]]
        # A deeper level overwrites the entry of a leaf that is divided again.
        leaf_node[leaf_start[tree].repeat(2) + leaf[below]] = below
    shape = Shape(split_start, np.ascontiguousarray(children.T), leaf[split_node], depth)
    return shape, split_node, leaf_node


def _damaged(tree: int, reason: str) -> ModelError:
    return ModelError(
        f"Tree {tree} of the model is damaged: {reason}. Save the model again from its library."
    )
