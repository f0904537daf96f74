"""Finds leaves, a band of rows at a time.

Most trees are *swept*, split by split. One that is too large for that is *descended*: the rows
that are still inside it all move down a level together.
"""

from typing import Any

import numpy as np

from ...arrays import Host
from ...binning import TILE, Binning
from .compiling import inlined
from .lanes import advance, aligned, pointer, prefetch
from .sharing import shared
from .sweeping import BAND, SCRATCH, WORDS, combine, compare, count_sets, has, sweep

MOST_SWEPT = 5000
"""The splits of the largest tree that is swept. Twelve codes of a category split count as one."""

# One int32 record per split.
_CODES, _CUT, _SET, _LEFT, _FIELDS = 0, 1, 2, 3, 5


def choose_swept(binning: Binning) -> Host:
    """Return (n_trees,) bool."""
    shape, categorical = binning.shape, np.flatnonzero(binning.set_start >= 0)
    tree = np.searchsorted(shape.split_start, categorical, "right") - 1
    codes = np.bincount(tree, binning.cut[categorical], shape.n_trees)
    return np.diff(shape.split_start) + codes / 12 <= MOST_SWEPT


def pack_splits(binning: Binning, splits: slice) -> Host:
    """Return the records that a descent reads."""
    fields = (binning.plane[splits] * TILE, binning.cut[splits], binning.set_start[splits])
    return np.column_stack([*fields, binning.shape.children[splits]]).astype(np.int32)


@shared
def walk(
    first_band: int,
    end_band: int,
    plan: tuple[Any, ...],
    trees: tuple[Host, ...],
    page: Host,
    leaves: Host,
    first_row: int,
) -> None:
    """``trees`` has split starts counted from the first tree's, ``swept``, records and members."""
    most_leaves, ladders, comparisons, steps, term_start, terms = plan
    split_start, swept, records, members = trees
    sets = aligned(count_sets(ladders, comparisons, most_leaves) * WORDS, np.uint64)
    sets[:WORDS] = ~np.uint64(0)
    scratch = aligned((SCRATCH + most_leaves) * WORDS, np.uint64)
    inside, tile_size, zero = (
        np.empty(2 * TILE, np.int32),
        page.shape[1] * TILE,
        leaves.dtype.type(0),
    )
    for band in range(first_band, end_band):
        n_tiles = min(BAND, len(page) - band * BAND)
        codes = advance(pointer(page), band * BAND * tile_size)
        common = advance(pointer(sets), most_leaves * WORDS)
        compare(codes, tile_size, n_tiles, ladders, comparisons, common, pointer(scratch))
        for tree in range(len(swept)):
            first, n_splits = split_start[tree], split_start[tree + 1] - split_start[tree]
            leaf = advance(pointer(leaves), tree * leaves.shape[1] + first_row + band * BAND * TILE)
            for ahead in range(0, BAND * TILE, 64):
                prefetch(leaf, BAND * TILE + ahead)
            if swept[tree]:
                own, start = advance(pointer(steps), 4 * first), term_start[tree]
                combine(advance(pointer(terms), start), term_start[tree + 1] - start, pointer(sets))
                sweep(own, n_splits, pointer(sets), pointer(scratch), zero, leaf, n_tiles * TILE)
                continue
            for tile in range(n_tiles):
                splits, own_codes = pointer(records[first]), advance(codes, tile * tile_size)
                own_leaf = advance(leaf, tile * TILE)
                _descend(
                    own_codes, splits, pointer(members), len(members), own_leaf, pointer(inside)
                )


@inlined
def _descend(
    codes: Any, splits: Any, members: Any, n_members: int, leaf: Any, scratch: Any
) -> None:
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
            if n_members:
                is_set = np.int64(split[_SET] >= 0)
                member = has(members, 4 * split[_SET] * is_set, code * is_set)
                right += (member - right) * is_set
            child = split[_LEFT + right]
            # Written whether or not it is a leaf, as a branch here would be a coin toss.
            leaf[row], rows[kept], node[kept] = ~child, row, child
            kept += child >= 0
        n_inside = kept


@shared
def name_leaves(
    first: int, end: int, leaves: Host, leaf_id: Host, leaf_start: Host, out: Host
) -> None:
    for tree in range(first, end):
        ids, leaf = advance(pointer(leaf_id), leaf_start[tree]), pointer(leaves[tree])
        named = pointer(out[tree])
        for row in range(out.shape[1]):
            named[row] = ids[leaf[row]]
