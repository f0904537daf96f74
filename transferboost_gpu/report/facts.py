"""What must be noted while a refit runs, because its leaves and sums do not tell it later."""

from dataclasses import dataclass
from typing import Any

from ..arrays import Host


@dataclass(frozen=True, eq=False)
class Facts:
    """Plain data only: pickles store these fields by name.

    Attributes
    ----------
    settings
        The value and origin of the settings that ``Training`` does not hold.
    shares_scale
        The source's margins mean what the refit's do.
    training_loss, training_exact : (n_rounds_run + 1,) or None
    held_out : (n_evaluation_sets, n_rounds_run + 1) float64
    source_loss : (n_evaluation_sets,) float64 or None
    unseen
        By column, the rows with an unknown category: of the training rows, then of each set.
    """

    device: str
    seconds: dict[str, float]
    settings: dict[str, tuple[Any, str]]
    shares_scale: bool
    training_loss: Host | None
    training_exact: Host | None
    held_out: Host
    source_loss: Host | None
    unseen: list[dict[str, int]]
    warnings: list[str]
    selection: dict[str, Any] | None
