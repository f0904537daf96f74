"""What a user of the result should know, and might not expect."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..labels import list_some
from ..settings import GIVEN, LOSS_DEFAULT
from .settings import is_neutral

if TYPE_CHECKING:
    from .report import Report

_NO_WEIGHTS = {"scale_pos_weight": "1", "is_unbalance": "False", "class_weight": "{}"}

_ROUNDING = 1e-5
"""Losses that differ by less than this share are the same to a float32 model."""


def of_export(report: "Report") -> Iterator[str]:
    ensemble, schema = report.refit.ensemble, report.refit.schema
    is_xgboost, classes = schema.library == "xgboost", ensemble.classes
    if report.raw_margins:
        yield (
            f"{'XGBoost' if is_xgboost else 'LightGBM'} cannot express this "
            f"{ensemble.objective.name} loss, so the result and its export predict raw margins."
        )
    if is_xgboost and classes is not None and classes.tolist() != list(range(len(classes))):
        yield (
            "XGBoost's export predicts class numbers, not labels. They are positions in "
            f"result.classes, {list_some(classes)}."
        )
    if not is_xgboost and not math.isnan(schema.missing):
        yield (
            f"LightGBM does not know that {schema.missing:g} counts as missing. Replace it by NaN "
            "in the rows that you pass to the export."
        )


def of_settings(report: "Report") -> Iterator[str]:
    lifted = report.settings["monotone_constraints"].origin == LOSS_DEFAULT
    if lifted and any(report.source.training.monotone_constraints or ()):
        yield (
            "The source's monotone constraints no longer hold, as the loss has changed. "
            "Pass monotone_constraints= to keep them."
        )
    for name, off in _NO_WEIGHTS.items():
        setting = report.settings[name]
        if setting.origin != GIVEN and not is_neutral(name, setting):
            yield (
                f"The source's {name} was inherited, and weighs the classes in the leaves and "
                f"the losses. Pass {name}={off} to do without."
            )


def of_losses(report: "Report") -> Iterator[str]:
    if not report.held_out:
        return
    last, advice = report.held_out[-1], "With few rows, refit_cv usually does better."
    bar = last.after * (1 - _ROUNDING)
    if last.before is not None and last.before < bar:
        yield f"The untouched source has the lower held-out loss. {advice}"
    elif last.loss[0] < bar:
        yield f"The held-out loss was lower before the first round. {advice}"
