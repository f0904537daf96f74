"""The ``refit`` and ``predict`` commands: files in, one library call, files out."""

import json
import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import api
from ..arrays import Host
from ..cv import refit_cv
from ..formats import write_atomically
from ..losses import builtin_loss
from ..options import Options
from ..settings import choose_objective
from ..source import Source
from .arguments import SETTINGS, given
from .columns import Wanted, few
from .dataset import PARQUET_SUFFIXES, Dataset, check_same_order
from .delimited import COMPRESSIONS, Dialect
from .outputs import check_outputs
from .predictions import check_suffix, write_predictions
from .targets import Column, read_classes, read_numbers, read_weights

_RESOURCES = ("device", "n_jobs", "memory_limit")
_DATA_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES, *COMPRESSIONS)


def refit(arguments: Namespace) -> None:
    if arguments.cv is None and (idle := given(arguments, "groups", "random_state")):
        raise ValueError(f"Without --cv, {next(iter(idle))}= has no effect. Add --cv.")
    if arguments.early_stopping_rounds is not None and not arguments.eval:
        raise ValueError("--early-stopping-rounds needs rows to judge by. Add --eval DATA.")
    paths = [arguments.data, *arguments.eval]
    outputs = given(arguments, "output", "report")
    _check_paths(arguments, outputs, paths)
    for name, path in outputs.items():
        if path.suffix.lower() in _DATA_SUFFIXES:
            raise ValueError(
                f"--{name} {path} is named as a data file, which refit does not write. "
                "End it in .json, or for a model also in .ubj or .txt."
            )
    source = api.load(arguments.model)
    settings = given(arguments, *SETTINGS)
    objective = choose_objective(source, Options.of(settings))

    targets, margins = arguments.target, arguments.base_margin
    weights, groups = (list(given(arguments, name).values()) for name in ("weight", "groups"))
    wanted = _wanted(arguments, source, targets, weights + margins, groups)
    dialect = Dialect(arguments.encoding, arguments.decimal, blank_rows="skip")
    datasets = [Dataset(path, source, wanted, dialect) for path in paths]
    check_same_order(datasets)

    tables = [dataset.columns(targets + weights + margins + groups) for dataset in datasets]
    if len(targets) == 1 and builtin_loss(objective, source.schema.library, 1).labels != "numbers":
        labels = read_classes([table[targets[0]] for table in tables], source.ensemble.classes)
    else:
        labels = [_numbers(table, targets) for table in tables]
    (X, y, weight, margin), *held_out = (
        (dataset.batches(), y, read_weights(table.get(arguments.weight)), _numbers(table, margins))
        for dataset, table, y in zip(datasets, tables, labels, strict=True)
    )
    keywords = settings | given(
        arguments, *_RESOURCES, "missing", "progress", "early_stopping_rounds", "cv", "random_state"
    )
    if arguments.cv is True:
        del keywords["cv"]
    if groups:
        (keywords["groups"],) = read_classes([tables[0][groups[0]]], None)
    if held_out:
        keywords["eval_set"] = held_out
    if isinstance(arguments.class_weight, Mapping):
        keywords["class_weight"] = _by_label(arguments.class_weight, y)
    del tables

    result = (api.refit if arguments.cv is None else refit_cv)(
        source,
        X,
        y,
        sample_weight=weight,
        base_margin=margin,
        categories=wanted.categories,
        **keywords,
    )
    result.save(arguments.output)
    if arguments.report:
        write_atomically(arguments.report, f"{json.dumps(result.report.to_dict())}\n".encode())
    _warn_of_unseen(result.report.unseen)
    print(result.report)


def predict(arguments: Namespace) -> None:
    _check_paths(arguments, given(arguments, "output"), [arguments.data])
    check_suffix(arguments.output)
    source, margins = api.load(arguments.model), arguments.base_margin
    wanted = _wanted(arguments, source, [], margins, [])
    dialect = Dialect(arguments.encoding, arguments.decimal, arguments.blank_rows)
    dataset = Dataset(arguments.data, source, wanted, dialect)
    check_same_order([dataset])

    margin, resources = _numbers(dataset.columns(margins), margins), given(arguments, *_RESOURCES)
    rows = api.prepare(
        source,
        dataset.batches(),
        missing=arguments.missing,
        categories=wanted.categories,
        **resources,
    )
    rows.reusable = False  # They are used once, so their leaves need not be kept.
    output = api.predict(source, rows, arguments.raw, base_margin=margin, **resources)
    write_predictions(arguments.output, source, output, arguments.raw)
    _warn_of_unseen(rows.unseen)


def _check_paths(arguments: Namespace, outputs: Mapping[str, Path], data: Sequence[Path]) -> None:
    inputs = [path for path in (arguments.model, arguments.categories) if isinstance(path, Path)]
    check_outputs({f"--{name}": path for name, path in outputs.items()}, [*inputs, *data])


def _wanted(
    arguments: Namespace, source: Source, targets: list[str], numbers: list[str], groups: list[str]
) -> Wanted:
    if isinstance(lists := arguments.categories, Path):
        try:
            lists = json.loads(lists.read_bytes())
        except ValueError as error:
            raise ValueError(f"--categories {lists} is not JSON ({error}). Correct it.") from error
    return Wanted(source.schema, targets, numbers, groups, arguments.ignore, lists, arguments.codes)


def _numbers(table: Mapping[str, Column], names: Sequence[str]) -> Any:
    return read_numbers([table[name] for name in names])


def _by_label(weights: Mapping[str, Any], y: Host) -> dict[Any, Any]:
    """Give the keys of a JSON object, which are always text, the type of the labels."""
    if y.dtype == object:
        return dict(weights)
    try:
        return {json.loads(key.lower()): weight for key, weight in weights.items()}
    except (ValueError, TypeError):
        raise ValueError(
            f"--class-weight names {few(list(weights))}, but the labels are like {y[0]}. "
            "Spell them as in the data."
        ) from None


def _warn_of_unseen(unseen: Mapping[str, int]) -> None:
    for column, n_rows in unseen.items():
        warnings.warn(
            f"Column {column!r} has a category that the model does not know in {n_rows:,} rows. "
            "It counts as missing there.",
            stacklevel=1,
        )
