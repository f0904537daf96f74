"""The stored form of sources and results: plain data and native models, under a version number.

A pickle names only the ``restore_`` functions, so their names and this module's must not change.
"""

import dataclasses
from typing import TYPE_CHECKING, Any

from .forest import Layout
from .formats import read_source
from .job import Resources
from .objectives import Objective
from .report import Report
from .source import Ensemble, Refit, Schema, Source, Training

if TYPE_CHECKING:
    from .result import RefitResult

VERSION = 1


def reduce_source(source: Source) -> tuple[Any, ...]:
    return restore_source, (VERSION, source.snapshot())


def restore_source(version: int, model: Any) -> Source:
    _check(version)
    return read_source(model)


def reduce_result(result: "RefitResult") -> tuple[Any, ...]:
    refit, resources = result.refit, result.resources
    if resources.device.startswith("cuda"):  # The machine that loads it may have no GPU.
        resources = dataclasses.replace(resources, device="auto")
    record = {
        "source": result.source,
        "layout": _fields(refit.ensemble.layout),
        "leaf_value": refit.ensemble.leaf_value,
        "intercept": refit.ensemble.intercept,
        "objective": _fields(refit.ensemble.objective),
        "classes": refit.ensemble.classes,
        "sums": refit.sums,
        "training": _fields(refit.training),
        "schema": _fields(refit.schema),
        "report": _fields(result.report),
        "resources": _fields(resources),
    }
    return restore_result, (VERSION, record)


def restore_result(version: int, record: dict[str, Any]) -> "RefitResult":
    from .result import RefitResult

    _check(version)
    ensemble = Ensemble(
        Layout(**record["layout"]),
        record["leaf_value"],
        record["intercept"],
        Objective(**record["objective"]),
        record["classes"],
    )
    training, schema = Training(**record["training"]), Schema(**record["schema"])
    refit = Refit(ensemble, record["sums"], training, schema)
    report = Report(**record["report"])
    return RefitResult(record["source"], refit, report, Resources(**record["resources"]))


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _check(version: int) -> None:
    if version != VERSION:
        raise ValueError(
            f"This pickle holds transferboost-gpu data of version {version}, but this release "
            f"reads version {VERSION}. Upgrade transferboost-gpu."
        )
