"""The cells of the benchmark matrix: one thing varied at a time from a base case."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .workloads import Workload

BASE_ROWS = 200_000
_LEAFWISE = {"depth": None}


@dataclass(frozen=True)
class Cell:
    """One comparison.

    Attributes
    ----------
    call
        A key of ``contests.CONTESTS``.
    rows_as : "as made", "float64", "pandas" or "polars"
    """

    group: str
    name: str
    workload: Workload
    call: str = "refit"
    rows_as: str = "as made"

    @property
    def key(self) -> str:
        return f"{self.group}: {self.name}: {self.workload.library}"


def all_cells() -> Iterator[Cell]:
    for library in ("xgboost", "lightgbm"):
        yield from _cells_of(library)


def _cells_of(library: str) -> Iterator[Cell]:
    million = Workload(library)
    base = replace(million, n_rows=BASE_ROWS)

    def vary(group: str, name: str, start: Workload = base, **changes: object) -> Cell:
        how = {key: changes.pop(key) for key in ("call", "rows_as") if key in changes}
        return Cell(group, name, replace(start, **changes), **how)

    if library == "xgboost":
        shapes = {"depth 6": {"depth": 6}, "depth 8": {"depth": 8}}
    else:
        shapes = {f"{n} leaves": {**_LEAFWISE, "n_leaves": n} for n in (31, 255)}
    for name, shape in shapes.items():
        yield vary("1M rows", f"refit, {name}", million, **shape)
    yield vary("1M rows", "predict", million, call="predict")
    yield vary("1M rows", "apply", million, call="apply")

    yield vary("Rows", "base case")
    for n_rows in (1_000, 10_000):
        yield vary("Rows", f"{n_rows:,}", n_rows=n_rows)
    yield vary("Rows", "1,000, 255 leaves", n_rows=1_000, **_LEAFWISE, n_leaves=255)
    yield vary("Rows", "1,000, after `load`", n_rows=1_000, call="refit, loaded")
    yield vary("Rows", "1,000, predict", n_rows=1_000, call="predict")
    yield vary("Rows", "1,000, predict after `load`", n_rows=1_000, call="predict, loaded")
    yield vary("Rows", "10M, 20 trees", n_rows=10_000_000, n_trees=20)
    yield vary("Columns", "10", n_columns=10)
    yield vary("Columns", "2,000, 100,000 rows", n_columns=2_000, n_rows=100_000)
    yield vary("Trees", "10", n_trees=10)
    yield vary("Trees", "5,000, 100,000 rows", n_trees=5_000, n_rows=100_000)
    yield vary("Shape", "stumps", depth=1)
    yield vary("Shape", "depth 8", depth=8)
    yield vary("Shape", "255 leaves", **_LEAFWISE, n_leaves=255)
    yield vary("Shape", "depth 12", depth=12)
    deep = {"n_rows": 2_500_000, "n_columns": 15, "n_trees": 45, "columns": "categories"}
    yield vary("Shape", "2.5M × 15 × 45 trees, depth 10, categories", depth=10, **deep)
    for name, loss in [("squared", "squared"), ("10 classes", "classes"), ("Tweedie", "tweedie")]:
        yield vary("Loss", name, loss=loss)
    yield vary("Loss", "quantile", loss="quantile", call="refit, not the library's result")
    yield vary("Loss", "a user's", call="a user's loss")
    yield vary("Loss", "monotone", monotone=True, call="refit, not the library's result")
    yield vary("Input", "float64", rows_as="float64")
    yield vary("Input", "pandas with categories", columns="categories")
    yield vary("Input", "polars", rows_as="polars")
    yield vary("Input", "sparse, 500 columns", columns="sparse", n_columns=500)
    yield vary("Input", "flights", columns="flights")

    for call in ("pred_leaf and NumPy", "transferboost", "NumPy backend, one thread"):
        yield vary("Other rivals", call, call=call)
    for call in ("scikit-learn", "transferboost's API", "command line"):
        yield vary("Interface against refit", call, million, call=call)
    large = {**_LEAFWISE, "n_leaves": 255, "n_trees": 1_000, "n_rows": 1_000}
    yield vary("Model I/O", "1,000 trees of 255 leaves", call="read and write", **large)

    odd = replace(base, n_rows=333_333, n_columns=137, n_trees=370, depth=5, loss="squared")
    yield vary("Not tuned on", "333,333 × 137 × 370 trees, depth 5, pandas", odd, rows_as="pandas")
    odd = replace(base, n_rows=120_000, n_columns=23, n_trees=700, loss="classes", n_leaves=77)
    yield vary("Not tuned on", "120,000 × 23 × 700 trees, 77 leaves, 10 classes", odd, depth=None)
    odd = replace(base, n_rows=700_000, n_columns=80, n_trees=130, loss="tweedie", n_leaves=500)
    name = "700,000 × 80 × 130 trees, 500 leaves, Tweedie, float64"
    yield vary("Not tuned on", name, odd, depth=None, rows_as="float64")
