"""Held-out loss of refit_cv against the other ways to move a model to new rows.

    OMP_NUM_THREADS=1 python -m benchmarks.quality    # the whole study, on one thread
    python -m benchmarks.quality --quick         # one draw of 200 rows for each task
    python -m benchmarks.quality --cache DIR     # keep each result in DIR, and resume from it

It needs ``pip install ".[bench]"``, and prints Markdown tables.
"""

import argparse
import functools
import itertools
import json
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost

import transferboost_gpu as tb
from benchmarks.quality_tasks import TASKS, Rows

VERSION = 1
"""Of the cached results. Raise it when a task, a method or a setting changes."""

DRAWS = {200: 20, 2_000: 8, 20_000: 3}
HELD_OUT_ROWS = 20_000
SOURCE_ROUNDS, MOST_ROUNDS, PATIENCE, FOLDS = 200, 2000, 20, 5
LIBRARIES = ["LightGBM", "XGBoost"]
SIMPLE = ["source", "constant", "plain", "LightGBM refit"]
METHODS = [*SIMPLE, "refit", "retrain", "refit_cv"]
ONE_THREAD: dict[str, Any] = {"device": "cpu", "n_jobs": 1}

_XGBOOST_LOSSES = {
    "regression": "reg:squarederror",
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
}


def train(library: str, rows: Rows, n_rounds: int | None, seed: int = 0) -> Any:
    """Train with the library's default trees. Without ``n_rounds``, cross-validation finds it."""
    settings: dict[str, Any] = {"learning_rate": 0.1, "nthread": 1, "seed": seed}
    if rows.loss == "multiclass":
        settings["num_class"] = int(rows.y.max()) + 1
    folds = {"nfold": FOLDS, "stratified": rows.loss != "regression", "seed": seed}
    if library == "LightGBM":
        settings |= {"objective": rows.loss, "verbose": -1}
        data = lightgbm.Dataset(rows.X, rows.y, free_raw_data=False)
        if n_rounds is None:
            stop = [lightgbm.early_stopping(PATIENCE, verbose=False)]
            curves = lightgbm.cv(settings, data, MOST_ROUNDS, callbacks=stop, **folds)
            n_rounds = len(next(iter(curves.values())))
        return lightgbm.train(settings, data, n_rounds)
    settings["objective"] = _XGBOOST_LOSSES[rows.loss]
    matrix = xgboost.DMatrix(rows.X, rows.y, enable_categorical=True, nthread=1)
    if n_rounds is None:
        curve = xgboost.cv(settings, matrix, MOST_ROUNDS, early_stopping_rounds=PATIENCE, **folds)
        n_rounds = len(curve)
    return xgboost.train(settings, matrix, n_rounds)


def draw(pool: Rows, n_rows: int, seed: int) -> tuple[Rows, Rows]:
    """Return rows to fit and rows to score. A draw with under two rows of a class is redrawn."""
    rng = np.random.default_rng([seed, n_rows])
    while True:
        order = rng.permutation(len(pool.y))
        fitted = pool.take(order[:n_rows])
        if pool.loss == "regression" or np.bincount(fitted.y.astype(int), minlength=2).min() >= 2:
            return fitted, pool.take(order[n_rows : n_rows + HELD_OUT_ROWS])


def mean_loss(rows: Rows, prediction: np.ndarray) -> float:
    """Return the squared error, or the log loss."""
    if rows.loss == "regression":
        return float(np.mean((prediction - rows.y) ** 2))
    if rows.loss == "binary":
        prediction = np.column_stack([1 - prediction, prediction])
    chance = prediction[np.arange(len(rows.y)), rows.y.astype(int)]
    return float(-np.mean(np.log(np.maximum(chance, 1e-15))))


@functools.cache
def load_task(task: str, library: str) -> tuple[Any, str, Rows]:
    """Return the source model, its loss, and the rows to draw from."""
    source, pool = TASKS[task]()
    model = train(library, source, SOURCE_ROUNDS)
    # Loading Numba's compiled loops is paid once in a process, and not by a timed call.
    warm_up, _ = draw(pool, 200, 0)
    tb.refit_cv(model, warm_up.X, warm_up.y, cv=2, objective=pool.loss, **ONE_THREAD)
    return model, source.loss, pool


def run_draw(task: str, library: str, n_rows: int, seed: int, methods: list[str]) -> dict[str, Any]:
    """Return each method's held-out loss and CPU seconds, or None where it does not apply."""
    model, source_loss, pool = load_task(task, library)
    fitted, held_out = draw(pool, n_rows, seed)
    same_loss = source_loss == pool.loss
    options = ONE_THREAD | ({} if same_loss else {"objective": pool.loss})
    prepared = tb.prepare(model, held_out.X, **ONE_THREAD)
    X, y = fitted.X, fitted.y
    source_lambda = 0.0 if library == "LightGBM" else 1.0
    mean = np.bincount(y.astype(int)) / len(y) if pool.loss == "multiclass" else y.mean()

    fits: dict[str, Callable[[], Any]] = {
        "constant": lambda: np.full((len(held_out.y), *mean.shape), mean),
        "plain": lambda: tb.refit(model, X, y, reg_lambda=source_lambda, **options),
        "refit": lambda: tb.refit(model, X, y, **options),
        "retrain": lambda: train(library, fitted, None, seed),
        "refit_cv": lambda: tb.refit_cv(model, X, y, random_state=seed, **options),
    }
    if same_loss:
        fits["source"] = lambda: model
    if same_loss and library == "LightGBM":
        fits["LightGBM refit"] = lambda: model.refit(X, y, num_threads=1)

    def measure(method: str) -> dict[str, float]:
        began = time.process_time()
        try:
            made = fits[method]()
        except tb.DivergenceError:
            return {"loss": np.inf, "seconds": np.nan}
        if method == "refit_cv":
            _ = made.model  # Retraining ends with a native model, so building ours is timed too.
        seconds = time.process_time() - began
        if isinstance(made, tb.RefitResult):
            made = made.predict(prepared)
        elif method != "constant":
            made = tb.predict(made, held_out.X if method == "retrain" else prepared, **ONE_THREAD)
        return {"loss": mean_loss(held_out, made), "seconds": seconds}

    return {method: measure(method) if method in fits else None for method in methods}


def run_study(
    tasks: list[str], draws: dict[int, range], cache: Path | None
) -> Iterator[dict[str, Any]]:
    for task, library, n_rows in itertools.product(tasks, LIBRARIES, draws):
        for seed in draws[n_rows]:
            path = cache and cache / f"v{VERSION}-{task}-{library}-{n_rows}-{seed}.json"
            results = json.loads(path.read_text()) if path and path.exists() else {}
            if missing := [method for method in METHODS if method not in results]:
                results |= run_draw(task, library, n_rows, seed, missing)
                if path:
                    path.with_suffix(".part").write_text(json.dumps(results))
                    path.with_suffix(".part").replace(path)
            cell = {"task": task, "library": library, "rows": n_rows}
            yield from ({**cell, "method": name, **r} for name, r in results.items() if r)


def markdown(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) + "\n"


def percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}".replace("-", "−")


def print_tables(results: pd.DataFrame) -> None:
    cell = ["library", "task", "rows"]
    means = results.groupby([*cell, "method"], sort=False).mean().unstack("method", sort=False)
    loss, seconds = means["loss"].reindex(columns=METHODS), means["seconds"]
    loss["best simple"] = loss[SIMPLE].min(axis=1)
    gap = loss["refit_cv"] / loss["best simple"]

    print("Geometric mean of refit_cv's loss, against:\n")
    ratios = np.log(loss[["plain", "refit", "best simple", "retrain"]].rdiv(loss["refit_cv"], 0))
    by_rows = ratios.groupby(level="rows").mean().rename("{:,} rows".format)
    summary = pd.concat([ratios.groupby(level="library").mean(), by_rows])
    summary.loc["all"] = ratios.mean()
    for library, cells in ratios.query("task != 'no-drift'").groupby(level="library"):
        summary.loc[f"{library}, without no-drift"] = cells.mean()
    print(markdown(np.exp(summary).map(percent).reset_index(names="cells")))
    print(f"Furthest behind the best simple choice: {percent(gap.max())}, in", *gap.idxmax(), "\n")

    for library in LIBRARIES:
        print(f"{library} sources, mean held-out loss:\n")
        table = loss.loc[library, METHODS].dropna(axis=1, how="all")
        table = table.map(lambda value: "" if np.isnan(value) else f"{value:#.4g}".rstrip("."))
        table["against best simple"] = gap.loc[library].map(percent)
        print(markdown(table.rename("{:,}".format, level="rows").reset_index()))

    most = results["rows"].max()
    print(f"CPU seconds at {most:,} rows:\n")
    times = seconds.xs(most, level="rows")
    columns = {
        f"{library}: {method}": times.loc[library, method].map("{:.2f}".format)
        for library in LIBRARIES
        for method in ("refit_cv", "retrain")
    }
    print(markdown(pd.DataFrame(columns).reset_index()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="one draw of 200 rows for each task")
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--first-seed", type=int, default=0, help="the seed of the first draw")
    parser.add_argument("--cache", type=Path, help="a folder to keep results in and resume from")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The least populated class")
    if arguments.cache:
        arguments.cache.mkdir(parents=True, exist_ok=True)
    first, counts = arguments.first_seed, {200: 1} if arguments.quick else DRAWS
    draws = {n_rows: range(first, first + count) for n_rows, count in counts.items()}
    print_tables(pd.DataFrame(run_study(arguments.tasks, draws, arguments.cache)))


if __name__ == "__main__":
    main()
