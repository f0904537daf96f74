"""Turns a forest's splits into tests on small integers.

A *plane* is one integer per row: how many of a sorted list of edges the row's value has reached.
The edges are the model's own thresholds, so nothing is lost. A numeric split goes right where the
code exceeds its cut, and a categorical one where the code's bit is set. Precision, missing values
and category ranges are all settled here, and no backend knows of them when it walks a tree.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Host, starts_of, unsigned_for
from .forest import NEAR_ZERO, Forest
from .shape import Shape

TILE = 256
"""Codes are stored as (n_tiles, n_planes, TILE), so that a run of rows is one run of memory."""


@dataclass(frozen=True, eq=False)
class Binning:
    """How values become codes, and codes become leaves.

    A value's code in plane ``p`` is ``missing_code[p]`` if it is NaN, lies within ``sentinel``,
    or, with ``zero_is_missing[p]``, is at most ``NEAR_ZERO`` in size. Otherwise it is the number
    of the plane's edges that are ``<=`` the value. A feature has one plane, or several if its
    splits disagree about missing values or have more edges than ``dtype`` can count. Two planes
    that differ over missing values usually get the same edges, so that one search serves both.

    Attributes
    ----------
    dtype : uint8, uint16 or uint32
    feature, missing_code, zero_is_missing : (n_planes,) int32, int32, bool
    edge_start : (n_planes + 1,) int64
    edges : (n_edges,) float64
        Ascending within a plane, whose last edge may be NaN, which no value reaches.
    sentinel
        The closed interval of values that count as missing; NaN at both ends if there is none.
    plane, cut : (n_splits,) int32
        A numeric split goes right if ``code > cut``. At a categorical split, ``cut`` is the
        largest code of the plane.
    set_start : (n_splits,) int64
        -1 at a numeric split. A categorical split goes right if bit ``code % 32`` of
        ``set_words[set_start + code // 32]`` is set.
    set_words : (n_words,) uint32
    """

    shape: Shape
    n_features: int
    dtype: np.dtype
    feature: Host
    missing_code: Host
    zero_is_missing: Host
    edge_start: Host
    edges: Host
    sentinel: tuple[float, float]
    plane: Host
    cut: Host
    set_start: Host
    set_words: Host

    @property
    def n_planes(self) -> int:
        return len(self.feature)

    @property
    def row_bytes(self) -> int:
        return self.n_planes * self.dtype.itemsize

    @cached_property
    def leaf_dtype(self) -> np.dtype:
        return unsigned_for(self.shape.most_leaves - 1)

    @cached_property
    def feature_planes(self) -> tuple[Host, Host]:
        """``(starts, planes)``: feature ``f`` has ``planes[starts[f]:starts[f + 1]]``."""
        counts = np.bincount(self.feature, minlength=self.n_features)
        return starts_of(counts), np.argsort(self.feature, kind="stable")

    def planes_of(self, features: Host) -> tuple[Host, Host]:
        """Return the planes of the given features, and for each its position in ``features``."""
        starts, planes = self.feature_planes
        position = np.repeat(np.arange(len(features)), starts[features + 1] - starts[features])
        within = np.arange(len(position)) - np.searchsorted(position, position)
        return planes[starts[features[position]] + within], position

    def codes(self, plane: int, values: Host) -> Host:
        """Bin some values: the definition that every backend must match."""
        values = values.astype(np.float64)
        edges = self.edges[self.edge_start[plane] : self.edge_start[plane + 1]]
        missing = self._is_missing(values, self.zero_is_missing[plane])
        return np.where(missing, self.missing_code[plane], np.searchsorted(edges, values, "right"))

    def codes_of_constant(self, value: float) -> Host:
        """Return the (n_planes,) int32 codes of one value, such as an absent sparse entry's."""
        reached = np.diff(starts_of(self.edges <= value)[self.edge_start])
        missing = self._is_missing(np.array(value), self.zero_is_missing)
        return np.where(missing, self.missing_code, reached).astype(np.int32)

    def _is_missing(self, values: Host, zero_is_missing: Host) -> Host:
        missing = np.isnan(values) | ((values >= self.sentinel[0]) & (values <= self.sentinel[1]))
        return missing | (zero_is_missing & (np.abs(values) <= NEAR_ZERO))


def round_up(values: Host, dtype: np.dtype) -> Host:
    """Return the least numbers of a float type that are not below ``values``.

    A row of that type reaches the result exactly when it reaches the value.
    """
    with np.errstate(over="ignore"):
        rounded = values.astype(dtype)
        return np.where(rounded < values, np.nextafter(rounded, dtype.type(np.inf)), rounded)


def plan_binning(forest: Forest, missing: float) -> Binning:
    n_splits = forest.shape.n_splits
    numeric, categorical = np.flatnonzero(~forest.categorical), np.flatnonzero(forest.categorical)
    sets = _plan_categories(forest, categorical)
    cuts = _plan_thresholds(forest, numeric, sets)

    plane, cut = np.empty((2, n_splits), np.int32)
    plane[numeric], cut[numeric] = cuts.plane, cuts.cut
    plane[categorical], cut[categorical] = sets.plane + len(cuts.feature), sets.cut
    set_start = np.full(n_splits, -1, np.int64)
    set_start[categorical] = _word_starts(sets.cut)[:-1]
    n_edges = np.concatenate([cuts.n_edges, sets.n_edges])
    missing_code = np.concatenate([cuts.missing_code, sets.missing_code]).astype(np.int32)
    edges = np.concatenate([cuts.edges, sets.edges])
    return Binning(
        shape=forest.shape,
        n_features=forest.n_features,
        dtype=unsigned_for(max(n_edges.max(initial=0), missing_code.max(initial=0))),
        feature=np.concatenate([cuts.feature, sets.feature]).astype(np.int32),
        missing_code=missing_code,
        zero_is_missing=np.concatenate([cuts.zero_is_missing, sets.zero_is_missing]),
        edge_start=starts_of(n_edges),
        edges=_least_rounding_to(edges) if forest.float32_rows else edges,
        sentinel=_sentinel(missing, forest.float32_rows),
        plane=plane,
        cut=cut,
        set_start=set_start,
        set_words=_right_going_sets(forest, categorical, sets),
    )


@dataclass(frozen=True, eq=False)
class _Planes:
    """The planes for one kind of split; ``plane`` and ``cut`` have an entry for each such split."""

    feature: Host
    zero_is_missing: Host
    missing_code: Host
    n_edges: Host
    edges: Host
    plane: Host
    cut: Host


def _plan_thresholds(forest: Forest, splits: Host, sets: _Planes) -> _Planes:
    values, rank = _rank(forest.threshold[splits])
    column = forest.feature[splits].astype(np.int64) * 2 + forest.zero_is_missing[splits]
    edges, split_edge = _list_edges(column, forest.missing_left[splits], rank, len(values))
    column, missing_left, rank = edges

    # One code can stand for "missing" in a run of edges if those that send missing values right
    # all lie below those that send them left. The sort order puts the former first.
    new_run = (np.diff(column, prepend=-1) != 0) | (np.diff(rank, prepend=0) <= 0)
    run_start = np.append(np.flatnonzero(new_run), len(rank))
    run_sizes = np.diff(run_start)

    def bytes_per_row(width: int) -> int:
        return width * (int(np.ceil(run_sizes / (256**width - 1)).sum()) + len(sets.feature))

    narrowest = unsigned_for(sets.missing_code.max(initial=0)).itemsize
    width = min((width for width in (1, 2, 4) if width >= narrowest), key=bytes_per_row)
    cut = (np.arange(len(rank)) - run_start[:-1].repeat(run_sizes)) % (256**width - 1)
    plane = np.cumsum(cut == 0) - 1
    plane_column = column[cut == 0]
    return _Planes(
        feature=plane_column // 2,
        zero_is_missing=plane_column % 2 == 1,
        missing_code=np.bincount(plane[~missing_left], minlength=len(plane_column)),
        n_edges=np.bincount(plane),
        edges=values[rank],
        plane=plane[split_edge],
        cut=cut[split_edge],
    )


def _list_edges(
    column: Host, missing_left: Host, rank: Host, n_ranks: int
) -> tuple[tuple[Host, Host, Host], Host]:
    """Return the distinct (column, missing_left, rank) in order, and each split's among them.

    A column that needs a plane for each direction of missing values gets all its thresholds in
    both, if a byte can count them.
    """
    bits = n_ranks.bit_length()
    keys, split_key = np.unique(column << bits | rank, return_inverse=True)
    column, rank, position = keys >> bits, keys & (2**bits - 1), np.arange(len(keys))
    starts = np.flatnonzero(np.diff(column, prepend=-1))
    sizes = np.diff(starts, append=len(keys))

    # Each column has a slot for each threshold that sends missing values right, then left.
    right_slot = position + starts.repeat(sizes)
    left_slot = right_slot + sizes.repeat(sizes)
    split_slot = right_slot[split_key] + missing_left * (left_slot - right_slot)[split_key]
    used = np.zeros(2 * len(keys), bool)
    used[split_slot] = True
    last_right = np.maximum.reduceat(used[right_slot] * (position + 1), starts) - 1
    first_left = np.minimum.reduceat(position + ~used[left_slot] * len(keys), starts)
    used |= ((last_right >= first_left) & (sizes < 256)).repeat(2 * sizes)

    slot_key, goes_left = np.empty(len(used), np.int64), np.zeros(len(used), bool)
    slot_key[right_slot] = slot_key[left_slot] = position
    goes_left[left_slot] = True
    key = slot_key[used]
    return (column[key], goes_left[used], rank[key]), (np.cumsum(used) - 1)[split_slot]


def _rank(thresholds: Host) -> tuple[Host, Host]:
    """Return the distinct thresholds, ascending with NaN last, and the position of each."""

    def reorder(bits: Host) -> Host:
        return bits ^ (bits >> 63) & (2**63 - 1)

    # One NaN makes NumPy sort floats several times slower, so their bits are sorted instead.
    plain = np.where(np.isnan(thresholds), np.nan, thresholds + 0.0)
    keys, rank = np.unique(reorder(plain.view(np.int64)), return_inverse=True)
    return reorder(keys).view(np.float64), rank


def _member_keys(forest: Forest) -> Host:
    features = np.repeat(forest.feature.astype(np.int64), np.diff(forest.member_start))
    return (features << 32) + forest.members


def _plan_categories(forest: Forest, splits: Host) -> _Planes:
    features, plane = np.unique(forest.feature[splits], return_inverse=True)
    members = np.unique(_member_keys(forest))
    keys = np.union1d(members, members + 1)
    n_edges = np.bincount(np.searchsorted(features, keys >> 32), minlength=len(features))
    edges = (keys & 0xFFFFFFFF).astype(np.float64)
    edges[edges == 0] = forest.category_floor
    never = np.zeros(len(features), bool)
    return _Planes(features, never, n_edges + 1, n_edges, edges, plane, (n_edges + 1)[plane])


def _word_starts(largest_code: Host) -> Host:
    return starts_of(largest_code // 32 + 1)


def _right_going_sets(forest: Forest, splits: Host, sets: _Planes) -> Host:
    word_start = _word_starts(sets.cut)
    edge_keys = np.repeat(sets.feature.astype(np.int64) << 32, sets.n_edges)
    edge_keys += np.maximum(sets.edges, 0).astype(np.int64)
    owner = np.repeat(np.arange(len(splits)), np.diff(forest.member_start)[splits])
    code = np.searchsorted(edge_keys, _member_keys(forest), "right")
    code -= starts_of(sets.n_edges)[sets.plane[owner]]

    missing_is_member = np.flatnonzero(forest.missing_left[splits] == forest.members_go_left)
    owner = np.concatenate([owner, missing_is_member])
    code = np.concatenate([code, sets.cut[missing_is_member]])
    words = np.zeros(word_start[-1], np.uint32)
    np.bitwise_or.at(words, word_start[owner] + code // 32, (1 << code % 32).astype(np.uint32))
    return ~words if forest.members_go_left else words


def _least_rounding_to(numbers: Host) -> Host:
    """Return the least float64 values whose float32 roundings reach these float32 numbers."""
    with np.errstate(over="ignore"):
        below = np.nextafter(numbers.astype(np.float32), np.float32(-np.inf)).astype(np.float64)
        # Rounding treats infinity as the number after the largest, 2**128.
        halfway = np.clip([below, numbers], -(2.0**128), 2.0**128).mean(axis=0)
        reaches = halfway.astype(np.float32) >= numbers
    return np.where(
        numbers == -np.inf, numbers, np.where(reaches, halfway, np.nextafter(halfway, np.inf))
    )


def _sentinel(missing: float, float32_rows: bool) -> tuple[float, float]:
    if math.isnan(missing):
        return math.nan, math.nan
    with np.errstate(over="ignore"):
        rounded = float(np.float32(missing))
    if not float32_rows and math.isinf(rounded):
        return missing, missing
    low, negated_high = _least_rounding_to(np.array([rounded, -rounded]))
    return float(low), float(-negated_high)
