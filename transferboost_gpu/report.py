"""What a refit used, and what it did."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Report:
    device: str
    seconds: dict[str, float]
    held_out: list[list[float]]
