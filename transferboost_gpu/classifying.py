"""Classes and probabilities as scikit-learn lays them out, for our classifiers and learners."""

import numpy as np

from .arrays import Host
from .backends.numpy import softmax
from .labels import Labels
from .objectives import Objective


def sorted_classes(labels: Labels) -> Host:
    distinct, _ = labels.factorize()
    if distinct.dtype.kind == "f" and (distinct != np.floor(distinct)).any():
        raise ValueError(
            "y is continuous, but a classifier needs class labels. "
            "Pass whole numbers, booleans or strings, or use TransferRegressor."
        )
    if len(distinct) < 2:
        found = "only one class" if len(distinct) else "no rows"
        raise ValueError(f"y has {found}. Pass rows of at least two classes.")
    return np.sort(distinct)


def is_last_class(labels: Labels) -> Host:
    """Return (n_rows,) booleans: for two classes, the 0 and 1 that a loss function is given."""
    distinct, codes = labels.factorize()
    return codes == distinct.argmax()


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
