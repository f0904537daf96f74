"""Times the share of a refit that goes to its report."""

import argparse
import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import transferboost_gpu as tb
from benchmarks.workloads import Workload, make_rows, trained
from transferboost_gpu import fitting
from transferboost_gpu.monitor import SourceMonitor, TrainingMonitor

_REPORTING = {
    TrainingMonitor: ("__init__", "reach", "finish"),
    SourceMonitor: ("__init__", "follow", "finish"),
    fitting: ("make_result",),
}


@contextlib.contextmanager
def clocked_reporting() -> Iterator[list[float]]:
    """Yield a list that gains the seconds of each call that serves only the report."""
    seconds: list[float] = []

    def clocked(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            value = function(*arguments, **keywords)
            seconds.append(time.perf_counter() - start)
            return value

        return call

    with contextlib.ExitStack() as patches:
        for owner, names in _REPORTING.items():
            for name in names:
                patches.enter_context(mock.patch.object(owner, name, clocked(getattr(owner, name))))
        yield seconds


def describe(refit: Callable[[], Any]) -> str:
    totals, shares = [], []
    for _ in range(7):
        with clocked_reporting() as seconds:
            start = time.perf_counter()
            refit()
            totals.append(time.perf_counter() - start)
        shares.append(sum(seconds) / totals[-1])
    return f"{statistics.median(shares):.1%} of {1000 * statistics.median(totals):,.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the smallest sizes")
    quick = parser.parse_args().quick
    print("| Trees | Rows | From a Booster | With `eval_set` | Loaded model, prepared rows |")
    print("|--:|--:|--:|--:|--:|")
    for n_trees in (20,) if quick else (20, 200):
        for n_rows in (1000, 30_000) if quick else (1000, 30_000, 1_000_000):
            workload = Workload("xgboost", n_rows, n_trees=n_trees)
            model, (X, y) = trained(workload), make_rows(workload)
            source, quarter = tb.load(model), (X[: n_rows // 4], y[: n_rows // 4])
            refit = functools.partial(tb.refit, y=y, device="cpu")
            cases = [
                functools.partial(refit, model, X),
                functools.partial(refit, model, X, eval_set=[quarter]),
                functools.partial(refit, source, tb.prepare(source, X, device="cpu")),
            ]
            print(f"| {n_trees} | {n_rows:,} | {' | '.join(map(describe, cases))} |")


if __name__ == "__main__":
    main()
