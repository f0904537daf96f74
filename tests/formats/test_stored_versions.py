"""The settings that earlier exports carry are still read. Never edit a record here: add one."""

import numpy as np
import pytest
import xgboost

import transferboost_gpu as tb

VERSION_1 = (
    '{"version":1,"objective":{"name":"binary","parameters":{"sigmoid":1.0},"sqrt":false},'
    '"learning_rate":[0.25],"reg_lambda":2.0,"reg_alpha":0.5,"max_delta_step":0.0,'
    '"scale_pos_weight":1.0,"cat_l2":0.0,"path_smooth":0.0,"unfloored_lambda":null,'
    '"is_unbalance":false,"class_weight":[["yes",3.0]],"monotone_constraints":[1,0],'
    '"classes":["no","yes"],"categories":[],"missing":-9.0}'
)


def file_with(record, folder):
    rows = xgboost.DMatrix(np.arange(8.0).reshape(4, 2), [0, 0, 1, 1])
    # A record is believed only if the trees bear it out. The file itself loses these settings.
    settings = {"eta": 0.25, "lambda": 2, "alpha": 0.5, "min_child_weight": 0}
    booster = xgboost.train({"objective": "binary:logistic", **settings}, rows, 1)
    booster.set_attr(transferboost_gpu=record)
    booster.save_model(folder / "model.ubj")
    return folder / "model.ubj"


def test_version_1_is_read_whole(tmp_path):
    source = tb.load(file_with(VERSION_1, tmp_path))

    training = source.training
    assert training.learning_rate.tolist() == [0.25]
    assert (training.reg_lambda, training.reg_alpha) == (2.0, 0.5)
    assert (training.class_weight, training.monotone_constraints) == ({"yes": 3.0}, (1, 0))
    assert source.ensemble.classes.tolist() == ["no", "yes"]
    assert source.schema.missing == -9


def test_a_later_version_is_refused(tmp_path):
    with pytest.raises(tb.ModelError, match="version"):
        tb.load(file_with(VERSION_1.replace('"version":1', '"version":99'), tmp_path))
