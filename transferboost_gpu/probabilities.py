"""Class probabilities from margins, in the layout of scikit-learn's ``predict_proba``."""

import numpy as np

from .arrays import Host
from .backends.numpy import softmax
from .objectives import Objective


def class_probabilities(margin: Host, objective: Objective) -> Host:
    """Return (n_rows, n_classes) probabilities whose rows sum to 1.

    One margin for each row, of any objective, is read as the log-odds of the second class.
    """
    margin = margin * objective.parameters.get("sigmoid", 1.0)
    if margin.ndim == 1:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(np.stack([margin, -margin], axis=1)))
    if objective.name == "one_vs_all":
        margin = -np.logaddexp(0, -margin)
    return softmax(np, margin.T).T
