"""Finds how many rows it takes to pay for reading a Booster and building another.

python -m benchmarks.few_rows
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import transferboost_gpu as tb
from transferboost_gpu.cores import count_threads
from transferboost_gpu.formats.lightgbm.source import load_booster, save_booster

from .contests import CONTESTS, Setup
from .matrix import LIBRARIES
from .workloads import Workload, make_rows, timed, trained

ROWS = (1_000, 2_000, 4_000, 8_000, 16_000)
_SHAPES = {"depth 6": {}, "255 leaves": {"depth": None, "n_leaves": 255}}


def medians(*calls: Callable[[], Any]) -> np.ndarray:
    """Return each call's seconds. They take turns, so that a slow spell of the machine hits all."""
    return np.median([[timed(call, 0.2)[0] for call in calls] for _ in range(5)], axis=0)


def librarys_share(library: str, model: Any, call: str) -> Callable[[], Any]:
    """Return the part of our call that the library does: its save and, for a refit, its load."""
    module = import_module(library)
    if library == "xgboost":
        save, load = partial(model.save_raw, "ubj"), lambda data: module.Booster(model_file=data)
    else:
        save, load = partial(save_booster, module, model), load_booster
    if call == "predict":
        return save
    X, y = make_rows(Workload(library, n_rows=ROWS[0]))
    result = tb.refit(model, X, y, device="cpu")
    exported = result.source.serialize(result.refit, ".ubj")
    return lambda: (save(), load(exported))


def measure(workload: Workload, call: str, n_jobs: int) -> list[str]:
    model, cells = trained(workload), []
    if workload.library == "xgboost":
        model.set_param("nthread", n_jobs)
    for n_rows in ROWS:
        sized = replace(workload, n_rows=n_rows)
        contest = CONTESTS[call](Setup(sized, model, *make_rows(sized), "cpu", n_jobs))
        if not contest.check(contest.ours(), contest.theirs()):
            raise SystemExit(f"WRONG RESULT: {call} of {sized}")
        calls = [contest.ours, contest.theirs]
        if n_rows == ROWS[0]:
            seconds = medians(*calls, librarys_share(workload.library, model, call))
            cells += [f"{1e3 * each:.1f}" for each in seconds]
        else:
            seconds = medians(*calls)
        cells.append(f"{seconds[1] / seconds[0]:.2f}×")
    return cells


def main() -> None:
    heads = ["Ours, ms", "Rival, ms", "Save and load, ms", *(f"{n_rows:,} rows" for n_rows in ROWS)]
    print(f"| Call | Model | {' | '.join(heads)} |\n|---|---|" + "--:|" * len(heads))
    for call in ("refit", "predict"):
        for library, label in LIBRARIES.items():
            for name, shape in _SHAPES.items():
                cells = measure(Workload(library, **shape), call, count_threads())
                print(f"| {call} | {label}, {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
