"""Launches the kernels that read a window's leaves: to add their values, or to name them."""

import functools
from typing import Any

import numpy as np

from ...arrays import Array
from ..base import Trees, Window
from .runtime import Runtime
from .shapes import ceil_divide
from .sources import Source, assemble

QUAD = 4
"""The rows that one thread takes."""

_THREADS = 256


@functools.cache
def add_source(leaf: np.dtype, many_outputs: bool) -> Source:
    switches = {"THREADS": _THREADS, "MANY_OUTPUTS": many_outputs}
    return assemble("add_leaves", {"Leaf": leaf}, switches)


def name_source(leaf: np.dtype) -> Source:
    return assemble("name_leaves", {"Leaf": leaf}, {"THREADS": _THREADS})


def tree_arguments(trees: Trees) -> dict[str, Any]:
    return {
        "source_tree": trees.source_tree,
        "output": trees.output,
        "leaf_start": trees.leaf_start,
        "value": trees.value,
    }


def window_arguments(trees: Trees, window: Window, n_rows: int, *spans: range) -> dict[str, Any]:
    """Check that the window covers these rows and spans of trees, which a kernel cannot."""
    source_tree, stride = trees.layout.source_tree, window.leaves.shape[1]
    covered = window.trees
    for span in filter(None, spans):
        if source_tree[span.start] < covered.start or source_tree[span.stop - 1] >= covered.stop:
            raise ValueError(f"The window of trees {covered} does not cover {span}.")
    if stride < n_rows or stride % QUAD:
        raise ValueError(f"The window has {stride} rows, not {n_rows} padded to whole tiles.")
    return {"leaves": window.leaves, "leaves_stride": stride, "window_start": covered.start}


def add_leaves(runtime: Runtime, trees: Trees, window: Window, span: range, margin: Array) -> None:
    if not span:
        return
    n_outputs, n_rows = margin.shape
    runtime.kernel(add_source(window.leaves.dtype, n_outputs > 1))(
        ceil_divide(n_rows, QUAD * _THREADS),
        _THREADS,
        begin=span.start,
        end=span.stop,
        margins=margin,
        n_rows=n_rows,
        **tree_arguments(trees),
        **window_arguments(trees, window, n_rows, span),
    )


def name_leaves(
    runtime: Runtime, window: Window, leaf_id: Array, leaf_start: Array, out: Array, run_bytes: int
) -> None:
    """Write straight to ``out`` if a kernel can, and otherwise in runs of about ``run_bytes``."""
    n_trees, n_rows = len(window.trees), out.shape[1]
    row_blocks = ceil_divide(n_rows, QUAD * _THREADS)
    kernel = runtime.kernel(
        name_source(window.leaves.dtype),
        leaves_stride=window.leaves.shape[1],
        leaf_id=leaf_id,
        n_rows=n_rows,
        row_blocks=row_blocks,
    )
    is_direct = runtime.holds(out) and out.flags.c_contiguous
    step = max(n_trees if is_direct else run_bytes // max(4 * n_rows, 1), 1)
    for start in range(0, n_trees, step):
        target = out[start : min(start + step, n_trees)]
        names = target if is_direct else runtime.cupy.empty(target.shape, np.int32)
        kernel(
            row_blocks * target.shape[0],
            _THREADS,
            leaves=window.leaves[start:],
            leaf_start=leaf_start[window.trees.start + start :],
            names=names,
        )
        kernel.forget("names")
        if isinstance(out, np.ndarray) and target.flags.c_contiguous:
            names.get(out=target)
        elif not is_direct:
            target[...] = runtime.download(names) if isinstance(out, np.ndarray) else names
