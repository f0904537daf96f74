"""How the nodes of many trees are linked, in one numbering for every library."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .arrays import Host, segment_of, starts_of, take_segments, unsigned_for
from .errors import ModelError


class Level(NamedTuple):
    """Some splits, and their children's places in an array of all splits, then all leaves."""

    splits: Host
    left: Host
    right: Host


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
        links, n_splits = self.children.ravel(), np.diff(self.split_start)
        first_split = self.split_start[:-1].repeat(2 * n_splits)
        to_leaves = (np.arange(self.n_trees) + self.n_splits).repeat(2 * n_splits)
        # The sign, spread over a word, picks out leaves without a branch that would be a coin toss.
        is_leaf = links >> 31
        return (first_split + (links ^ is_leaf) + (to_leaves & is_leaf)).reshape(-1, 2)

    @cached_property
    def levels(self) -> list[Level]:
        """The splits of all trees at each depth, roots first."""
        depth = self.depth.astype(unsigned_for(self.depth.max(initial=0)))
        splits = depth.argsort(kind="stable")
        left, right = self.child_nodes.take(splits, axis=0).T.copy()
        bounds = pairwise(starts_of(np.bincount(depth)).tolist())
        return [Level(splits[a:b], left[a:b], right[a:b]) for a, b in bounds]

    def sum_upward(self, leaf_totals: Host) -> Host:
        """Turn (..., n_leaves) totals into (..., n_splits + n_leaves): all splits, then leaves."""
        totals = np.empty((*leaf_totals.shape[:-1], self.n_splits + leaf_totals.shape[-1]))
        totals[..., self.n_splits :] = leaf_totals
        for row in totals.reshape(-1, totals.shape[-1]):
            for splits, left, right in reversed(self.levels):
                row[splits] = row[left] + row[right]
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
    root, size = node_start[:-1].repeat(sizes), sizes.repeat(sizes)
    is_split = left != -1
    # As unsigned numbers, negative links are too large as well.
    inside = np.maximum(left.astype(np.uint32), right.astype(np.uint32)) < size
    below = np.stack([root + left, root + right], axis=1)
    levels, reached = _descend(node_start, below, is_split & inside)

    visits = np.bincount(reached, minlength=len(left))
    for faulty, reason in [
        (is_split & ~inside & (visits > 0), "a node link points outside the tree"),
        (visits > 1, "its node links loop or meet"),
    ]:
        if faulty.any():
            raise _damaged(int(np.searchsorted(node_start, faulty.argmax(), "right")) - 1, reason)
    return _renumber(node_start, below, levels)


def _descend(node_start: Host, below: Host, leads_on: Host) -> tuple[list[Host], Host]:
    """Return the nodes that split at each depth, and all nodes as often as they were reached.

    It stops once some node must have been reached twice.
    """
    levels, reached, n_reached = [], [node_start[:-1]], 0
    for _ in range(np.diff(node_start).max()):
        nodes = reached[-1].compress(leads_on[reached[-1]])
        n_reached += len(reached[-1])
        if not len(nodes) or n_reached > len(below):
            break
        levels.append(nodes)
        reached.append(below.take(nodes, axis=0).ravel())
    return levels, np.concatenate(reached)


def _renumber(node_start: Host, below: Host, levels: list[Host]) -> tuple[Shape, Host, Host]:
    """``levels`` has the nodes that split at each depth."""
    n_trees, roots = len(node_start) - 1, node_start[:-1]
    nodes = np.concatenate([roots[:0], *levels])
    tree = np.arange(n_trees, dtype=unsigned_for(n_trees)).repeat(np.diff(node_start))[nodes]
    order, counts = tree.argsort(kind="stable"), np.bincount(tree, minlength=n_trees)
    split_node, split_start = nodes[order], starts_of(counts)
    depth = np.arange(len(levels), dtype=np.int32).repeat(list(map(len, levels)))[order]
    number = np.arange(len(nodes)) - split_start[:-1].repeat(counts)
    children = below.take(split_node, axis=0)

    leaf, left = np.zeros(len(below), np.int32), below[:, 0]
    leaf[children[:, 1]] = number + 1
    for level in levels:
        leaf[left[level]] = leaf[level]
    link = ~leaf
    link[split_node] = number
    shape = Shape(split_start, link[children], leaf[split_node], depth)

    # Every leaf is a child, or the root of a tree without splits.
    ends = np.flatnonzero(shape.children < 0)
    leaf_node = roots.repeat(counts + 1)
    places = shape.leaf_start[:-1].repeat(counts + (counts > 0)) + ~shape.children.take(ends)
    leaf_node[places] = children.take(ends)
    return shape, split_node, leaf_node


def _damaged(tree: int, reason: str) -> ModelError:
    return ModelError(
        f"Tree {tree} of the model is damaged: {reason}. Save the model again from its library."
    )
