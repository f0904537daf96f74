"""Times the CUDA path beside the libraries and plain CuPy, and checks every result.

python -m benchmarks.gpu            the headline figures
python -m benchmarks.gpu --sweep    each launch shape in turn
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import transferboost_gpu as tb
from transferboost_gpu.backends.cuda import LaunchShapes, using_shapes
from transferboost_gpu.cores import count_threads

from . import cupy_baseline
from .gpu_cases import (
    SETTINGS,
    Case,
    Rows,
    Table,
    headline_workloads,
    leaf_values,
    run_checked,
    size_options,
)
from .gpu_sweep import sweep
from .workloads import (
    disagreement,
    library_leaves,
    library_margins,
    library_refit,
    settings_of_library_refit,
    timed,
)

_CHECKED_ROWS = 2000
_LIBRARY_ROWS_PER_CORE = 31_250
_BASELINE_TREES = 50
_APPLIED_ROWS = 500_000


class Headline:
    """One model's table. Each method adds rows to it, and yields the checks that fail."""

    def __init__(self, name: str, case: Case, patience: float) -> None:
        self.case, self.rows, self.workload = case, case.rows, case.workload
        self.timed = partial(timed, patience=patience)
        size = self.workload
        self.table = Table(
            f"{name}: {size.n_rows:,} rows × {size.n_columns} columns × {size.n_trees:,} trees",
            "Call",
            "Time",
            "Against ours",
        )
        _ = case.source
        self.add("First call, which may compile", timed(case.refit_device_rows, 0)[0])
        self.seconds, self.result = self.timed(case.refit_device_rows)
        self.add_with_stages("Device rows to leaf values", self.seconds, self.result)

    def add(self, call: str, seconds: float, ours: float | None = None) -> None:
        ratio = "" if ours is None else self.table.figure(seconds / ours, "×")
        self.table.add(call, self.table.seconds(seconds), ratio)

    def add_with_stages(self, call: str, seconds: float, result: Any) -> None:
        self.add(f"**{call}**", seconds)
        for stage, own in result.report.seconds.items():
            self.add(f"· {stage}", own)

    def agrees(self, found: np.ndarray, reference: np.ndarray) -> bool:
        return disagreement(found, reference, self.workload.n_trees) <= 1

    def beside_plain_cupy(self) -> Iterator[str]:
        n_trees = min(_BASELINE_TREES, self.workload.n_trees)
        arrays = self.case.source.forest, self.rows.device_X, self.rows.device_y
        refit = partial(cupy_baseline.refit, *arrays, objective="binary", **SETTINGS)
        refit(n_trees=1)
        seconds, (_, values) = self.timed(partial(refit, n_trees=n_trees))
        scaled = seconds * self.workload.n_trees / n_trees
        self.add(f"Plain CuPy, scaled from {n_trees} trees", scaled, self.seconds)
        if not self.agrees(leaf_values(self.result)[: len(values)], values):
            yield "the first trees' leaves differ from plain CuPy's"

        # The baseline vouches for a small window, and a small window for one beyond 2**31 bytes.
        with using_shapes(LaunchShapes(trees_per_window=n_trees)):
            if not self.has_same_bits(self.case.refit_device_rows()):
                yield "the size of the window changes the leaves"

    def has_same_bits(self, result: Any) -> bool:
        return np.array_equal(leaf_values(result), leaf_values(self.result))

    def beside_the_library(self) -> Iterator[str]:
        def refit_and_export() -> Any:
            result = self.case.refit_host_rows(self.case.model)
            _ = result.model
            return result

        ours, result = self.timed(refit_and_export)
        self.add_with_stages("NumPy rows to native model", ours, result)
        if not self.has_same_bits(result):
            yield "host rows and device rows give different leaves"

        workload, model, cores = self.workload, self.case.model, count_threads()
        n_rows = min(_LIBRARY_ROWS_PER_CORE * cores, 1_000_000, workload.n_rows)
        X, y = self.rows.X[:n_rows], self.rows.y[:n_rows]
        seconds, theirs = timed(partial(library_refit, workload, model, X, y, cores), 0)
        call = f"The library's refit on {cores} cores"
        if n_rows < workload.n_rows:
            # What the library spends on the model alone must not be multiplied.
            fixed = timed(partial(library_refit, workload, model, X[:100], y[:100], cores), 0)[0]
            seconds = fixed + max(seconds - fixed, 0) * workload.n_rows / n_rows
            call += f", scaled from {n_rows:,} rows"
        self.add(call, seconds, ours)

        settings = SETTINGS | settings_of_library_refit(workload, model)
        alike = tb.refit(self.case.source, X, y, device="cuda", **settings).model
        if not self.agrees(*(library_margins(own, X[:_CHECKED_ROWS]) for own in (alike, theirs))):
            yield "the refit differs from the library's"

    def predictions(self) -> Iterator[str]:
        source, model, rows = self.case.source, self.case.model, self.rows
        last = rows.X[-_CHECKED_ROWS:]
        predicting, margins = self.timed(
            partial(tb.predict, source, rows.device_X, raw=True, device="cuda")
        )
        self.add("**`predict`, device rows**", predicting)
        if not self.agrees(margins[-len(last) :].get(), library_margins(model, last)):
            yield "predictions differ from the library's"

        some = rows.device_X[-_APPLIED_ROWS:]
        applying, leaves = self.timed(lambda: tb.apply(source, some, device="cuda").get())
        self.add(f"**`apply`, {len(some):,} device rows to NumPy**", applying)
        if not np.array_equal(leaves[-len(last) :], library_leaves(model, last)):
            yield "leaf numbers differ from the library's"
        if self.workload.library == "xgboost":
            self.beside_xgboost_on_cuda(some, predicting, applying)

    def beside_xgboost_on_cuda(self, some: Any, predicting: float, applying: float) -> None:
        import cupy
        import xgboost

        if not xgboost.build_info()["USE_CUDA"]:
            self.table.add("XGBoost on CUDA", "not installed", "")
            return
        model = self.case.model.copy()

        def predict() -> None:
            model.inplace_predict(self.rows.device_X, predict_type="margin")
            cupy.cuda.runtime.deviceSynchronize()

        def apply() -> None:
            model.predict(xgboost.DMatrix(some), pred_leaf=True)

        try:
            model.set_param({"device": "cuda"})
            for name, call, ours in [("predict", predict, predicting), ("apply", apply, applying)]:
                call()
                self.add(f"XGBoost on CUDA, as `{name}`", self.timed(call)[0], ours)
        except xgboost.core.XGBoostError as error:
            self.table.add("XGBoost on CUDA", f"failed: {str(error).splitlines()[0]}", "")


def time_crowded_leaves(deep: Case, patience: float) -> Iterator[str]:
    """Many rows in one leaf make the threads of a warp add to one address."""
    rows, workload = deep.rows, deep.workload
    crowd = np.random.default_rng(0).random(workload.n_rows) < 0.99
    crowded = Rows.uploading(np.where(crowd[:, None], rows.X[0], rows.X), rows.y)
    cases = {
        "Depth 8": deep,
        "Stumps": Case(replace(workload, depth=1), rows),
        "Depth 8, 99% of rows in one leaf": Case(workload, crowded),
    }
    table = Table("Crowded leaves", "Trees", "Device rows to leaf values", "Per row and tree")
    for name, case in cases.items():
        case.refit_device_rows()
        seconds, result = timed(case.refit_device_rows, patience)
        each = seconds / (workload.n_rows * workload.n_trees)
        table.add(name, table.seconds(seconds), table.figure(each * 1e12, " ps"))

        arrays = case.source.forest, case.rows.device_X, case.rows.device_y
        _, values = cupy_baseline.refit(*arrays, objective="binary", n_trees=2, **SETTINGS)
        if not disagreement(leaf_values(result)[: len(values)], values, 2) <= 1:
            yield f"{name}: the first trees' leaves differ from plain CuPy's"


def measure(options: argparse.Namespace) -> Iterator[str]:
    workloads = headline_workloads(options)
    rows = Rows.of(next(iter(workloads.values())))
    cases = {name: Case(workload, rows) for name, workload in workloads.items()}
    if options.sweep:
        yield from sweep(cases, options.patience)
        return
    for name, case in cases.items():
        headline = Headline(name, case, options.patience)
        for part in (headline.beside_plain_cupy, headline.beside_the_library, headline.predictions):
            yield from (f"{name}: {failure}" for failure in part())
    yield from time_crowded_leaves(next(iter(cases.values())), options.patience)


def main(arguments: list[str] | None = None) -> int:
    parser = size_options(__doc__.splitlines()[0])
    parser.add_argument("--sweep", action="store_true", help="time each launch shape instead")
    return run_checked(partial(measure, parser.parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
