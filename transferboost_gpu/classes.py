"""Decides whether labels are classes, and which class gets which number."""

import numpy as np

from .arrays import Host
from .labels import Labels, list_some
from .losses import Loss
from .objectives import Objective
from .settings import family_of
from .source import Source
from .team import Team


def known_classes(source: Source) -> Host | None:
    """Return the source's class labels, or their numbers if that is all that it has."""
    old = source.ensemble
    if old.classes is None and family_of(source) in ("softmax", "one_vs_all"):
        return np.arange(old.layout.n_outputs)
    return old.classes


def check_same_places(known: Host | None, classes: Host | None) -> None:
    """Refuse to blend the leaves of one class into those of another."""
    # Classes 0, 1, ... may be codes for any labels.
    if known is None or classes is None or known.tolist() == list(range(len(known))):
        return
    place = {label: number for number, label in enumerate(known.tolist())}
    for number, label in enumerate(classes.tolist()):
        if place.get(label, number) != number:
            raise ValueError(
                f"decay_rate would blend in another class's leaves: {label!r} is class {number} "
                f"of y, {list_some(classes)}, but class {place[label]} of the model, "
                f"{list_some(known)}. Use the model's labels, or leave out decay_rate."
            )


def choose_classes(
    labels: Labels,
    loss: Loss,
    objective: Objective,
    known: Host | None,
    may_change: bool,
    team: Team,
) -> Host | None:
    """Return the label of each class, or None if the labels are numbers to be fitted as such.

    ``known`` are the source's classes, and ``may_change`` allows another number of them.
    """
    # Cross-entropy takes numbers as probabilities, unless its model is a classifier.
    is_soft = objective.name == "cross_entropy" and labels.numeric and known is None
    if loss.labels == "numbers" or is_soft:
        return None
    if loss.labels == "probabilities" and max(team.gather(len(labels.values))) > 1:
        return None
    parts = [part for part in team.gather(labels.factorize()[0]) if len(part)]
    if len({part.dtype.kind == "U" for part in parts}) > 1:
        raise TypeError("y mixes text with other values. Pass labels of one type.")
    found = np.unique(np.concatenate(parts))
    if len(found) == 1 and not (found.dtype.kind == "f" and 0 < found[0] < 1):
        raise ValueError(
            f"y has only one class, {found.tolist()[0]!r}. Pass rows of at least two classes."
        )
    within = known is not None and set(found.tolist()) <= set(known.tolist())
    if not within and found.dtype.kind == "f" and (found != np.floor(found)).any():
        if loss.labels == "probabilities":
            return None
        raise ValueError(
            f"y has fractional values, but the {objective.name} loss needs class labels. "
            "Pass whole numbers or strings, or objective='regression'."
        )
    if loss.labels == "probabilities":
        if len(found) > 2:
            raise ValueError(
                f"y has {len(found)} classes, {list_some(found)}, but the {objective.name} loss "
                "takes two. Pass objective='multiclass' to fit them all, or 'regression' for "
                "numbers."
            )
        # The labels' own type is kept where it can be, so that booleans decode to booleans.
        keep = within and known is not None and len(known) == 2 and known.tolist() != found.tolist()
        return known if keep else found
    if within and known is not None:
        first_only = may_change and found.tolist() == known.tolist()[: len(found)]
        return found if first_only else known
    if not may_change and known is not None and len(found) != len(known):
        raise ValueError(
            f"y has {len(found)} classes, {list_some(found)}, but the model has {len(known)}, "
            f"{list_some(known)}. Use the model's labels, or pass objective='multiclass' to change "
            "the number of classes."
        )
    return found
