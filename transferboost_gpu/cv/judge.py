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
    share : (n_rows,) float64
        The rows' weights, which sum to 1.
    """

    def __init__(self, problem: Problem, sample: Sample) -> None:
        self._loss, self._score, self._gradient = problem.loss, problem.score, problem.gradient
        self._y = problem.labels_by_output(sample).astype(np.float64)
        weight = np.ones(sample.n_rows) if sample.weight is None else sample.weight
        self.share = weight / weight.sum()
        self._scale = problem.score_per_gradient

    def mean(self, margin: Host) -> float:
        """Return the mean loss: infinite if it cannot be computed."""
        mean = float((self._apply(self._score, margin)[0] @ self.share).sum())
        return np.inf if np.isnan(mean) else max(mean, 0.0)

    def mean_hessian(self, margin: Host) -> float:
        """Return the mean of the hessians that leaves are fitted with."""
        hessian = np.broadcast_to(self._apply(self._gradient, margin)[1], margin.shape)
        return float((hessian @ self.share).mean())

    def true_derivatives(self, margin: Host) -> tuple[Host, Host]:
        """Return the gradient of ``mean``, and curvatures that give a Newton step its right size.

        The hessians of robust and quantile losses are constant or near zero. The gradient over
        the residual gives their iteratively reweighted least squares.
        """
        gradient, curvature = self._apply(self._gradient, margin)
        if not self._loss.starts_at_mean:
            distance = np.abs(margin - self._y)
            # The kink is rounded off, or rows that sit on it would hold every step back.
            rounded = np.maximum(distance, 0.03 * (distance @ self.share)[:, None] + 1e-150)
            gradient, curvature = gradient * distance / rounded, np.abs(gradient) / rounded
        factor = self._scale * self.share
        return gradient * factor, np.broadcast_to(curvature, margin.shape) * factor

    def dispersion(self, margin: Host) -> float:
        """Return the loss that is worth one unit of a row's log-likelihood."""
        if self._loss.labels == "numbers":
            return 2 * self.mean(margin) / len(margin)
        gradient, curvature = self.true_derivatives(margin)
        return float((gradient**2 / self.share).sum() / curvature.sum())

    def _apply(self, formula: Formula, margin: Host) -> tuple[Host, ...]:
        score = softmax(np, margin) if formula.softmax else margin
        return tuple(formula.function(np, score, self._y))
