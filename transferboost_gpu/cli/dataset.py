"""A file or a folder of files, read as the batches and whole arrays that the library takes."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..source import Source
from .cells import Cells
from .columns import Key, Wanted, few
from .data_file import DataFile, ParquetFile
from .delimited import COMPRESSIONS, DelimitedFile, Dialect

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def list_files(path: Path) -> list[Path]:
    """Return a file, or those below a folder, with "part-2" before "part-10"."""
    if not path.exists():
        raise ValueError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    if not (files := list(_below(path))):
        raise ValueError(f"The folder {path} holds no data. Pass one with CSV or Parquet files.")
    return files


def _below(folder: Path) -> Iterator[Path]:
    def in_natural_order(path: Path) -> list[str | int]:
        parts = re.split(r"([0-9]+)", path.name)
        return [int(part) if number % 2 else part for number, part in enumerate(parts)]

    for path in sorted(sorted(folder.iterdir()), key=in_natural_order):
        if path.name in _TABLE_LOGS:
            raise ValueError(
                f"{folder} is a {_TABLE_LOGS[path.name]} table, whose files also hold deleted and "
                "outdated rows. Export its current rows as Parquet."
            )
        # Hidden files, Spark's markers and empty parts, and Excel's lock files hold no rows.
        if path.name.startswith((".", "_", "~$")):
            continue
        if path.is_dir():
            yield from _below(path)
        elif path.stat().st_size:
            yield path


class Dataset:
    """Files whose headers all hold the wanted columns. Each method reads them anew."""

    def __init__(self, path: Path, source: Source, wanted: Wanted, dialect: Dialect) -> None:
        self.path, schema = path, source.schema
        self._used = np.unique(source.forest.feature).tolist()
        self.files = [_open(file, wanted, self._used, dialect) for file in list_files(path)]
        lists = self.files[0].lists
        unlisted = [i for i in self._used if i in schema.categorical and i not in lists]
        # LightGBM always keeps a frame's lists, and a model without names saw no frame.
        if unlisted and schema.library == "xgboost" and schema.names and not wanted.codes:
            names = few([schema.names[feature] for feature in unlisted])
            raise ValueError(
                f"The model has no list of the categories of {names}. Pass --categories with the "
                "values in training order, or --codes if the data holds their numbers, from 0."
            )
        if len(lists) < len(schema.unplaced_categories):
            # The types of all columns tell which of them the model's lists belong to.
            self._used = list(range(schema.n_features))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the features. Those that no tree splits on are not read, and are null."""
        labels = self.files[0].labels
        for file, n_rows, block in self._blocks(self._used):
            columns = [pa.nulls(n_rows)] * len(labels)
            for feature in self._used:
                columns[feature] = file.feature(block[feature], file.lists.get(feature))
            yield pa.record_batch(columns, names=labels)

    def columns(self, names: list[str]) -> dict[str, list[tuple[DataFile, Cells]]]:
        """Read some columns whole, in runs."""
        blocks = list(self._blocks(names)) if names else []
        return {name: [(file, block[name]) for file, _, block in blocks] for name in names}

    def _blocks(self, keys: Sequence[Key]) -> Iterator[tuple[DataFile, int, dict[Key, Cells]]]:
        is_empty = True
        for file in self.files:
            for n_rows, block in file.blocks(keys):
                is_empty = False
                yield file, n_rows, block
        if is_empty:
            raise ValueError(f"{self.path} has no rows of data. Pass some.")


def check_same_order(datasets: list[Dataset]) -> None:
    """A model without names takes columns by position, so all files must agree on them."""
    first, *others = (file for dataset in datasets for file in dataset.files)
    for file in others:
        if list(map(str.casefold, file.labels)) != list(map(str.casefold, first.labels)):
            raise ValueError(
                f"The model has no column names, and {first.path} has {few(first.labels)} where "
                f"{file.path} has {few(file.labels)}. Give all files the training order."
            )


def _open(path: Path, wanted: Wanted, used: list[int], dialect: Dialect) -> DataFile:
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device, which cannot be read twice. Pass a file.")
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return ParquetFile(path, wanted)
    if (Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else suffix) in _TEXT_SUFFIXES:
        return DelimitedFile(path, wanted, used, dialect)
    raise ValueError(
        f"{path} is not named as CSV ({', '.join(_TEXT_SUFFIXES)}, also with "
        f"{', '.join(COMPRESSIONS)}) or Parquet ({', '.join(PARQUET_SUFFIXES)}). Save it as one "
        "of those, or move it out of the folder. Pickles and workbooks are not read."
    )
