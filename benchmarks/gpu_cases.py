"""The models and rows that the GPU benchmarks share, and how their times are shown."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import transferboost_gpu as tb
from transferboost_gpu.backends import choose_backend
from transferboost_gpu.cores import count_threads

from .workloads import LEARNING_RATE, REG_LAMBDA, Workload, make_rows, trained

SETTINGS = {"learning_rate": LEARNING_RATE, "reg_lambda": REG_LAMBDA}


def size_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--trees", type=int, default=1000)
    parser.add_argument("--patience", type=float, default=1.0, help="seconds to repeat a call for")
    return parser


def headline_workloads(options: argparse.Namespace) -> dict[str, Workload]:
    deep = Workload("xgboost", options.rows, options.columns, options.trees, depth=8)
    return {
        "XGBoost, depth 8": deep,
        "LightGBM, 255 leaves": replace(deep, library="lightgbm", depth=None, n_leaves=255),
    }


@dataclass(frozen=True, eq=False)
class Rows:
    """The same rows and labels on the host and on the device."""

    X: np.ndarray
    y: np.ndarray
    device_X: Any
    device_y: Any

    @classmethod
    def of(cls, workload: Workload) -> "Rows":
        return cls.uploading(*make_rows(workload))

    @classmethod
    def uploading(cls, X: np.ndarray, y: np.ndarray) -> "Rows":
        import cupy

        return cls(X, y, cupy.asarray(X), cupy.asarray(y))


@dataclass(frozen=True, eq=False)
class Case:
    workload: Workload
    rows: Rows

    @cached_property
    def model(self) -> Any:
        return trained(self.workload)

    @cached_property
    def source(self) -> Any:
        return tb.load(self.model)

    def refit_device_rows(self) -> Any:
        return tb.refit(self.source, self.rows.device_X, self.rows.device_y, **self._keywords)

    def refit_host_rows(self, model: Any) -> Any:
        return tb.refit(model, self.rows.X, self.rows.y, **self._keywords)

    @property
    def _keywords(self) -> dict[str, Any]:
        return {"device": "cuda", "progress": False, **SETTINGS}


def leaf_values(result: Any) -> np.ndarray:
    return result.refit.ensemble.leaf_value


class Table:
    """Prints a Markdown table a row at a time, so that a run that is cut short leaves its rows.

    A figure from the emulator or the mock driver says nothing of a GPU, and is never shown.
    """

    def __init__(self, title: str, *columns: str) -> None:
        device = choose_backend("cuda", None).describe()
        self._is_real = not device.startswith(("Emulated", "Mock"))
        print(f"\n### {title}\n\n{device}, {count_threads()} CPU cores\n")
        self.add(*columns)
        self.add(*["---"] * len(columns))

    def add(self, *cells: str) -> None:
        print("| " + " | ".join(cells) + " |", flush=True)

    def figure(self, value: float, unit: str) -> str:
        return f"{float(f'{value:.3g}'):,g}{unit}" if self._is_real else "not measured"

    def seconds(self, value: float) -> str:
        return self.figure(value, " s")


def run_checked(measure: Callable[[], Iterable[str]]) -> int:
    """Return the exit status of a benchmark that yields the checks that fail."""
    try:
        choose_backend("cuda", None)
    except tb.DeviceError as error:
        print(f"This benchmark needs a CUDA GPU. {error}")
        return 1
    failures = list(measure())
    print("", *(f"FAILED: {failure}" for failure in failures), sep="\n")
    return 1 if failures else 0
