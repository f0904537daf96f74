"""Refits beyond memory, beyond 32-bit offsets and on a Dask cluster.

    python -m benchmarks.scale batches | offsets | dask [--rows N]

Each prints a Markdown table, and fails if its results are wrong.
"""

import argparse
import logging
import resource
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

import transferboost_gpu as tb

from . import workloads
from .workloads import Workload, timed

BATCH_ROWS = 250_000
CPU = {"device": "cpu", "progress": False}


def show(*rows: tuple[object, ...]) -> None:
    for row in (rows[0], ("---",) * len(rows[0]), *rows[1:]):
        print("|", " | ".join(map(str, row)), "|")


def require(holds: object, what: str) -> None:
    if not holds:
        sys.exit(f"Failed: {what}.")


def complete_rows(workload: Workload, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows without missing values, for which a model needs one code for each column."""
    X, y = workloads.make_rows(workload, seed)
    X[np.isnan(X)] = 0.0
    return X, y


def batches(n_rows: int, missing: bool) -> None:
    """Refit on rows that are generated in batches and dropped."""
    import xgboost

    workload = Workload("xgboost", BATCH_ROWS, n_columns=20, n_trees=100)
    make_rows = workloads.make_rows if missing else complete_rows
    training = xgboost.DMatrix(*make_rows(replace(workload, n_rows=100_000), 0))
    source = tb.load(xgboost.train(workloads.parameters(workload), training, workload.n_rounds))
    generating = 0.0

    def generate(position: int) -> Iterator[np.ndarray]:
        nonlocal generating
        for first in range(0, n_rows, BATCH_ROWS):
            start = time.perf_counter()
            size = min(BATCH_ROWS, n_rows - first)
            values = make_rows(replace(workload, n_rows=size), 1 + first)[position]
            generating += time.perf_counter() - start
            yield values

    def time_one_piece() -> tuple[float, int]:
        X, y = make_rows(replace(workload, n_rows=1_000_000), 1)
        binning = tb.prepare(source, X[:1], device="cpu").binning
        tb.refit(source, X, y, **CPU)
        seconds, _ = timed(lambda: tb.refit(source, X, y, **CPU))
        return seconds, binning.row_bytes

    small, code_bytes = time_one_piece()
    y = np.concatenate([labels > 0 for labels in generate(1)])
    generating = 0.0
    large, result = timed(lambda: tb.refit(source, generate(0), y, **CPU), patience=0)
    large -= generating
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )

    require(result.refit.sums[2].sum() == n_rows * workload.n_trees, "every row in every tree")
    print(f"20 columns ({code_bytes} bytes of codes), 100 trees, {result.report.device}\n")
    pace = small / 1e6 / (large / n_rows)
    show(
        ("Rows", "Seconds", "ns per row and tree", "Speed per row", "Peak of the process"),
        ("1,000,000 in one piece", f"{small:.3f}", f"{small * 10:.2f}", "100%", ""),
        (
            f"{n_rows:,} in batches",
            f"{large:.2f}",
            f"{large / n_rows * 1e7:.2f}",
            f"{pace:.0%}",
            f"{peak / 1e9:.2f} GB",
        ),
    )
    stages = {**result.report.seconds, "bin rows": result.report.seconds["bin rows"] - generating}
    print("\nSeconds by stage:", ", ".join(f"{name} {value:.1f}" for name, value in stages.items()))


def offsets(n_rows: int, device: str) -> None:
    """Keep every row's leaf in every tree in one array, and check its far end."""
    workload = Workload("xgboost", n_rows, n_columns=20, n_trees=200)
    model = workloads.trained(workload)
    source, (X, y) = tb.load(model), workloads.make_rows(workload)
    tb.refit(source, X[:10_000], y[:10_000], device=device)

    rows = tb.prepare(source, X, device=device)
    seconds, whole = timed(
        lambda: tb.refit(source, rows, y, device=device, progress=False), patience=0
    )
    require(rows.leaves is not None, "enough free memory to keep all the leaf numbers")
    assert rows.leaves is not None
    numbers, forest, n_last = rows.leaves.leaves, source.forest, min(n_rows, 10_000)
    last = numbers[:, n_rows - n_last : n_rows]
    last = last if isinstance(last, np.ndarray) else last.get()
    found = forest.leaf_id[forest.shape.leaf_start[:-1, None] + last].T
    same_leaves = np.array_equal(found, workloads.library_leaves(model, X[-n_last:]))

    # Half the trees at a time keep every offset below 2³¹.
    limit = numbers.nbytes // 2 + sum(page.nbytes for page in rows.pages) + 16 * n_rows
    windowed = tb.refit(source, X, y, device=device, memory_limit=limit, progress=False)
    margins = [result.predict(X[-n_last:], raw=True) for result in (whole, windowed)]
    agrees = workloads.disagreement(margins[0], margins[1], workload.n_trees) <= 1

    print(f"{n_rows:,} rows, 200 trees, {whole.report.device}\n")
    show(
        ("Measure", "Result"),
        ("Entries in one array of leaf numbers", f"{numbers.size:,}"),
        ("As a multiple of 2³¹", f"{numbers.size / 2**31:.3f}"),
        ("Seconds to find the leaves and refit", f"{seconds:.2f}"),
        (f"The last {n_last:,} rows' leaves are XGBoost's", "yes" if same_leaves else "no"),
        ("The refit agrees with one in smaller windows", "yes" if agrees else "no"),
    )
    require(same_leaves and agrees, "the checks above")


def time_cluster(
    client: Any, workers: list[str], source: Any, X: Any, y: Any, **settings: Any
) -> tuple[float, Any]:
    """Time whole calls, on rows that lie evenly on the given workers already."""
    import dask.array as da

    from transferboost_gpu.dask import refit

    def spread(values: np.ndarray) -> Any:
        parts = []
        for number, part in enumerate(np.array_split(values, 4)):
            sent = client.scatter(part, [workers[number % len(workers)]], direct=True, hash=False)
            parts.append(da.from_delayed(sent, part.shape, part.dtype))
        return client.persist(da.concatenate(parts), workers=workers)

    rows = spread(X), spread(y)
    refit(client, source, *rows, **settings, **CPU)
    seconds, result = timed(lambda: refit(client, source, *rows, **settings, **CPU), len(y) / 1e6)
    require(result.report.device.startswith(f"{len(workers)} Dask"), "rows on every worker")
    return seconds, result


def dask(n_rows: int, library: bool) -> None:
    """Time one and two workers of one thread, and XGBoost's refresh on two threads."""
    from distributed import Client, LocalCluster

    workload = Workload("xgboost", n_rows)
    model = workloads.trained(workload)
    source, (X, y) = tb.load(model), workloads.make_rows(workload)
    settings = workloads.settings_of_library_refit(workload, model)
    options = {"dashboard_address": None, "silence_logs": logging.ERROR, "memory_limit": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        workers = sorted(client.nthreads())
        one, _ = time_cluster(client, workers[:1], source, X, y, **settings)
        two, result = time_cluster(client, workers, source, X, y, **settings)
        # With next to no rows, no worker waits for the other's sums: only the messages remain.
        idle, tiny = time_cluster(client, workers, source, X[:1000], y[:1000], **settings)

    times = {"One worker, one thread": one, "Two workers, one thread each": two}
    if library:
        refresh, booster = timed(lambda: workloads.library_refit(workload, model, X, y, 2), 0)
        times["XGBoost's refresh, two threads"] = refresh
        expected = workloads.library_margins(booster, X[:100_000])
    else:
        expected = tb.refit(source, X, y, **settings, **CPU).predict(X[:100_000], raw=True)
    gap = workloads.disagreement(result.predict(X[:100_000], raw=True), expected, workload.n_trees)

    def exchange(result: Any) -> str:
        return f"{result.report.seconds['exchange sums'] / workload.n_rounds * 1e3:.2f} ms"

    print(f"{n_rows:,} rows, 50 columns, 200 trees of depth 6\n")
    show(
        ("Refit", "Seconds", "Time relative to two workers"),
        *((name, f"{seconds:.2f}", f"{seconds / two:.2f}×") for name, seconds in times.items()),
    )
    print()
    show(
        ("Overhead with two workers", "Time"),
        ("Exchange per round, with the wait for the slower worker", exchange(result)),
        ("Exchange per round, messages alone (1,000 rows)", exchange(tiny)),
        ("A whole call on 1,000 rows", f"{idle:.2f} s"),
    )
    require(gap <= 1, f"agreement (the gap is {gap:.2g} of what is allowed)")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale")
    commands = parser.add_subparsers(required=True)

    def add(run: Any, n_rows: int) -> argparse.ArgumentParser:
        command = commands.add_parser(run.__name__, help=run.__doc__)
        command.add_argument("--rows", dest="n_rows", type=int, default=n_rows)
        command.set_defaults(run=run)
        return command

    add(batches, 100_000_000).add_argument(
        "--missing", action="store_true", help="leave 1%% of values missing, in training too"
    )
    add(offsets, 11_000_000).add_argument("--device", default="cpu")
    add(dask, 5_000_000).add_argument("--no-library", dest="library", action="store_false")
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
