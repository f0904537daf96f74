"""The settings that an XGBoost model was trained with."""

from typing import Any

import numpy as np
import orjson

from ...source import Ensemble, Training
from .booster import tree_section
from .objective import read_number


def find_training(
    nodes: Any, ensemble: Ensemble, config: str | None, stored: Training | None, **_: Any
) -> Training:
    if stored is not None:
        return stored
    if config is None:
        return Training(None, None, None)
    told = tree_section(orjson.loads(config))["tree_train_param"]
    rate = np.full(ensemble.layout.n_rounds, read_number(told["eta"]))
    return Training(rate, read_number(told["lambda"]), read_number(told["alpha"]))
