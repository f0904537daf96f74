"""Launches the kernels that turn sums into leaf values."""

import numpy as np

from ...arrays import Array
from ...leaf_rule import LeafRule
from ...tracing import Program, trace
from ..base import Trees
from .runtime import Runtime
from .shapes import LaunchShapes
from .sources import Source, assemble, constants_of

_THREADS = 256
_STATE_BYTES = 48  # of each node, in solve_top_down.cu


def trace_rule(rule: LeafRule) -> dict[str, Program]:
    programs = {"newton_step": trace(rule.step, 3)}
    if rule.top_down:
        programs["divide"] = trace(rule.divide, 8)
    return programs


def solve_source(programs: dict[str, Program]) -> Source:
    name = "solve_top_down" if "divide" in programs else "solve"
    return assemble(name, {}, {"THREADS": _THREADS, "STATE_BYTES": _STATE_BYTES}, programs)


class CudaSolver:
    def __init__(
        self, runtime: Runtime, shapes: LaunchShapes, rule: LeafRule, trees: Trees, sums: Array
    ) -> None:
        self._runtime, self._shape = runtime, rule.shape
        shape, upload, programs = rule.shape, runtime.upload, trace_rule(rule)
        arguments = {
            "sums": sums,
            "n_leaves": sums.shape[1],
            "leaf_start": trees.leaf_start,
            "rate": upload(rule.rate, np.float64),
            "offset": upload(rule.offset, np.float64),
            "leaf_lambda": upload(rule.node_lambda[shape.n_splits :], np.float64),
            "value": trees.value,
            **constants_of(programs),
        }
        self._shared_bytes, self._needs_scratch = 0, False
        self._scratch = runtime.cupy.empty(0, np.float64)
        if rule.top_down:
            state_bytes = _STATE_BYTES * (2 * shape.most_leaves - 1)
            in_shared = shapes.shared_solve and state_bytes <= runtime.card.shared_bytes_per_block
            self._shared_bytes, self._needs_scratch = state_bytes * in_shared, not in_shared
            arguments |= {
                "children": upload(shape.children, np.int32),
                "depth": upload(shape.depth, np.int32),
                "direction": upload(rule.direction, np.float64),
                "split_lambda": upload(rule.node_lambda[: shape.n_splits], np.float64),
                "in_shared": in_shared,
                "scratch": self._scratch,
            }
        self._kernel = runtime.kernel(solve_source(programs), **arguments)

    def __call__(self, span: range) -> None:
        scratch = {"scratch": self._scratch_for(span)} if self._needs_scratch else {}
        self._kernel(len(span), _THREADS, self._shared_bytes, first_tree=span.start, **scratch)

    def _scratch_for(self, span: range) -> Array:
        leaf_start = self._shape.leaf_start
        n_nodes = 2 * int(leaf_start[span.stop] - leaf_start[span.start]) - len(span)
        if self._scratch.nbytes < n_nodes * _STATE_BYTES:
            self._scratch = self._runtime.cupy.empty(n_nodes * _STATE_BYTES // 8, np.float64)
        return self._scratch
