"""XGBoost files that are old, unusual or damaged."""

import codecs
import json

import numpy as np
import pytest
import xgboost as xgb

from transferboost_gpu.errors import ModelError
from transferboost_gpu.formats.xgboost import read_bytes, ubjson
from transferboost_gpu.formats.xgboost.table import TreeTable
from transferboost_gpu.source import Refit, Training

from .test_xgboost_models import X, assert_close, assert_same_model, frame, model_of, native, train


def document_of(kind):
    return json.loads(model_of(kind).save_raw("json"))


def trees_part(document):
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def read(document):
    return read_bytes(json.dumps(document).encode())


def unchanged(source):
    """Return a refit that keeps the source's leaves."""
    layout = source.ensemble.layout
    training = Training(np.full(layout.n_rounds, 0.1), 1.0, 0.0)
    return Refit(source.ensemble, np.ones((3, layout.n_leaves)), training, source.schema)


def test_windows_line_ends_and_a_byte_order_mark_work():
    text = json.dumps(document_of("categories"), indent=1).replace("\n", "\r\n") + "\r\n"

    assert_same_model(read_bytes(codecs.BOM_UTF8 + text.encode()), model_of("categories"), X)


def test_xgboosts_own_trees_are_read_side_by_side():
    document = ubjson.decode(bytes(train({"max_cat_to_onehot": 1}, 140).save_raw("ubj")))

    assert isinstance(trees_part(document)["trees"], TreeTable)
    assert trees_part(document)["iteration_indptr"] == list(range(141))


def test_ubjson_in_another_key_order_is_read():
    document = document_of("categories")
    trees = trees_part(document)["trees"]
    trees[2] = dict(reversed(trees[2].items()))

    assert_same_model(read_bytes(ubjson.encode(document)), model_of("categories"), X)


@pytest.mark.parametrize("kind", ["plain", "binary", "parallel trees", "dart"])
def test_file_in_the_form_of_release_1_0_is_read_and_exported(kind):
    document = document_of(kind)
    learner, model = document["learner"], trees_part(document)
    booster = learner["gradient_booster"]
    weights = model.pop("weight_drop", booster.get("weight_drop"))
    if weights:
        inner = {"name": "gbtree", "model": model}
        learner["gradient_booster"] = {"name": "dart", "gbtree": inner, "weight_drop": weights}
    document["version"] = [1, 0, 2]
    del learner["feature_names"], learner["feature_types"], model["iteration_indptr"]
    del model["gbtree_model_param"]["num_parallel_tree"]
    model.pop("cats", None)
    score = learner["learner_model_param"]["base_score"].strip("[]")
    learner["learner_model_param"] = {"base_score": score, "num_class": "0", "num_feature": "4"}
    for tree in model["trees"]:
        tree["default_left"] = [bool(flag) for flag in tree["default_left"]]
        tree["tree_param"]["size_leaf_vector"] = "0"
        for name in [name for name in tree if name.startswith(("categories", "split_type"))]:
            del tree[name]

    source = read(document)

    assert_same_model(source, model_of(kind), X)
    assert_close(native(source.build(unchanged(source)), X), native(model_of(kind), X))


def test_infinite_threshold_survives_json():
    document = document_of("plain")
    trees_part(document)["trees"][0]["split_conditions"][0] = float("inf")
    source = read(document)

    exported = source.serialize(unchanged(source), ".json")

    assert read_bytes(exported).forest.threshold[0] == np.inf
    assert_same_model(source, xgb.Booster(model_file=bytearray(exported)), X)


def test_legacy_binary_format_is_refused_by_name():
    with pytest.raises(ModelError, match="legacy binary"):
        read_bytes(b"binf" + bytes(200))


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("left_children", 0, "loop"),
        ("left_children", 999, "outside the tree"),
        ("right_children", -7, "outside the tree"),
        ("left_children", 2**40, "out of range"),
        ("split_indices", 4, "feature outside"),
        ("split_indices", -1, "feature outside"),
        ("split_conditions", float("nan"), "threshold"),
        ("split_type", 1, "lists no categories"),
        ("split_type", 2, "unknown type"),
        ("sum_hessian", "many", "damaged"),
    ],
)
def test_damaged_root_is_named(field, value, cause):
    document = document_of("categories")
    trees_part(document)["trees"][0][field][0] = value

    with pytest.raises(ModelError, match=cause):
        read(document)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("categories", -1, "category code"),
        ("categories", 2**30, "category code"),
        ("categories_nodes", 10**6, "outside its tree"),
        ("categories_segments", 10**6, "outside its tree"),
        ("categories_sizes", 10**9, "outside its tree"),
        ("split_conditions", float("inf"), "leaf is not finite"),
    ],
)
def test_damaged_last_entry_is_named(field, value, cause):
    document = document_of("categories")
    next(tree for tree in trees_part(document)["trees"] if tree["categories"])[field][-1] = value

    with pytest.raises(ModelError, match=cause):
        read(document)


def test_round_that_skips_a_class_is_refused():
    document = document_of("softmax")
    trees_part(document)["tree_info"][1] = 0

    with pytest.raises(ModelError, match="more trees for one output"):
        read(document)


@pytest.mark.parametrize("form", ["ubj", "json"])
def test_truncated_file_is_refused(form):
    data = bytes(model_of("categories").save_raw(form))

    for size in range(0, len(data), len(data) // 97):
        with pytest.raises(ModelError):
            read_bytes(data[:size])


@pytest.mark.parametrize("form", ["ubj", "json"])
@pytest.mark.parametrize("kind", ["frame", "dart", "export"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_mutated_file_gives_a_clean_error_or_a_model_that_exports(kind, form):
    table, y = frame(0)
    model = xgb.XGBClassifier(n_estimators=1, max_depth=3, enable_categorical=True)
    booster = model.fit(table, np.digitize(y, [0, 1])).get_booster()
    if kind == "dart":
        booster = model_of("dart")[:2]
    elif kind == "export":
        source = read_bytes(booster.save_raw())
        booster = source.build(unchanged(source))
    data = bytes(booster.save_raw(form))
    random = np.random.default_rng(0)
    digits = [place for place, byte in enumerate(data) if chr(byte) in "0123456789\0"]

    n_valid = 0
    for attempt in range(250):
        mutated = bytearray(data)
        if attempt % 2:
            mutated[random.choice(digits)] = random.choice(list(b"0123456789-\x01\x7f\xff"))
        else:
            place = random.integers(len(data))
            mutated[place : place + random.integers(3)] = random.bytes(random.choice([0, 1, 1]))
        try:
            source = read_bytes(mutated)
            assert source.training is not None
        except ModelError:
            continue
        n_valid += 1
        exported = source.build(unchanged(source))
        zeros = np.zeros((2, source.forest.n_features))
        assert exported.predict(xgb.DMatrix(zeros), pred_leaf=True, validate_features=False).size
    assert 0 < n_valid < 250
