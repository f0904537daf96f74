import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from .reading import gather, read, reader_of, schema_of

ROWS = np.arange(20.0).reshape(10, 2)
SCHEMA = schema_of("ab")


@pytest.mark.parametrize("container", [list, tuple, iter])
def test_batches_of_any_kind_and_size_come_in_order(container):
    batches = [
        ROWS[:1],
        pd.DataFrame(),
        pl.DataFrame({"b": ROWS[1:4, 1], "a": ROWS[1:4, 0]}),
        sparse.csr_matrix(ROWS[4:6]),
        ROWS[:0],
        ROWS[6:].tolist(),
    ]
    reader = reader_of(SCHEMA, container(batches))

    assert (reader.n_rows, reader.on_device) == (None, False)
    assert_array_equal(gather(reader), ROWS)


def test_an_arrow_stream_is_batches():
    table = pa.table({"a": ROWS[:, 0], "b": ROWS[:, 1]})

    assert_array_equal(read(SCHEMA, table.to_reader(max_chunksize=3)), ROWS)


@pytest.mark.parametrize("X", [ROWS.tolist(), list(ROWS), tuple(map(tuple, ROWS))])
def test_a_list_of_rows_is_not_batches(X):
    reader = reader_of(SCHEMA, X)

    assert reader.n_rows == 10
    assert_array_equal(gather(reader), ROWS)


def test_batches_may_have_their_own_category_lists():
    batches = [pd.DataFrame({"a": pd.Categorical(list(text))}) for text in ("yq", "xyq", "z")]
    reader = reader_of(schema_of("a", lists={0: ["z", "y", "x"]}), batches)

    assert_array_equal(gather(reader)[:, 0], [1, np.nan, 2, 1, np.nan, 0])
    assert reader.unseen == {"a": 2}


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
def test_each_batch_is_dropped_before_the_next_is_made(dtype, form):
    made = []

    def make():
        assert all(reference() is None for reference in made)
        batch = ROWS.astype(dtype)
        made.append(weakref.ref(batch))
        return form(batch)

    reader = reader_of(schema_of(2), (make() for _ in range(3)))

    assert not made
    assert sum(map(lambda block: block.n_rows, reader)) == 30  # noqa: C417


@pytest.mark.parametrize("X", [ROWS, [ROWS[:4], ROWS[4:]]])
def test_the_transform_comes_first(X):
    assert_array_equal(read(schema_of(1), X, transform=lambda X: X[:, 1:]), ROWS[:, 1:])


def test_no_rows_at_all_is_an_error_unless_allowed():
    with pytest.raises(ValueError, match="no rows"):
        list(reader_of(SCHEMA, iter([ROWS[:0]])))
    assert list(reader_of(SCHEMA, iter([]), allow_empty=True)) == []
    assert reader_of(SCHEMA, ROWS[:0], allow_empty=True).n_rows == 0


def test_an_error_names_its_batch():
    with pytest.raises(ValueError, match="1 columns") as caught:
        read(SCHEMA, [ROWS, ROWS[:, :1]])
    assert "batch 1 of X, which starts at row 10" in caught.value.__notes__[0]


@pytest.mark.parametrize("container", [list, iter])
def test_batches_that_come_with_their_labels_are_explained(container):
    with pytest.raises(TypeError, match="pass all of the labels as y"):
        read(SCHEMA, container([(ROWS, ROWS[:, 0])] * 2))


def test_a_second_reading_is_an_error_rather_than_empty():
    reader = reader_of(SCHEMA, ROWS)
    list(reader)

    with pytest.raises(RuntimeError, match="already"):
        list(reader)
