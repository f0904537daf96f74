"""Lists of numbers, to and from LightGBM's text."""

import numpy as np
import pytest

from transferboost_gpu.errors import ModelError
from transferboost_gpu.formats.lightgbm.syntax import format_lists, parse_lists


def test_floats_of_every_size_come_back_to_the_bit():
    random = np.random.default_rng(0)
    values = np.append(random.normal(size=600) * 10.0 ** np.arange(-300, 300), [5e-324, 1e19, 1e20])
    sizes = np.array([0, 1, 0, 602, 0])
    places = np.arange(603) + np.repeat(np.arange(5), sizes)

    lists = format_lists(values, places, len(sizes))

    assert [float(word) for word in b" ".join(lists).split()] == values.tolist()
    assert parse_lists("leaf_value", lists, np.float64, sizes).tolist() == values.tolist()


def test_the_bit_set_of_a_very_large_category_code_is_read_whole():
    size = 2**24 + 3

    words = parse_lists("cat_threshold", [b"7", b"0 " * (size - 1) + b"9"], np.uint32, [1, size])

    assert len(words) == size + 1 and words[[0, -1]].tolist() == [7, 9]


@pytest.mark.parametrize("text", [b"1 256", b"1 -1", b"1 2.5", b"1 inf", b"1 i", b"1,2", b"1 [2]"])
def test_what_is_not_a_list_of_the_fields_type_is_refused(text):
    with pytest.raises(ModelError, match="decision_type holds something"):
        parse_lists("decision_type", [text], np.uint8, 2)
