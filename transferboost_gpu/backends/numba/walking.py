"""Finds leaves, a tile of rows at a time.

A small tree is *swept*: every split is one vector statement over the whole tile. A large one is
*descended*: the rows that are still inside it all move down a level together.
"""

from typing import Any

import numpy as np

from ...arrays import Host
from ...binning import TILE, Binning
from .compiling import inlined, kernel
from .lanes import (
    above,
    advance,
    both,
    equal,
    filled,
    load,
    low_bytes,
    pointer,
    replace,
    shift_left,
    store,
)

# One int32 record per split.
_CODES, _CUT, _SET, _DIVIDED, _LEFT, _RIGHT, _LEVEL_END, _FIELDS = 0, 1, 2, 3, 4, 5, 6, 8


def pack_splits(binning: Binning) -> tuple[Host, ...]:
    shape = binning.shape
    new_level = np.flatnonzero(np.diff(shape.depth + (shape.split_tree << 32), append=-1)) + 1
    level_end = np.repeat(new_level, np.diff(new_level, prepend=0))
    splits = np.zeros((shape.n_splits, _FIELDS), np.int32)
    splits[:, _CODES] = binning.plane * TILE
    splits[:, _CUT] = binning.cut
    splits[:, _SET] = binning.set_start
    splits[:, _DIVIDED] = shape.divided
    splits[:, _LEFT : _RIGHT + 1] = shape.children
    splits[:, _LEVEL_END] = level_end - shape.split_start[shape.split_tree]

    # Testing a set costs a sweep about as much as one numeric split for every twelve codes.
    effort = np.where(binning.set_start < 0, 1, 3 + binning.cut // 12) * binning.dtype.itemsize
    swept = np.bincount(shape.split_tree, effort, shape.n_trees) <= 1500
    swept &= np.diff(shape.split_start) <= 255
    return splits, shape.split_start, swept, binning.set_words.astype("<u4").view(np.uint8)


@kernel
def walk(
    first_tile: int,
    end_tile: int,
    packed: tuple[Host, ...],
    page: Host,
    trees: tuple[int, int],
    leaves: Host,
    first_row: int,
) -> None:
    splits, split_start, swept, sets = packed
    scratch = np.empty(2 * TILE, np.int32)
    for tile in range(first_tile, end_tile):
        codes = advance(pointer(page), tile * page.shape[1] * TILE)
        for tree in range(trees[0], trees[1]):
            row = (tree - trees[0]) * leaves.shape[1] + first_row + tile * TILE
            own = advance(pointer(splits), split_start[tree] * _FIELDS)
            if swept[tree]:
                n_splits = split_start[tree + 1] - split_start[tree]
                store(pointer(leaves), row, _sweep(codes, own, n_splits, pointer(sets)))
            else:
                _descend(codes, own, pointer(sets), advance(pointer(leaves), row), pointer(scratch))


@inlined
def _sweep(codes: Any, splits: Any, n_splits: int, sets: Any) -> Any:
    leaf = filled(np.uint8(0), TILE)
    first = 0
    while first < n_splits:
        # Splits of one level divide different leaves, so none need wait for another's result.
        before, end = leaf, splits[first * _FIELDS + _LEVEL_END]
        for number in range(first, end):
            split = advance(splits, number * _FIELDS)
            code = load(codes, split[_CODES], TILE)
            if split[_SET] < 0:
                moves = both(equal(before, split[_DIVIDED]), above(code, split[_CUT]))
                leaf = replace(leaf, moves, number + 1)
            else:
                members = advance(sets, 4 * split[_SET])
                eight = filled(members[0], TILE)
                for byte in range(1, split[_CUT] // 8 + 1):
                    eight = replace(eight, above(code, 8 * byte - 1), members[byte])
                right = above(both(eight, shift_left(1, both(low_bytes(code), 7))), 0)
                leaf = replace(leaf, both(equal(before, split[_DIVIDED]), right), number + 1)
        first = end
    return leaf


@inlined
def _descend(codes: Any, splits: Any, sets: Any, leaf: Any, scratch: Any) -> None:
    rows, node = scratch, advance(scratch, TILE)
    for row in range(TILE):
        rows[row], node[row] = row, 0
    n_inside = TILE
    while n_inside:
        kept = 0
        for position in range(n_inside):
            row, split = rows[position], advance(splits, node[position] * _FIELDS)
            code = np.int64(codes[split[_CODES] + row])
            right = np.int64(code > split[_CUT])
            if split[_SET] >= 0:
                right = (sets[4 * split[_SET] + (code >> 3)] >> (code & 7)) & 1
            child = split[_LEFT + right]
            # Written whether or not it is a leaf, as a branch here would be a coin toss.
            leaf[row], rows[kept], node[kept] = ~child, row, child
            kept += child >= 0
        n_inside = kept


@kernel
def name_leaves(
    first: int, end: int, leaves: Host, leaf_id: Host, leaf_start: Host, out: Host
) -> None:
    for tree in range(first, end):
        ids, leaf = advance(pointer(leaf_id), leaf_start[tree]), pointer(leaves[tree])
        named = pointer(out[tree])
        for row in range(out.shape[1]):
            named[row] = ids[leaf[row]]
