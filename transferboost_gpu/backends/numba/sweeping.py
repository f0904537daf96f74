"""Finds leaves with one bit for each row, for trees of up to a few thousand leaves.

A *set* holds a bit for each row of a band. A split takes the rows that go right out of one leaf's
set and makes them another's, which is a few vector statements for the whole band. The rows that
go right are ``a | (b & c)`` for three sets that many splits share:

- A plane that many splits test gets a *ladder*: for each 4-bit digit of its code, the 16 sets
  ``digit > j``. A code exceeds a cut if its high digit does, or reaches it while the low one does.
- Any other numeric split has the set ``code > cut`` itself.
- A categorical split has the XOR of those sets over the cuts at which membership changes.
"""

from typing import Any

import numpy as np

from ...arrays import Host
from ...binning import TILE
from .compiling import inlined, kernel
from .lanes import (
    above,
    advance,
    both,
    differ,
    either,
    filled,
    from_bits,
    load,
    pointer,
    prefetch,
    replace,
    store,
    to_bits,
    without,
)

BAND = 2
"""Tiles at a time."""

_TILE_WORDS = TILE // 64
WORDS = BAND * _TILE_WORDS
"""The size of a set. Sets are named by the position of their first word."""

SCRATCH = 16
"""Sets that ``sweep`` needs besides one for each leaf."""

_LADDER = 33  # the low digit's sets, the set of all rows, the high digit's sets
_LEAST_USES = 10  # of a plane, for its ladder to cost less than separate comparisons


@kernel
def plan_sets(
    splits: tuple[Host, ...], split_start: Host, swept: Host, edge_start: Host, members: Host
) -> tuple[Any, ...]:
    """Plan the sets for the trees that ``split_start`` and ``swept`` describe.

    Returns the leaves of the largest swept tree; the planes with ladders; (plane, cut) of each
    comparison; (a, b, c, divided leaf) of each split; where each tree's XOR lists start; and those
    lists, each ended by ``~target``. Sets lie in this order: all rows, room for one tree's
    categorical splits, ladders, comparisons.
    """
    plane, cut, set_start, divided = splits
    n_planes, first = len(edge_start) - 1, split_start[0]
    uses, n_terms, most_leaves = np.zeros(n_planes, np.int64), 0, 1
    for tree in range(len(swept)):
        for split in range(split_start[tree], split_start[tree + 1] if swept[tree] else 0):
            uses[plane[split]] += set_start[split] < 0
            n_terms += 0 if set_start[split] < 0 else cut[split] + 2
            most_leaves = max(most_leaves, split - split_start[tree] + 2)

    ladders, ladder_of, n_ladders = np.empty(n_planes, np.int64), np.zeros(n_planes, np.int64), 0
    for number in range(n_planes):
        if uses[number] >= _LEAST_USES and edge_start[number + 1] - edge_start[number] < 256:
            ladders[n_ladders], ladder_of[number] = number, most_leaves + n_ladders * _LADDER
            n_ladders += 1

    # A plane has at most one more cut than it has edges.
    set_of = np.zeros(edge_start[-1] + n_planes, np.int64)
    comparisons = np.empty((len(set_of), 2), np.int64)
    n_sets = first_comparison = most_leaves + n_ladders * _LADDER

    steps = np.empty((split_start[-1] - first, 4), np.int32)
    term_start, terms = np.zeros(len(split_start), np.int64), np.empty(n_terms, np.int32)
    n_terms = 0
    for tree in range(len(swept)):
        target = 1
        for split in range(split_start[tree], split_start[tree + 1] if swept[tree] else 0):
            own, limit, start = plane[split], cut[split], 4 * set_start[split]
            own_sets = advance(pointer(set_of), edge_start[own] + own)
            if ladder_of[own]:
                b, c = ladder_of[own] + 16 + (limit >> 4), ladder_of[own] + (limit & 15)
                a = b + 1
            elif start < 0:
                n_sets += _add(own, limit, own_sets, comparisons, first_comparison, n_sets)
                a = b = c = own_sets[limit]
            else:
                if has(members, start, 0):
                    terms[n_terms], n_terms = 0, n_terms + 1
                for code in range(limit):
                    if has(members, start, code) != has(members, start, code + 1):
                        n_sets += _add(own, code, own_sets, comparisons, first_comparison, n_sets)
                        terms[n_terms], n_terms = own_sets[code] * WORDS, n_terms + 1
                terms[n_terms], n_terms = ~(target * WORDS), n_terms + 1
                a = b = c = target
                target += 1
            step = advance(pointer(steps), 4 * (split - first))
            step[0], step[1], step[2] = a * WORDS, b * WORDS, c * WORDS
            step[3] = divided[split] * WORDS
        term_start[tree + 1] = n_terms
    used = comparisons[: n_sets - first_comparison]
    return most_leaves, ladders[:n_ladders], used, steps, term_start, terms


@inlined
def _add(plane: int, cut: int, set_of: Any, comparisons: Host, first: int, n_sets: int) -> int:
    """List the comparison ``code > cut`` as set ``n_sets`` unless it has one. Return 1 if new."""
    if set_of[cut]:
        return 0
    comparisons[n_sets - first, 0], comparisons[n_sets - first, 1] = plane, cut
    set_of[cut] = n_sets
    return 1


@inlined
def has(members: Any, start: Any, code: Any) -> Any:
    return (np.int64(members[start + (code >> 3)]) >> (code & 7)) & 1


@inlined
def count_sets(ladders: Host, comparisons: Host, most_leaves: int) -> int:
    return most_leaves + len(ladders) * _LADDER + len(comparisons)


@inlined
def compare(
    codes: Any, tile_size: int, n_tiles: int, ladders: Host, comparisons: Host, sets: Any, bits: Any
) -> None:
    """Fill a band's ladders and comparisons, which begin at ``sets``. ``bits`` is scratch."""
    everything = filled(~np.uint64(0), WORDS)
    for plane in ladders:
        for tile in range(n_tiles):
            for word in range(_TILE_WORDS):
                code = _read(codes, tile_size, tile, plane, word)
                own = advance(bits, tile * _TILE_WORDS + word)
                for bit in range(8):
                    own[bit * WORDS] = to_bits(above(both(code, 1 << bit), 0))
        _ladder(bits, sets)
        store(sets, 16 * WORDS, everything)
        _ladder(advance(bits, 4 * WORDS), advance(sets, 17 * WORDS))
        sets = advance(sets, _LADDER * WORDS)
    for number in range(len(comparisons)):
        plane, cut = comparisons[number, 0], comparisons[number, 1]
        for tile in range(n_tiles):
            for word in range(_TILE_WORDS):
                code = _read(codes, tile_size, tile, plane, word)
                sets[number * WORDS + tile * _TILE_WORDS + word] = to_bits(above(code, cut))


@inlined
def _read(codes: Any, tile_size: int, tile: int, plane: int, word: int) -> Any:
    """Return 64 codes, and send for those that the next band will read in their place."""
    position = tile * tile_size + plane * TILE + 64 * word
    prefetch(codes, position + BAND * tile_size)
    return load(codes, position, 64)


@inlined
def _ladder(bits: Any, sets: Any) -> None:
    """From the sets of a digit's four bits, make ``digit > j`` for ``j`` from 0 to 15."""
    for rung in range(16):
        exceeds = filled(np.uint64(0), WORDS)
        for bit in range(4):
            rows = load(bits, bit * WORDS, WORDS)
            exceeds = both(rows, exceeds) if rung >> bit & 1 else either(rows, exceeds)
        store(sets, rung * WORDS, exceeds)


@inlined
def combine(terms: Any, n_terms: int, sets: Any) -> None:
    """Fill the sets of one tree's categorical splits."""
    rows = filled(np.uint64(0), WORDS)
    for number in range(n_terms):
        if terms[number] >= 0:
            rows = differ(rows, load(sets, terms[number], WORDS))
        else:
            store(sets, ~terms[number], rows)
            rows = filled(np.uint64(0), WORDS)


@inlined
def sweep(
    steps: Any, n_splits: int, sets: Any, scratch: Any, zero: Any, leaf: Any, n_rows: int
) -> None:
    """Write the leaves of a band's rows in one tree. ``zero`` has the type of a leaf number."""
    digits, inside = scratch, advance(scratch, SCRATCH * WORDS)
    store(inside, 0, load(sets, 0, WORDS))
    for split in range(n_splits):
        step = advance(steps, 4 * split)
        a, b, c, divided = step[0], step[1], step[2], step[3]
        right = either(load(sets, a, WORDS), both(load(sets, b, WORDS), load(sets, c, WORDS)))
        rows = load(inside, divided, WORDS)
        store(inside, divided, without(rows, right))
        store(inside, (split + 1) * WORDS, both(rows, right))

    # The upper half of the leaves have the top bit of their numbers set. Folding them onto the
    # lower half leaves the same question for the next bit.
    n_leaves, n_digits = n_splits + 1, 0
    while 1 << n_digits < n_leaves:
        n_digits += 1
    for digit in range(n_digits - 1, -1, -1):
        half, ones = 1 << digit, filled(np.uint64(0), WORDS)
        for lower in range(n_leaves - half):
            rows = load(inside, (half + lower) * WORDS, WORDS)
            ones = either(ones, rows)
            store(inside, lower * WORDS, either(load(inside, lower * WORDS, WORDS), rows))
        store(digits, digit * WORDS, ones)
        n_leaves = half

    for word in range(n_rows // 64):
        numbers = filled(zero, 64)
        for digit in range(n_digits):
            ones = from_bits(digits[digit * WORDS + word])
            numbers = either(numbers, replace(filled(zero, 64), ones, 1 << digit))
        store(leaf, 64 * word, numbers)
