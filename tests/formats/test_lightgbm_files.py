"""LightGBM's text files: old, rewritten by other tools, cut short and damaged."""

import codecs
import random
import re

import lightgbm as lgb
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import transferboost_gpu as tb
from transferboost_gpu.errors import ModelError
from transferboost_gpu.formats.lightgbm import read_bytes
from transferboost_gpu.source import Refit

from .test_lightgbm_models import assert_reads_like_lightgbm, model_of, rows

X, Y = rows(3, 100)


def text_of(kind):
    return model_of(kind).model_to_string()


def edit(text, pattern, replacement, count=1):
    edited = re.sub(pattern, replacement, text, count=count, flags=re.MULTILINE)
    assert edited != text
    return edited


def as_version_2(text):
    text = edit(text, "version=v4", "version=v2")
    text = edit(text, r"^(leaf_weight|internal_weight|is_linear|tree_sizes)=.*\n", "", 0)
    return edit(text, "feature_importances:", "feature importances:")


REWRITES = {
    "windows line ends": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: codecs.BOM_UTF8.decode() + text,
    "version 2": as_version_2,
    "command line": lambda text: edit(text, r"\npandas_categorical.*\n", ""),
    "windows path": lambda text: edit(text, r"\[data: \]", r"[data: C:\\users\\x.csv]"),
    "stale sizes": lambda text: edit(text, "tree_sizes=", "tree_sizes=9"),
}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_file_in_another_form_refits_like_the_booster(rewrite, tmp_path):
    path = tmp_path / "model.txt"
    path.write_bytes(REWRITES[rewrite](text_of("plain")).encode())

    assert_reads_like_lightgbm(model_of("plain"), X, source=path)
    model = tb.refit(path, X, Y, device="numpy").model
    assert type(model) is lgb.Booster
    assert_allclose(model.predict(X), tb.refit(model_of("plain"), X, Y, device="numpy").predict(X))


def test_file_without_parameters_does_not_invent_penalties():
    source = read_bytes(text_of("plain").partition("\nfeature_importances")[0].encode())

    assert source.training.reg_lambda is None
    assert source.training.learning_rate.tolist() == [0.1] * 5


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (r"^left_child=\S+", "left_child=0", "loop"),
        (r"^left_child=\S+", "left_child=7", "outside"),
        (r"^right_child=\S+", "right_child=-9", "outside"),
        (r"^split_feature=\S+", "split_feature=4", "feature outside"),
        (r"^split_feature=\S+", "split_feature=-1", "feature outside"),
        (r"^split_feature=\S+", "split_feature=1.5", "split_feature"),
        (r"^num_leaves=.*", "num_leaves=2000000000", "wrong length"),
        (r"^num_leaves=.*", "num_leaves=0", "no leaves"),
        (r"^leaf_value=\S+", "leaf_value=nan", "leaf_value"),
        (r"^leaf_value=\S+", "leaf_value=inf", "not finite"),
        (r"^leaf_value=(\S+) ", r"leaf_value=\1,", "leaf_value"),
        (r"^threshold=.*\n", "", "threshold"),
        (r"^decision_type=\S+", "decision_type=12", "decision_type"),
        (r"^num_cat=.*", "num_cat=9", "num_cat"),
        (r"^cat_boundaries=0", "cat_boundaries=1", "cat_boundaries"),
        (r"^cat_threshold=", "cat_threshold=-", "cat_threshold"),
        (r"^Tree=2", "", "4 trees"),
        (r"^num_class=1", "num_class=2", "num_class"),
        (r"^max_feature_idx=3", "max_feature_idx=999999999", "features"),
        (r"^objective=.*", "objective=multiclass num_class:3", "objective"),
        (r"^objective=.*", "objective=binary", "sigmoid"),
        (r"^version=.*", "version=v9", "format version"),
        (r"^\[lambda_l2: 0\]", "[lambda_l2 0]", "not a parameter"),
        (r"^\[lambda_l2: 0\]", "[lambda_l2: x]", "lambda_l2"),
        (r"^pandas_categorical:.*", "pandas_categorical:[1]", "pandas_categorical"),
    ],
)
def test_damage_is_named(pattern, replacement, cause):
    with pytest.raises(ModelError, match=cause):
        read_bytes(edit(text_of("plain"), pattern, replacement).encode())


def test_file_that_is_cut_short_is_refused():
    data = text_of("plain").encode()
    after_trees = data.index(b"feature_importances")
    ends = [*range(0, after_trees - 3, 37), *range(after_trees + 1, data.index(b"end of par"), 17)]

    for end in ends:
        with pytest.raises(ModelError):
            read_bytes(data[:end])


def mutate(data, rng):
    pieces = re.split(rb"([ =\n:,])", data)
    # Half of the changes go to the header and trees, which the parameters would outnumber.
    place = rng.randrange(rng.choice([len(pieces), pieces.index(b"end")]))
    words = [b"", b"-1", b"0", b"3", b"99", b"1e308", b"4294967296", b"nan", b"inf", b"\n", b'"']
    pieces[place] = rng.choice([*words, rng.choice(pieces), rng.randbytes(1), pieces[place] * 2])
    return b"".join(pieces)


@pytest.mark.parametrize("kind", ["plain", "softmax forest", "export"])
def test_mutated_file_gives_a_clean_error_or_a_model_that_exports(kind, n_mutations=300):
    if kind == "export":
        data = tb.refit(model_of("binary"), X, Y > 11, device="numpy").model.model_to_string()
    else:
        data = text_of(kind)
    rng, n_valid = random.Random(0), 0

    for _ in range(n_mutations):
        try:
            source = read_bytes(mutate(data.encode(), rng))
            sums = np.ones((3, source.ensemble.layout.n_leaves))
            if source.training.reg_lambda is None:
                continue
            model = source.build(Refit(source.ensemble, sums, source.training, source.schema))
        except ModelError:
            continue
        n_valid += 1
        leaves = tb.apply(source, X, device="numpy")
        assert_array_equal(model.predict(X, pred_leaf=True), leaves)
        native = lgb.Booster(model_str=source.snapshot().decode())
        assert_array_equal(native.predict(X, pred_leaf=True), leaves)

    assert 0 < n_valid < n_mutations
