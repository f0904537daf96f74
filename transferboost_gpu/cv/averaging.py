"""Weighs the candidates by their held-out margins."""

import numpy as np

from ..arrays import Host
from .judge import Judge


def choose_weights(judge: Judge, margins: Host, rng: np.random.Generator) -> Host:
    """Return weights that sum to 1, for (n_candidates, n_outputs, n_rows) held-out margins."""
    losses = np.stack([judge.losses(margin) for margin in margins]) * judge.share
    losses = np.nan_to_num(losses, nan=1e200, posinf=1e200)
    winners = (losses @ rng.exponential(size=(losses.shape[1], 50))).argmin(axis=0)
    return np.bincount(winners, minlength=len(margins)) / len(winners)
