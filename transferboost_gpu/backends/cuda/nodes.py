"""Packs a binning's trees into the nodes that ``walk.cu`` reads, and describes."""

import weakref
from dataclasses import dataclass

import numpy as np

from ...arrays import Host
from ...binning import Binning
from ...errors import DeviceError


@dataclass(frozen=True)
class NodeFormat:
    """A signed integer of ``n_bytes``; the child has the bits that the cut and plane leave."""

    n_bytes: int
    cut_bits: int
    plane_bits: int


COMPACT = NodeFormat(4, cut_bits=8, plane_bits=10)
WIDE = NodeFormat(8, cut_bits=16, plane_bits=23)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Tree ``t`` owns ``words[start[t]:start[t + 1]]``. Categorical planes come last."""

    format: NodeFormat
    words: Host
    start: Host
    first_set_plane: int


# Packing a large model takes as long as hundreds of rounds, and a loaded one is refitted often.
_packed: weakref.WeakKeyDictionary[Binning, Nodes] = weakref.WeakKeyDictionary()


def pack_nodes(binning: Binning, compact: bool) -> Nodes:
    node_format = _choose_format(binning, compact)
    nodes = _packed.get(binning)
    if nodes is None or nodes.format != node_format:
        nodes = _packed[binning] = _pack(binning, node_format)
    return nodes


def _choose_format(binning: Binning, compact: bool) -> NodeFormat:
    largest_code = max(
        np.diff(binning.edge_start).max(initial=0), binning.missing_code.max(initial=0)
    )
    cut_bits = max(int(largest_code).bit_length(), 1)
    child_bits = (2 * binning.shape.most_leaves - 1).bit_length()
    plane_bits = max(binning.n_planes - 1, 0).bit_length()
    for option in [COMPACT] * compact + [WIDE, NodeFormat(8, cut_bits, plane_bits)]:
        fits_children = child_bits + option.cut_bits + option.plane_bits < 8 * option.n_bytes
        if fits_children and cut_bits <= option.cut_bits and plane_bits <= option.plane_bits:
            return option
    raise DeviceError(
        f"A tree of {binning.shape.most_leaves} leaves over {binning.n_planes} columns of up to "
        f"{largest_code} thresholds does not fit the GPU's 64-bit nodes. Pass device='cpu'."
    )


def _pack(binning: Binning, node_format: NodeFormat) -> Nodes:
    shape, dtype = binning.shape, np.dtype(f"i{node_format.n_bytes}")
    tree = shape.split_tree
    first_split = shape.split_start[tree]
    left_child = (2 * (np.arange(shape.n_splits) - first_split) + 1).astype(dtype)
    categorical = binning.set_start >= 0
    splits = ((left_child + 1) << node_format.cut_bits) - 1 - np.where(categorical, 0, binning.cut)
    splits = (splits << node_format.plane_bits) + binning.plane

    start = 2 * shape.split_start + np.arange(shape.n_trees + 1)
    words = np.full(start[-1], ~0, dtype)
    divided = np.flatnonzero(np.diff(shape.split_start))
    words[start[divided]] = splits[shape.split_start[divided]]
    is_child = np.ones(len(words), bool)
    is_child[start[:-1]] = False
    links = shape.children
    linked = splits.take(first_split[:, None] + links, mode="clip")
    words[is_child] = np.where(links < 0, links, linked).ravel()

    first_set_plane = binning.plane[categorical].min(initial=binning.n_planes)
    return Nodes(node_format, words, start, int(first_set_plane))
