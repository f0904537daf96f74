"""The report itself. Whatever leaf sums can tell is computed on first use."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Host
from ..objectives import native_name
from ..source import Refit, Source
from .facts import Facts
from .leaves import THIN, Coverage, measure_coverage, moved_columns
from .notices import of_export, of_losses, of_settings
from .settings import Setting, list_settings

VERSION = 1
"""Of the layout of ``to_dict``."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The mean loss on one entry of ``eval_set``.

    Attributes
    ----------
    before
        The untouched source's; None if its margins mean something else than the refit's.
    after
        The result's.
    loss : (n_rounds_run + 1,) float64
        At the start and after each round, those that early stopping cut included.
    unseen
        By column, the rows with a category that the model does not know.
    """

    before: float | None
    after: float
    loss: Host
    unseen: dict[str, int]


class Report:
    """What a refit used, and what it did. Print it, or leave it last in a notebook cell.

    Attributes
    ----------
    device : str
    seconds : dict
        By stage.
    n_rounds, n_source_rounds : int
        The rounds kept, and those that there were to refit.
    training_loss : (n_rounds_run + 1,) float64, or None
        The mean at the start and after each round. None for a custom objective or random forest.
    training_loss_is_exact : (n_rounds_run + 1,) bool, or None
        False where that loss is estimated from leaf sums, between two exact values.
    unseen : dict
        By column, the training rows with a category that the model does not know.
    warnings : list of str
        Those that the refit issued.
    selection : dict or None
        What ``refit_cv`` chose.
    """

    def __init__(self, source: Source, refit: Refit, facts: Facts) -> None:
        self.source, self.refit, self.facts = source, refit, facts
        self.device, self.seconds = facts.device, facts.seconds
        layout = refit.ensemble.layout
        self.n_rounds = layout.n_rounds
        self.training_loss, self.training_loss_is_exact = facts.training_loss, facts.training_exact
        self.unseen, self.warnings, self.selection = (
            facts.unseen[0],
            facts.warnings,
            facts.selection,
        )

    @property
    def n_source_rounds(self) -> int:
        return self.source.ensemble.layout.with_outputs(
            self.refit.ensemble.layout.n_outputs
        ).n_rounds

    @property
    def n_rows(self) -> int:
        return int(self.refit.sums[2, : self.refit.ensemble.layout.leaf_start[1]].sum())

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """The ``(value, origin)`` of each setting."""
        return list_settings(self.refit, self.facts.settings)

    @cached_property
    def held_out(self) -> list[HeldOut]:
        """The losses of each entry of ``eval_set``."""
        facts = self.facts
        return [
            HeldOut(
                None if facts.source_loss is None else float(facts.source_loss[number]),
                float(loss[self.n_rounds]),
                loss,
                facts.unseen[number + 1],
            )
            for number, loss in enumerate(facts.held_out)
        ]

    @cached_property
    def leaves(self) -> Coverage:
        """The ``count`` of leaves, and the shares that are ``empty`` and ``thin``."""
        return measure_coverage(self.refit)

    @cached_property
    def moved(self) -> dict[str, float]:
        """Each column's share of the change in the trees' outputs, largest first."""
        return moved_columns(self.source, self.refit, self.facts.shares_scale)

    @property
    def raw_margins(self) -> bool:
        """Whether the library lacks the loss, so that the exported model predicts margins."""
        return native_name(self.refit.ensemble.objective, self.refit.schema.library) is None

    @property
    def notices(self) -> list[str]:
        """The warnings, and whatever else a user of the result should know."""
        return [*self.warnings, *of_export(self), *of_settings(self), *of_losses(self)]

    def to_dict(self) -> dict[str, Any]:
        """Return the report as data for strict JSON: a number that is not finite is None."""
        training = None
        if self.training_loss is not None:
            training = {"loss": self.training_loss, "exact": self.training_loss_is_exact}
        record = {
            "version": VERSION,
            "device": self.device,
            "seconds": self.seconds,
            "n_rows": self.n_rows,
            "n_rounds": self.n_rounds,
            "n_source_rounds": self.n_source_rounds,
            "settings": {name: setting._asdict() for name, setting in self.settings.items()},
            "training": training,
            "held_out": [dataclasses.asdict(entry) for entry in self.held_out],
            "leaves": dataclasses.asdict(self.leaves) | {"thin_below": THIN},
            "moved": self.moved,
            "unseen": self.unseen,
            "raw_margins": self.raw_margins,
            "notices": self.notices,
            "selection": self.selection,
        }
        return _plain(record)

    def plot(self) -> Any:
        """Draw the losses, old against new leaves, and the columns that moved most.

        Returns the matplotlib figure.
        """
        from .plot import draw

        return draw(self)

    def __repr__(self) -> str:
        from .tables import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from .tables import as_html

        return as_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from ..pickling import reduce_report

        return reduce_report(self)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
