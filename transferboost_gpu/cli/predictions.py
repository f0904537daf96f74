"""Lays predictions out as a table, and writes it."""

import re
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ..arrays import Host
from ..formats import replacing
from ..objectives import MULTICLASS, native_name
from ..source import Source
from .columns import few
from .dataset import PARQUET_SUFFIXES

_FORMULA = re.compile(r"\s*[=+\-@](?![\d.]*$)")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in (".csv", *PARQUET_SUFFIXES):
        raise ValueError(f"--output {path} names no format. End it in .csv or .parquet.")


def write_predictions(path: Path, source: Source, output: Host, raw: bool) -> None:
    as_csv = path.suffix.lower() == ".csv"
    columns = _columns(source, output.reshape(len(output), -1), raw)
    if as_csv and "label" in columns:
        columns["label"] = _as_csv_text(columns["label"])
    with replacing(path) as file:
        (pyarrow.csv.write_csv if as_csv else pq.write_table)(pa.table(columns), file)


def _columns(source: Source, output: Host, raw: bool) -> dict[str, pa.Array]:
    objective, classes = source.ensemble.objective, source.ensemble.classes
    n_outputs = source.ensemble.layout.n_outputs
    many = objective.name in MULTICLASS
    two = n_outputs == 1 and (objective.name in ("binary", "logitraw") or classes is not None)
    if classes is None:
        classes = np.arange(n_outputs if many else 2)
    names = classes.tolist() if many else range(n_outputs)

    def spread(stem: str) -> dict[str, pa.Array]:
        keys = [f"{stem}_{name}" for name in names] if n_outputs > 1 else [stem]
        return dict(zip(keys, map(pa.array, output.T), strict=True))

    def label(numbers: Host) -> dict[str, pa.Array]:
        return {"label": pa.array(classes.tolist()).take(numbers.astype(np.int32))}

    if raw or not (many or two):
        return spread("margin" if raw else "prediction")
    if objective.name == "softmax_class":
        return label(output[:, 0])
    if objective.name == "logitraw" or not native_name(objective, source.schema.library):
        return label(output.argmax(axis=1) if many else output[:, 0] > 0) | spread("margin")
    if many:
        return label(output.argmax(axis=1)) | spread("probability")
    return label(output[:, 0] > 0.5) | {f"probability_{classes[1]}": pa.array(output[:, 0])}


def _as_csv_text(labels: pa.Array) -> pa.Array:
    """Keep a spreadsheet from running a label as a formula."""
    if not pa.types.is_string(labels.type):
        return labels
    encoded = labels.dictionary_encode()
    names = encoded.dictionary.to_pylist()
    if risky := [name for name in names if _FORMULA.match(name)]:
        warnings.warn(
            f"The label {few(risky)} is written after a ', so that no spreadsheet takes it for a "
            "formula. Write .parquet to keep it as it is.",
            stacklevel=1,
        )
    return pa.array([f"'{name}" if name in risky else name for name in names]).take(encoded.indices)
