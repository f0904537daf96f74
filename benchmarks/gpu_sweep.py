"""Varies one launch shape at a time, and times the stage that it affects."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from transferboost_gpu.backends.cuda import LaunchShapes, using_shapes

from .gpu_cases import Case, Table, leaf_values
from .workloads import timed

KIB, MIB = 1 << 10, 1 << 20

# Field of LaunchShapes: the stages that it affects, and the values to try besides its default.
SWEPT = {
    "walk_threads": (["find leaves"], [128, 512, 1024]),
    "walk_stage_bytes": (["find leaves"], [4 * KIB, 8 * KIB, 32 * KIB, 48 * KIB]),
    "shared_nodes": (["find leaves"], [False]),
    "sum_threads": (["rounds"], [256, 384, 512, 768]),
    "replica_bytes": (["rounds"], [24 * KIB, 48 * KIB, 192 * KIB]),
    "alternate_direction": (["rounds"], [False]),
    "rounds_per_check": (["rounds"], [16, 256]),
    "trees_per_window": (["find leaves", "rounds"], [32, 128, 512]),
    "chunk_bytes": (["bin rows"], [4 * MIB, 64 * MIB]),
    "copy_threads": (["bin rows"], [1, 2, 8]),
}


def sweep(cases: dict[str, Case], patience: float) -> Iterator[str]:
    """Print the table, and yield the shapes that change a result."""
    expected = {name: leaf_values(case.refit_device_rows()) for name, case in cases.items()}
    table = Table("Launch shapes", "Shape", "Value", "Stage", *cases)
    for field, (stages, values) in SWEPT.items():
        default = getattr(LaunchShapes(), field)
        for value in sorted({default, *values}):
            cells = []
            for name, case in cases.items():
                from_host = partial(case.refit_host_rows, case.source)
                refit = from_host if "bin rows" in stages else case.refit_device_rows
                with using_shapes(LaunchShapes(**{field: value})):
                    seconds, found = _time_stages(refit, stages, patience)
                cells.append(table.seconds(seconds))
                if not np.array_equal(found, expected[name]):
                    yield f"{name}: {field}={value} changes the leaves"
            shown = f"{value} (default)" if value == default else str(value)
            table.add(f"`{field}`", shown, " and ".join(stages), *cells)


def _time_stages(refit, stages: list[str], patience: float) -> tuple[float, np.ndarray]:
    results = []
    refit()  # which may compile
    timed(lambda: results.append(refit()), patience / 2)
    seconds = [sum(result.report.seconds[stage] for stage in stages) for result in results]
    return float(np.median(seconds)), leaf_values(results[-1])
