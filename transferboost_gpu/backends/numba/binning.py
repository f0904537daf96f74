"""Bins rows by searching a tree of edges, sixteen edges to a comparison."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...arrays import Host, starts_of
from ...binning import TILE, Binning, round_up
from ...forest import NEAR_ZERO
from .compiling import inlined
from .lanes import advance, count_reached, load, pointer, pointer_at, prefetch
from .sharing import shared

_FAN = 16
_TABLES: WeakKeyDictionary[Binning, dict[np.dtype, tuple[Host, ...]]] = WeakKeyDictionary()


def search_tables(binning: Binning, dtype: np.dtype) -> tuple[Host, ...]:
    """Return what the loops below need to bin values of one float type."""
    tables = _TABLES.setdefault(binning, {})
    if dtype not in tables:
        tables[dtype] = _build_tables(binning, dtype)
    return tables[dtype]


def _build_tables(binning: Binning, dtype: np.dtype) -> tuple[Host, ...]:
    """The lowest level of a plane's tree is its edges, and each level above holds every sixteenth
    entry of the one below. Levels are padded with NaN, which no value reaches.
    """
    edges, n_edges = np.append(round_up(binning.edges, dtype), np.nan), np.diff(binning.edge_start)
    depth = max(-(-int(n_edges.max(initial=0)).bit_length() // 4), 2)
    strides = _FAN ** np.arange(depth)[::-1]
    sizes = (n_edges[:, None] // strides // _FAN + 1) * _FAN
    starts, per_plane = starts_of(sizes), sizes.sum(axis=1)
    stride = np.tile(strides, len(n_edges)).repeat(sizes.ravel())
    rank = (np.arange(1, starts[-1] + 1) - starts[:-1].repeat(sizes.ravel())) * stride - 1
    inside = rank < n_edges.repeat(per_plane)
    table = edges[np.where(inside, binning.edge_start[:-1].repeat(per_plane) + rank, -1)]
    low, high = round_up(np.array([binning.sentinel[0], -binning.sentinel[1]]), dtype)
    near_zero = np.where(binning.zero_is_missing, NEAR_ZERO, -1).astype(dtype)
    sentinel = np.array([low, -high], dtype)
    return (
        table.astype(dtype),
        starts[:-1].reshape(-1, depth),
        binning.missing_code,
        near_zero,
        sentinel,
        _find_twins(binning),
    )


def _find_twins(binning: Binning) -> Host:
    """Return (n_planes,) bool: the first of each pair that differs only in its missing code."""
    n_edges, edges = np.diff(binning.edge_start), binning.edges.view(np.int64)
    following = edges.take(np.arange(len(edges)) + n_edges.repeat(n_edges), mode="clip")
    n_unequal = np.diff(starts_of(edges != following)[binning.edge_start])
    traits = np.array([binning.feature, binning.zero_is_missing, n_edges])
    alike = (n_unequal == 0) & ~np.diff(traits, append=-1).any(axis=0)
    return alike & ~np.roll(alike, 1)


@inlined
def _search_two_levels(top: Any, bottom: Any, value: float) -> int:
    code = count_reached(top, value) * _FAN
    return code + count_reached(load(bottom, code, _FAN), value)


@inlined
def _search(table: Any, levels: Any, depth: int, value: float) -> int:
    code = _search_two_levels(load(table, levels[0], _FAN), advance(table, levels[1]), value)
    for level in range(2, depth):
        code = code * _FAN + count_reached(load(table, levels[level] + code * _FAN, _FAN), value)
    return code


@inlined
def _is_missing(value: float, near_zero: float, low: float, high: float) -> bool:
    return (not abs(value) > near_zero) | ((value >= low) & (value <= high))


@shared
def bin_dense(
    first_tile: int,
    end_tile: int,
    address: int,
    n_rows: int,
    row_stride: int,
    planes: Host,
    column_offset: Host,
    tables: tuple[Host, ...],
    page: Host,
    first_row: int,
) -> None:
    """Bin the rows that fall in some tiles, counted from ``first_row``'s. Strides are in items."""
    table, starts, missing_code, near_zero, sentinel, has_twin = tables
    source, depth, low, high = (
        pointer_at(address, table.dtype),
        starts.shape[1],
        sentinel[0],
        sentinel[1],
    )
    share = min(TILE * row_stride * table.itemsize // 64 // max(len(planes), 1), 32)
    for tile in range(first_row // TILE + first_tile, first_row // TILE + end_tile):
        start = max(tile * TILE, first_row)
        count = min((tile + 1) * TILE, first_row + n_rows) - start
        for position, plane in enumerate(planes):
            column = advance(source, (start - first_row) * row_stride + column_offset[position])
            codes = advance(pointer(page), (tile * page.shape[1] + plane) * TILE + start % TILE)
            levels = advance(pointer(starts), plane * depth)
            zero, missing = near_zero[plane], missing_code[plane]
            # A column of a row-major tile is too scattered for the processor to see it coming.
            following = advance(source, (start - first_row + TILE) * row_stride)
            for line in range(position * share, (position + 1) * share):
                prefetch(following, line * 64 // table.itemsize)
            if depth == 2 and zero < 0 and np.isnan(low):
                # The usual case, with nothing to do per value but two comparisons.
                if has_twin[plane]:
                    continue  # It is written with the next.
                top = load(pointer(table), levels[0], _FAN)
                bottom = advance(pointer(table), levels[1])
                if plane > 0 and has_twin[plane - 1]:
                    twin, twin_missing = advance(codes, -TILE), missing_code[plane - 1]
                    for row in range(count):
                        value = column[row * row_stride]
                        code = _search_two_levels(top, bottom, value)
                        codes[row] = code + missing * np.isnan(value)
                        twin[row] = code + twin_missing * np.isnan(value)
                else:
                    for row in range(count):
                        value = column[row * row_stride]
                        code = _search_two_levels(top, bottom, value)
                        codes[row] = code + missing * np.isnan(value)
            else:
                for row in range(count):
                    value = column[row * row_stride]
                    code = _search(pointer(table), levels, depth, value)
                    codes[row] = code + (missing - code) * _is_missing(value, zero, low, high)


@shared
def bin_sparse(
    first_tile: int,
    end_tile: int,
    matrix: tuple[Host, Host, Host],
    feature_planes: tuple[Host, Host],
    absent_code: Host,
    tables: tuple[Host, ...],
    page: Host,
    first_row: int,
) -> None:
    table, starts, missing_code, near_zero, sentinel, _ = tables
    (row_start, features, values), (plane_start, planes) = matrix, feature_planes
    depth, low, high = starts.shape[1], sentinel[0], sentinel[1]
    for tile in range(first_row // TILE + first_tile, first_row // TILE + end_tile):
        start = max(tile * TILE, first_row)
        end = min((tile + 1) * TILE, first_row + len(row_start) - 1)
        codes = advance(pointer(page), tile * page.shape[1] * TILE - tile * TILE)
        for plane, code in enumerate(absent_code):
            for row in range(start, end):
                codes[plane * TILE + row] = code
        for row in range(start, end):
            for entry in range(row_start[row - first_row], row_start[row - first_row + 1]):
                feature, value = features[entry], values[entry]
                for position in range(plane_start[feature], plane_start[feature + 1]):
                    plane = planes[position]
                    code = missing_code[plane]
                    if not _is_missing(value, near_zero[plane], low, high):
                        levels = advance(pointer(starts), plane * depth)
                        code = _search(pointer(table), levels, depth, value)
                    codes[plane * TILE + row] = code
