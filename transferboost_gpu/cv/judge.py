"""The loss of a sample of rows at any margins, on the host."""

import numpy as np

from ..arrays import Host
from ..backends.base import Formula
from ..backends.numpy import softmax
from ..labels import Sample
from ..problem import Problem


class Judge:
    """Scores (n_outputs, n_rows) margins.

    Attributes
    ----------
    y : (n_outputs, n_rows) float64
    share : (n_rows,) float64
        The rows' weights, which sum to 1.
    """

    def __init__(self, problem: Problem, sample: Sample) -> None:
        self.loss, self._score, self._gradient = problem.loss, problem.score, problem.gradient
        self.y = labels_by_output(problem, sample).astype(np.float64)
        weight = np.ones(sample.n_rows) if sample.weight is None else sample.weight
        self.share = weight / weight.sum()

    def losses(self, margin: Host) -> Host:
        """Return the loss of each row."""
        return self._apply(self._score, margin)[0].sum(axis=0)

    def mean(self, margin: Host) -> float:
        """Return the mean loss: infinite if it cannot be computed."""
        mean = float(self.losses(margin) @ self.share)
        return np.inf if np.isnan(mean) else mean

    def derivatives(self, margin: Host) -> tuple[Host, Host]:
        """Return the gradient and hessian that the trees are fitted with, times ``share``."""
        gradient, hessian = self._apply(self._gradient, margin)
        return gradient * self.share, np.broadcast_to(hessian, gradient.shape) * self.share

    def _apply(self, formula: Formula, margin: Host) -> tuple[Host, ...]:
        return tuple(
            formula.function(np, softmax(np, margin) if formula.softmax else margin, self.y)
        )


def labels_by_output(problem: Problem, sample: Sample) -> Host:
    """Return the (n_outputs, n_rows) label that each output is fitted to."""
    if not problem.one_hot:
        return sample.label
    return (sample.label == np.arange(problem.layout.n_outputs)[:, None]).view(np.uint8)
