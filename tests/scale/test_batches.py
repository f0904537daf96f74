"""Rows that come in batches give the refit of the same rows in one piece."""

import weakref

import numpy as np
import pytest

import transferboost_gpu as tb
from tests.exact.reference import assert_agree
from tests.scale import cases
from tests.scale.cases import assert_same_refit, booster, labels, numbers, runs, xgboost

UNEVEN = [1, 1, 255, 256, 513, 2999]


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_batches_of_uneven_sizes_give_the_same_bits_as_one_piece(device, kind):
    X, score = numbers()
    y, weight = labels(kind, score), np.abs(score)

    batched, whole = (
        tb.refit(booster(kind), rows, y, sample_weight=weight, device=device)
        for rows in (iter(runs(X, UNEVEN)), X)
    )

    np.testing.assert_array_equal(
        batched.refit.ensemble.leaf_value, whole.refit.ensemble.leaf_value
    )
    assert_same_refit(batched, booster(kind), X, y, sample_weight=weight)


def test_batches_may_have_their_own_category_lists(device):
    frame, y = cases.coloured()
    batches = map(cases.with_own_list, runs(frame, [300, 900, 2000]))

    result = tb.refit(cases.colour_model(), batches, y, device=device)

    assert_same_refit(result, cases.colour_model(), frame, y)


def test_parquet_record_batches(device, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    frame, y = cases.coloured()
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=1100)

    with parquet.ParquetFile(tmp_path / "rows.parquet") as file:
        result = tb.refit(cases.colour_model(), file.iter_batches(700), y, device=device)

    assert_same_refit(result, cases.colour_model(), frame, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_read_only_memory_map(device, tmp_path, dtype):
    X, score = numbers()
    np.save(tmp_path / "X.npy", X.astype(dtype))
    np.save(tmp_path / "y.npy", score)
    rows, y = (np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "y.npy"))

    result = tb.refit(booster("squared"), rows, y, device=device)

    assert_same_refit(result, booster("squared"), X.astype(dtype), score)


def test_sparse_batches_that_straddle_pages_reach_the_librarys_leaves(device):
    sparse = pytest.importorskip("scipy.sparse")
    X = sparse.csr_matrix(np.nan_to_num(numbers(10_000)[0]))

    leaves = tb.apply(booster(), iter(runs(X, [3000, 9000])), device=device)

    np.testing.assert_array_equal(leaves, booster().predict(xgboost.DMatrix(X), pred_leaf=True))


def test_each_batch_is_gone_before_the_next_is_made(device):
    X, score = numbers()
    made = []

    def make(rows):
        assert not any(batch() is not None for batch in made)
        made.append(weakref.ref(batch := rows.copy()))
        return batch

    tb.refit(booster(), map(make, runs(X, [1000, 2000])), score > 0, device=device)

    assert len(made) == 3 and made[-1]() is None


def test_a_generator_may_refill_one_buffer(device):
    X, score = numbers()

    def batches():
        buffer = np.empty((500, X.shape[1]), np.float32)
        for start in range(0, len(X), 500):
            buffer[:] = X[start : start + 500]
            yield buffer

    result = tb.refit(booster(), batches(), score > 0, device=device)

    assert_same_refit(result, booster(), X, score > 0)


def test_an_evaluation_set_may_come_in_batches(device):
    (X, y), (X_test, y_test) = numbers(), numbers(700, seed=2)
    eval_set = [(iter(runs(X_test, [300])), y_test)]

    result = tb.refit(booster("squared"), X, y, eval_set=eval_set, device=device)

    assert_same_refit(result, booster("squared"), X, y, eval_set=[(X_test, y_test)])


@pytest.mark.parametrize("n_rows", [1, 4096, 4097, 9000])
def test_rows_of_unknown_number_are_predicted_and_prepared(device, n_rows):
    X, y = numbers(n_rows)
    model, batches = booster("squared"), runs(X, [n_rows // 3])

    predicted = tb.predict(model, iter(batches), device=device)
    result = tb.refit(model, tb.prepare(model, iter(batches), device=device), y)

    np.testing.assert_allclose(predicted, model.predict(xgboost.DMatrix(X)), atol=1e-5)
    expected = tb.refit(model, X, y, device=device)
    assert_agree(result.refit.ensemble.leaf_value, expected.refit.ensemble.leaf_value)


def test_too_many_rows_are_refused_without_reading_on():
    X, score = numbers()
    batches = iter(runs(X, [1000, 2000]))

    with pytest.raises(ValueError, match="X has more than 1,500 rows, but y has 1,500"):
        tb.refit(booster("squared"), batches, score[:1500], device="numpy")

    assert len(list(batches)) == 1


def test_too_few_rows_are_refused():
    X, score = numbers()

    with pytest.raises(ValueError, match="X has 2,999 rows, but y has 3,000"):
        tb.refit(booster("squared"), runs(X[1:], [1000]), score, device="numpy")
