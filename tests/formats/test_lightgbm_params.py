"""An exported Booster carries the parameters that LightGBM's own calls read from it."""

import lightgbm
import numpy as np

import transferboost_gpu as tb


def test_lightgbms_own_refit_of_an_export_keeps_its_loss():
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = X[:, 0] > 0
    source = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X, y), 5)

    export = tb.refit(source, X, y, device="numpy").model

    assert export.params["objective"] == "binary"
    probability = export.refit(X, y, decay_rate=0).predict(X)
    assert probability.min() > 0 and probability.max() < 1
