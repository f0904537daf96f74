"""The stored form of sources and results: plain data and native models, under a version number.

A pickle names only the ``restore_`` functions, so their names and this module's must not change.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, TypeAlias

from .forest import Layout
from .formats import read_source
from .job import Resources
from .objectives import Objective
from .report import Report
from .report.facts import Facts
from .source import Ensemble, Refit, Schema, Source, Training

if TYPE_CHECKING:
    from .result import RefitResult

VERSION = 1

Record: TypeAlias = dict[str, Any]


def reduce_source(source: Source) -> tuple[Any, ...]:
    return restore_source, (VERSION, source.snapshot())


def restore_source(version: int, model: Any) -> Source:
    check_version(version)
    return read_source(model)


def reduce_report(report: Report) -> tuple[Any, ...]:
    return restore_report, (VERSION, report.source, _record(report.refit), _fields(report.facts))


def restore_report(version: int, source: Source, refit: Record, facts: Record) -> Report:
    check_version(version)
    return Report(source, _refit(refit), Facts(**facts))


def reduce_result(result: "RefitResult") -> tuple[Any, ...]:
    resources = _fields(result.resources)
    if resources["device"].startswith("cuda"):  # The machine that loads it may have no GPU.
        resources["device"] = "auto"
    return restore_result, (VERSION, result.source, _record(result.refit), result.report, resources)


def restore_result(
    version: int, source: Source, refit: Record, report: Report, resources: Record
) -> "RefitResult":
    from .result import RefitResult

    check_version(version)
    return RefitResult(source, _refit(refit), report, Resources(**resources))


def _record(refit: Refit) -> Record:
    ensemble = refit.ensemble
    return {
        **_fields(ensemble),
        "layout": _fields(ensemble.layout),
        "objective": _fields(ensemble.objective),
        "sums": refit.sums,
        "training": _fields(refit.training),
        "schema": _fields(refit.schema),
    }


def _refit(record: Record) -> Refit:
    ensemble = Ensemble(
        Layout(**record["layout"]),
        record["leaf_value"],
        record["intercept"],
        Objective(**record["objective"]),
        record["classes"],
    )
    training, schema = Training(**record["training"]), Schema(**record["schema"])
    return Refit(ensemble, record["sums"], training, schema)


def _fields(instance: Any) -> Record:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def check_version(version: int) -> None:
    if version != VERSION:
        raise ValueError(
            f"This pickle holds transferboost-gpu data of version {version}, but this release "
            f"reads version {VERSION}. Upgrade transferboost-gpu."
        )
