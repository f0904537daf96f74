"""Launches the kernels that turn rows into codes."""

from typing import Any

import numpy as np

from ...arrays import Array, Host, segment_of, starts_of
from ...binning import TILE, Binning, round_up
from ...forest import NEAR_ZERO
from ...inputs.blocks import Columns, SparseBlock
from .launch import Kernel
from .runtime import Runtime
from .shapes import LaunchShapes, ceil_divide
from .sources import Source, assemble
from .staging import Stager

_BATCH_BYTES = 128  # of each row, in a block of the dense kernel
_SMALLEST_CHUNK = 64 << 10
_SPARSE_ROWS, _THREADS_PER_ROW = 32, 8


def dense_source(value: np.dtype, code: np.dtype) -> Source:
    switches = {"TILE": TILE, "BATCH": _BATCH_BYTES // value.itemsize}
    return assemble("bin_dense", _types(value, code), switches)


def sparse_source(value: np.dtype, code: np.dtype) -> Source:
    switches = {"TILE": TILE, "ROWS": _SPARSE_ROWS, "THREADS_PER_ROW": _THREADS_PER_ROW}
    return assemble("bin_sparse", _types(value, code), switches)


class CudaBinner:
    def __init__(
        self, runtime: Runtime, stager: Stager, shapes: LaunchShapes, binning: Binning
    ) -> None:
        self._runtime, self._stager, self._binning = runtime, stager, binning
        self._largest_chunk = shapes.chunk_bytes
        self._dense: dict[np.dtype, Kernel] = {}
        self._sparse: dict[tuple[np.dtype, str], Kernel] = {}
        self._listed: dict[bytes, dict[str, Any]] = {}

    def __call__(self, rows: Columns | SparseBlock, page: Array, first_row: int) -> None:
        n_rows = rows.n_rows if isinstance(rows, SparseBlock) else rows.values.shape[0]
        if not 0 <= first_row <= page.shape[0] * TILE - n_rows:
            raise ValueError(f"{n_rows} rows from row {first_row} do not fit in the page.")
        if not n_rows or not self._binning.n_planes:
            return
        # A generator of batches may be suspended within a `with` that chose a device or stream.
        if not self._runtime.holds(page):
            raise ValueError(
                f"A batch of X came with GPU {page.device.id} selected, but the work runs on GPU "
                f"{self._runtime.card.index}. Yield each batch outside `with cupy.cuda.Device`."
            )
        with self._runtime.own_stream():
            self._bin(rows, n_rows, page, first_row)

    def _bin(self, rows: Columns | SparseBlock, n_rows: int, page: Array, first_row: int) -> None:
        if isinstance(rows, SparseBlock):
            self._bin_sparse(rows, page, first_row)
        elif self._runtime.holds(rows.values):
            strides = [stride // rows.values.dtype.itemsize for stride in rows.values.strides]
            self._bin_dense(rows.values, n_rows, strides, rows.features, page, first_row)
            # The rows' owner may now change them, from a stream that knows nothing of ours.
            self._runtime.stream.synchronize()
        else:
            self._bin_from_host(rows, page, first_row)

    def _chunk_bytes(self, page: Array) -> int:
        """Two chunks fit in the memory that the page's margins, of 8 bytes a row, will take."""
        return min(max(4 * page.shape[0] * TILE, _SMALLEST_CHUNK), self._largest_chunk)

    def _bin_from_host(self, rows: Columns, page: Array, first_row: int) -> None:
        used = np.unique(self._binning.planes_of(rows.features)[1])
        if not len(used):
            return
        # Picking columns costs more than sending them, unless it leaves most of them out.
        is_picked = 2 * len(used) < len(rows.features)
        features = rows.features[used] if is_picked else rows.features
        step = max(self._chunk_bytes(page) // (len(features) * rows.values.dtype.itemsize), 1)
        for start in range(0, rows.values.shape[0], step):
            run = self._runtime.download(rows.values[start : start + step])
            run = run[:, used] if is_picked else run
            # Sent in the order in which it lies, as the kernel transposes faster than the host.
            if abs(run.strides[0]) < abs(run.strides[1]):
                in_order, strides = run.T, [1, len(run)]
            else:
                in_order, strides = run, [len(features), 1]
            with self._stager.copies((in_order, run.dtype)) as (values,):
                self._bin_dense(values, len(run), strides, features, page, first_row + start)

    def _bin_dense(
        self,
        values: Array,
        n_rows: int,
        strides: list[int],
        features: Host,
        page: Array,
        first_row: int,
    ) -> None:
        dtype = values.dtype
        if dtype not in self._dense:
            source = dense_source(dtype, self._binning.dtype)
            self._dense[dtype] = self._runtime.kernel(source, **self._rules(dtype))
        kernel, listed = self._dense[dtype], self._list_planes(features)
        n_batches = ceil_divide(listed["n_listed"], _BATCH_BYTES // dtype.itemsize)
        kernel(
            ceil_divide(n_rows, TILE) * n_batches,
            TILE,
            _BATCH_BYTES * (TILE + 1),
            strided_values=values,
            row_stride=strides[0],
            column_stride=strides[1],
            n_rows=n_rows,
            is_row_major=len(features) > 1 and abs(strides[1]) < abs(strides[0]),
            page=page,
            first_row=first_row,
            **listed,
        )
        kernel.forget("strided_values", "page")

    def _list_planes(self, features: Host) -> dict[str, Any]:
        key = features.astype(np.int64).tobytes()
        if key not in self._listed:
            planes, columns = self._binning.planes_of(features)
            self._listed[key] = {
                "planes": self._runtime.upload(planes, np.int32),
                "columns": self._runtime.upload(columns, np.int32),
                "n_listed": len(planes),
            }
        return self._listed[key]

    def _bin_sparse(self, rows: SparseBlock, page: Array, first_row: int) -> None:
        matrix = rows.matrix
        kernel = self._sparse_kernel(matrix.dtype, rows.absent)
        row_start = matrix.indptr.astype(np.int64)
        bytes_before = row_start * (4 + matrix.dtype.itemsize) + 8 * np.arange(len(row_start))
        start, chunk_bytes = 0, self._chunk_bytes(page)
        while start < rows.n_rows:
            reach = np.searchsorted(bytes_before, bytes_before[start] + chunk_bytes, "right")
            stop = max(int(reach) - 1, start + 1)
            entries = slice(row_start[start], row_start[stop])
            with self._stager.copies(
                (row_start[start : stop + 1], np.int64),
                (matrix.indices[entries], np.int32),
                (matrix.data[entries], matrix.dtype),
            ) as (starts, features, values):
                kernel(
                    ceil_divide(stop - start, _SPARSE_ROWS),
                    _SPARSE_ROWS * _THREADS_PER_ROW,
                    row_start=starts,
                    features=features,
                    values=values,
                    n_rows=stop - start,
                    page=page,
                    first_row=first_row + start,
                )
            start = stop
        kernel.forget("row_start", "features", "values", "page")

    def _sparse_kernel(self, dtype: np.dtype, absent: float) -> Kernel:
        key = dtype, repr(absent)  # NaN does not equal itself
        if key not in self._sparse:
            binning, upload = self._binning, self._runtime.upload
            feature_start, planes = binning.feature_planes
            self._sparse[key] = self._runtime.kernel(
                sparse_source(dtype, binning.dtype),
                feature_start=upload(feature_start),
                planes=upload(planes, np.int32),
                absent_codes=upload(binning.codes_of_constant(absent), binning.dtype),
                **self._rules(dtype),
            )
        return self._sparse[key]

    def _rules(self, dtype: np.dtype) -> dict[str, Any]:
        """Return the arguments that say how values of this type become codes; see codes.cuh."""
        binning = self._binning
        first_edge, height, edges = _search_trees(binning.edge_start, _keys(binning.edges, dtype))
        near_zero = np.where(binning.zero_is_missing, _keys(np.array([NEAR_ZERO]), dtype), -1)
        rules = np.stack([first_edge, height, binning.missing_code, near_zero], axis=1)
        low, negated_high = _keys(np.array(binning.sentinel) * [1, -1], dtype).tolist()
        return {
            "plane_rules": self._runtime.upload(rules, np.int64),
            "edges": self._runtime.upload(edges),
            "sentinel_low": low,
            "sentinel_high": -negated_high,
            "n_planes": binning.n_planes,
        }


def _types(value: np.dtype, code: np.dtype) -> dict[str, Any]:
    return {"Value": value, "Key": f"i{value.itemsize}", "Code": code}


def _keys(bounds: Host, dtype: np.dtype) -> Host:
    """Return the least key that a value of this type must have to reach each bound.

    Keys are ordered as the values are, and the key of ``-x`` is minus that of ``x``. No value
    reaches NaN.
    """
    bits = round_up(bounds, dtype).view(f"i{dtype.itemsize}")
    largest = np.iinfo(bits.dtype).max
    size = bits & largest
    return np.where(np.isnan(bounds), largest, np.where(bits < 0, -size, size)).astype(bits.dtype)


def _search_trees(edge_start: Host, keys: Host) -> tuple[Host, Host, Host]:
    """Lay each plane's sorted keys out as a complete search tree: its start, height and nodes."""
    height = np.frexp(np.diff(edge_start))[1].astype(np.int64)
    start = starts_of(1 << height)
    plane = segment_of(edge_start)
    # In order, the nodes k levels above the bottom are those whose number ends in k zero bits.
    number = np.arange(len(keys)) - edge_start[plane] + 1
    position = (number + (1 << height[plane])) // (2 * (number & -number))
    nodes = np.full(start[-1], np.iinfo(keys.dtype).max, keys.dtype)
    nodes[start[plane] + position] = keys
    return start[:-1], height, nodes
