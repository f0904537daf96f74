"""The backend whose inner loops are the kernels in ``kernels/``."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...arrays import Array, Host
from ...binning import Binning
from ...leaf_rule import LeafRule
from ..base import Backend, Binner, Formula, Solver, Summer, Targets, Trees, Walker, Window
from .binner import CudaBinner
from .leaves import add_leaves, name_leaves
from .runtime import Runtime
from .shapes import LaunchShapes
from .solver import CudaSolver
from .staging import Stager
from .summer import CudaSummer
from .walker import CudaWalker


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, runtime: Runtime, shapes: LaunchShapes) -> None:
        self.place = f"cuda:{runtime.card.index}"
        self.xp = runtime.cupy
        self.rounds_per_check = shapes.rounds_per_check
        self.most_trees = shapes.trees_per_window
        self._runtime, self._shapes = runtime, shapes
        self._stager = Stager(runtime, shapes.copy_threads)

    def describe(self) -> str:
        return f"{self._runtime.card.name} ({self.place})"

    @contextmanager
    def activate(self) -> Iterator[None]:
        if self._runtime.is_active():
            with self._runtime.selected():
                yield
            return
        with self._runtime.activate():
            try:
                yield
            finally:
                self._stager.close()

    def free_memory(self) -> int:
        return self._runtime.free_memory()

    def upload(self, array: Host) -> Array:
        return self._runtime.upload(array)

    def download(self, array: Array) -> Host:
        return self._runtime.download(array)

    def wait(self) -> None:
        self._runtime.wait()

    def park(self, page: Array) -> Array:
        return self._runtime.pinned_copy(page) if self._runtime.holds(page) else page

    def binner(self, binning: Binning) -> Binner:
        return CudaBinner(self._runtime, self._stager, self._shapes, binning)

    def walker(self, binning: Binning) -> Walker:
        self._stager.close()  # Binning is over, and the margins will need its buffers' memory.
        return CudaWalker(self._runtime, self._stager, self._shapes, binning)

    def add_leaves(self, trees: Trees, window: Window, span: range, margin: Array) -> None:
        add_leaves(self._runtime, trees, window, span, margin)

    def name_leaves(self, window: Window, leaf_id: Array, leaf_start: Array, out: Array) -> None:
        run_bytes = min(self._shapes.chunk_bytes, window.leaves.nbytes // 8)
        name_leaves(self._runtime, window, leaf_id, leaf_start, out, run_bytes)

    def summer(
        self, formula: Formula, trees: Trees, targets: Targets, margin: Array, sums: Array
    ) -> Summer:
        return CudaSummer(self._runtime, self._shapes, formula, trees, targets, margin, sums)

    def solver(self, rule: LeafRule, trees: Trees, sums: Array) -> Solver:
        return CudaSolver(self._runtime, self._shapes, rule, trees, sums)
