"""CSV as people save it gives the model of the clean rows, or a message that names the cause."""

import csv
import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from .conftest import FEATURES, library_refit, train_lightgbm


def text_of(rows, **keywords):
    return rows.to_csv(index=False, **keywords)


def write(text, name="data.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def with_line(text, number, line):
    lines = text.splitlines()
    return "\n".join([*lines[:number], line, *lines[number:], ""])


def grouped(rows, group, decimal):
    marks = str.maketrans({",": group, ".": decimal})
    income = rows["net income"].map(lambda value: f"{value:,.2f}".translate(marks))
    return rows.assign(**{"net income": income})


SAVED_AS = {
    "clean": text_of,
    "semicolons and decimal commas": lambda rows: text_of(rows, sep=";", decimal=","),
    "semicolons and decimal points": lambda rows: text_of(rows, sep=";"),
    "commas and quoted decimal commas": lambda rows: text_of(rows, decimal=","),
    "tabs": lambda rows: text_of(rows, sep="\t"),
    "bars": lambda rows: text_of(rows, sep="|"),
    "BOM and CRLF": lambda rows: "\ufeff" + text_of(rows.iloc[:, 1:], lineterminator="\r\n"),
    "CR": lambda rows: text_of(rows, lineterminator="\r"),
    "no last line end": lambda rows: text_of(rows).rstrip(),
    "all quoted": lambda rows: text_of(rows, quoting=csv.QUOTE_ALL),
    "upper-case header": lambda rows: text_of(rows.rename(columns=str.upper)),
    "underscore for space": lambda rows: text_of(rows).replace("net income", "net_income"),
    "padded cells": lambda rows: text_of(rows).replace(",", " , "),
    "other order and an index": lambda rows: rows.iloc[:, ::-1].to_csv(),
    "empty columns": lambda rows: text_of(rows).replace("\n", ",,\n"),
    "title": lambda rows: 'churn,,,\nExport of 1,5 "years\n\n' + text_of(rows),
    "title over lines": lambda rows: '"Report\n\nage";;\n' + text_of(rows, sep=";"),
    "Excel's separator line": lambda rows: "sep=;\n" + text_of(rows, sep=";", decimal=","),
    "empty lines": lambda rows: text_of(rows).replace("\n", "\n\n") + "  \n",
    "rows of separators": lambda rows: with_line(text_of(rows), 9, "," * 8) + ",,,,,,,,\n,,\n",
    "line ends in a cell": lambda rows: text_of(rows.assign(id="a,\nb")),
    "repeated unused name": lambda rows: text_of(pd.concat([rows, rows["id"]], axis=1)),
    "thousands": lambda rows: text_of(grouped(rows, ",", ".")),
    "German thousands": lambda rows: text_of(grouped(rows, ".", ","), sep=";"),
    "French thousands": lambda rows: text_of(grouped(rows, "\u202f", ","), sep=";"),
    "exponents": lambda rows: text_of(rows, sep=";", decimal=",", float_format="%.5E"),
    "upper-case booleans": lambda rows: text_of(rows).replace("True", "TRUE"),
    "integers as floats": lambda rows: text_of(rows.astype({"plan": float, "churn": float})),
}


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.usefixtures("small_blocks")
def test_spreadsheet_habits_give_the_same_model(run, rows, expected, way):
    assert run.refit(write(SAVED_AS[way](rows))) == expected
    assert not run.err


@pytest.mark.parametrize("word", ["NA", "n/a", "#N/A", "NaN", "NULL", "None", "<NA>", "\\N"])
def test_words_for_missing_are_missing_among_numbers(run, rows, expected, word):
    spelled = rows.assign(region=rows["region"].astype(object).fillna(""))
    assert run.refit(write(text_of(spelled, na_rep=word))) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(run, rows, expected, encoding):
    data = write(text_of(rows), encoding=encoding)

    assert "--encoding" in run.refit_fails(data)
    assert run.refit(data, f"--encoding {encoding}") == expected


def test_wrong_encoding_far_down_the_file_is_named(run, rows):
    plain = pd.concat([rows[rows["region"] != "Zürich"]] * 3 + [rows])
    assert "--encoding" in run.refit_fails(write(text_of(plain), encoding="cp1252"))


def test_compressed_and_tab_separated_files_are_read(run, rows, expected):
    Path("DATA.TSV.GZ").write_bytes(gzip.compress(text_of(rows, sep="\t").encode()))
    Path("cut.csv.gz").write_bytes(gzip.compress(text_of(rows).encode())[:-900])

    assert run.refit("DATA.TSV.GZ") == expected
    assert "cut.csv.gz cannot be read" in run.refit_fails("cut.csv.gz")


def thousands_alone(rows, mark):
    """Return rows whose incomes are whole thousands, and those with each written as 1<mark>234."""
    rows = rows.assign(**{"net income": rows["net income"].fillna(0).astype(int) % 4000 + 1000})
    written = rows["net income"].map(lambda value: f"{value:,}".replace(",", mark))
    return rows, rows.assign(**{"net income": written})


@pytest.mark.parametrize(("separator", "mark"), [(",", ","), (";", ","), (";", "."), ("\t", ".")])
def test_mark_before_three_digits_is_ambiguous(run, rows, separator, mark):
    rows, written = thousands_alone(rows, mark)
    data, other = write(text_of(written, sep=separator)), ".,".replace(mark, "")
    small = rows.assign(**{"net income": rows["net income"] / 1000})

    message = run.refit_fails(data)

    assert "'net income'" in message and "--decimal" in message
    assert run.refit(data, f"--decimal {other}") == library_refit(rows, rows["churn"])
    assert run.refit(data, f"--decimal {mark}") == library_refit(small, rows["churn"])


def test_point_between_commas_is_a_decimal_point(run, rows):
    rows, written = thousands_alone(rows, ".")
    small = rows.assign(**{"net income": rows["net income"] / 1000})
    assert run.refit(write(text_of(written))) == library_refit(small, rows["churn"])


@pytest.mark.usefixtures("small_blocks")
def test_last_row_can_settle_the_decimal_mark(run, rows):
    rows, written = thousands_alone(rows, ".")
    rows, written = rows.astype({"age": float}), written.astype({"age": str})
    rows.loc[299, "age"], written.loc[299, "age"] = 40.5, "40,5"

    assert run.refit(write(text_of(written, sep=";"))) == library_refit(rows, rows["churn"])


@pytest.mark.usefixtures("small_blocks")
def test_types_do_not_depend_on_the_first_rows(run, rows):
    rows.loc[:200, "net income"] = np.nan
    rows.loc[:200, "region"] = "01"
    rows["churn"] = np.where(rows["churn"], "1", "other")
    rows = rows.sort_values("churn", kind="stable")

    assert run.refit(write(text_of(rows))) == library_refit(rows, rows["churn"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x,30,12 €,01,10,True,1,1,1", "Row 250 of the data has '12 €' in column 'net income'"),
        ('x,30,"1,5",01,10,True,1,1,1', "not a number with the decimal mark '.'"),
        ("x,30,1,234,01,10,True,1,1,1", "has 9 cells, but this row has 10: 'x,30,1,234,"),
        ("Total,300", "this row has 2: 'Total,300'"),
        ("x,30,5,01,gold,True,1,1,1", "'gold' in column 'plan'"),
        ("x,30,5,01,10,True,,1,1", "Row 250 of the data has '' in column 'churn', which needs"),
        ("x,30,5,01,10,True,NA,1,1", "'NA' in column 'churn', which needs a value"),
        ("x,,,,,,,,", "in column 'churn', which needs a value"),
        ('x,30,5,01,10,True,1,1,"1', "never closed"),
    ],
)
def test_bad_row_is_named(run, rows, line, cause):
    message = run.refit_fails(write(with_line(text_of(rows), 250, line)))
    assert "data.csv" in message and cause in message


@pytest.mark.usefixtures("small_blocks")
def test_quotation_that_runs_over_many_blocks_is_named(run, rows):
    data = write(with_line(text_of(rows), 5, '"x,30,5,01,10,True,1,1,1'))
    assert "never closed" in run.refit_fails(data)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: text.splitlines()[0] + "\n\n,,,,,,,,\n", "no rows"),
        (lambda text: text.replace("age", "years"), "no column 'age'. The header seems to be 'id'"),
        (lambda text: text.replace("id", "age"), "More than one column could be 'age'"),
        (lambda text: text.replace("id", "churn"), "More than one column could be 'churn'"),
        (lambda text: text.replace("age", "AGE").replace("id", "Age"), "'Age', 'AGE'"),
        (lambda text: text.replace("id", "net_income"), "'net_income', 'net income'"),
        (lambda text: text.partition("\n")[2], "There is no column 'age', 'net_income'"),
    ],
)
def test_bad_header_is_named(run, rows, change, cause):
    assert cause in run.refit_fails(write(change(text_of(rows))))


def test_exact_name_wins_over_another_letter_case(run, rows, expected):
    assert run.refit(write(text_of(rows).replace("id", "Age"))) == expected


def test_names_that_differ_in_case_alone_keep_their_own_columns(run, rows):
    rows = rows.rename(columns={"age": "x", "net income": "X"})
    train_lightgbm(rows[["x", "X"]], rows["churn"]).save_model("model.txt")

    assert run.refit(write(text_of(rows.iloc[:, ::-1]))) == library_refit(rows, rows["churn"])
    assert "no column 'X'" in run.refit_fails(write(text_of(rows.drop(columns="X"))))


def test_column_that_no_tree_uses_is_not_read(run, rows):
    rows = rows.assign(constant=1.0)
    train_lightgbm(rows[[*FEATURES, "constant"]], rows["churn"]).save_model("model.txt")
    data = write(text_of(rows.assign(constant="not a number")))

    assert run.refit(data) == library_refit(rows, rows["churn"])


def test_long_integer_categories_stay_apart(run, rows):
    codes = rows["plan"].cat.codes
    rows["plan"] = pd.Categorical.from_codes(codes, [2**60, 2**60 + 1, 2**60 + 2])
    train_lightgbm(rows[FEATURES], rows["churn"]).save_model("model.txt")
    written = rows.assign(plan=[str(2**60 + code) if code >= 0 else "" for code in codes])

    assert run.refit(write(text_of(written))) == library_refit(rows, rows["churn"])
    assert "all digits" in run.refit_fails(write(text_of(written.assign(plan="1.15292E+18"))))


def test_row_with_only_an_unread_column_is_predicted(run, rows, booster):
    rows.loc[4, FEATURES] = np.nan
    data = write(with_line(text_of(rows[["id", *FEATURES]]), 2, ",,,,,"))

    np.testing.assert_allclose(run.predict(data)["probability_1"], booster.predict(rows[FEATURES]))


def test_blank_row_among_features_alone_is_ambiguous(run, rows, booster):
    rows.loc[4, FEATURES] = np.nan
    data, oracle = write(text_of(rows[FEATURES])), booster.predict(rows[FEATURES])

    assert "Row 5 of the data is blank" in run.fails(f"predict model.txt {data} --output p.csv")
    np.testing.assert_allclose(run.predict(data, "--blank-rows keep")["probability_1"], oracle)
    skipped = run.predict(data, "--blank-rows skip")["probability_1"]
    np.testing.assert_allclose(skipped, np.delete(oracle, 4))


def test_single_column_with_decimal_commas_is_not_split(run, rows):
    X = rows[["spend"]]
    model = train_lightgbm(X, rows["churn"])
    model.save_model("model.txt")

    predicted = run.predict(write(text_of(X, sep=";", decimal=",")))

    np.testing.assert_allclose(predicted["probability_1"], model.predict(X))


def test_process_ends_cleanly_when_reading_stops_part_way(run, rows):
    """The reader's threads are still reading ahead when the error is raised."""
    header, _, body = text_of(rows, sep=";", decimal=",").partition("\n")
    write(f"{header}\n{body}x;short\n{body * 1000}", encoding="cp1252")
    line = "-m transferboost_gpu.cli predict model.txt data.csv --output p.csv --encoding cp1252"

    done = subprocess.run(
        [sys.executable, *line.split(), "--device", "numpy"],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
        timeout=120,
    )

    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "'x;short'" in done.stderr
