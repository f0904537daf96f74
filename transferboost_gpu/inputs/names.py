"""Finds a model's features among the columns that it is given."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..source import Schema


def stored_name(schema: Schema, label: Any) -> str:
    """Spell a column label as the model's library would store it."""
    name = " ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    return name.replace(" ", "_") if schema.library == "lightgbm" else name


def describe(schema: Schema, feature: int) -> str:
    """Name a feature in an error message."""
    return repr(schema.names[feature]) if schema.names else str(feature)


def check_width(schema: Schema, n_columns: int) -> None:
    if n_columns != schema.n_features:
        raise ValueError(
            f"X has {n_columns} columns, but the model was trained on {schema.n_features}. "
            "Pass the training columns in their original order."
        )


def check_shape(schema: Schema, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X has shape {tuple(shape)}, but must be 2-D: (n_rows, {schema.n_features}). "
            "Use X.reshape(1, -1) for one row, X.reshape(-1, 1) for one column, "
            "or a list of 2-D arrays for batches."
        )
    check_width(schema, shape[1])


def match_columns(schema: Schema, labels: Sequence[Any]) -> list[int]:
    """Return the position of each of the model's features among a frame's columns."""
    if schema.names is None:
        check_width(schema, len(labels))
        return list(range(len(labels)))

    positions = defaultdict(list)
    for position, label in enumerate(labels):
        positions[stored_name(schema, label)].append(position)
    if absent := [name for name in schema.names if name not in positions]:
        more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
        raise ValueError(
            f"X is missing columns that the model was trained on: {absent[:10]}{more}. "
            "Add or rename them, or pass an array with the columns in training order."
        )
    for name in schema.names:
        if len(positions[name]) > 1:
            raise ValueError(
                f"X has more than one column for the model's {name!r}: "
                f"{[labels[position] for position in positions[name]]}. Keep only one of them."
            )
    return [positions[name][0] for name in schema.names]
