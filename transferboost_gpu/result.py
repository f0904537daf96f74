"""What a refit returns."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from .arrays import Array, Host
from .formats import write_atomically
from .job import Resources
from .pickling import reduce_result
from .prediction import predict_rows
from .report import Report
from .rows import PreparedRows, RowSource
from .source import Refit, Source


class RefitResult:
    """A source's trees with new leaves. It holds no training rows and no device memory.

    Attributes
    ----------
    report
        The settings used, losses, leaf coverage and timings.
    """

    def __init__(self, source: Source, refit: Refit, report: Report, resources: Resources) -> None:
        self.source, self.refit, self.report, self.resources = source, refit, report, resources

    def __repr__(self) -> str:
        report = self.report
        margins = ", raw margins" if report.raw_margins else ""
        objective = report.settings["objective"].value
        return f"<RefitResult: {report.n_rounds:,} rounds of {objective}{margins}>"

    @cached_property
    def model(self) -> Any:
        """The native model, of the kind that was passed in. It is built on first use."""
        return self.source.build(self.refit)

    @property
    def classes(self) -> Host | None:
        """The label of each class, in the order of the predicted columns; else None."""
        return self.refit.ensemble.classes

    def predict(
        self,
        X: Any,
        raw: bool = False,
        *,
        base_margin: Any = None,
        missing: float | None = None,
        categories: Any = None,
        device: str | None = None,
        n_jobs: int | None = None,
        memory_limit: int | None = None,
    ) -> Array:
        """Return what the native Booster predicts, or with ``raw`` its margins.

        The keywords are those of ``predict``, and default to the refit's.
        """
        own = self.resources
        device = device or ("auto" if isinstance(X, PreparedRows) else own.device)
        resources = Resources(device, n_jobs or own.n_jobs, memory_limit or own.memory_limit)
        rows = RowSource(self.source, X, missing, categories, self.refit.schema)
        library = self.source.schema.library
        return predict_rows(self.refit.ensemble, library, rows, raw, base_margin, resources)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that the stock library loads: text for LightGBM, and for XGBoost UBJ or
        JSON, by the suffix. A failure leaves any earlier file whole."""
        write_atomically(path, self.source.serialize(self.refit, Path(path).suffix.lower()))

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_result(self)
