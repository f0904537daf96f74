"""The commands and their options. An option has the name of the library's keyword."""

import codecs
import dataclasses
import json
import math
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any, NoReturn

from .. import __version__
from ..options import Options

PROGRAM = "transferboost-gpu"
SETTINGS = [field.name for field in dataclasses.fields(Options)]

_UNITS = {"": 1} | {
    prefix + binary: base**power
    for power, prefix in enumerate("kmgt", 1)
    for binary, base in (("", 1000), ("i", 1024))
}


class _Parser(ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{PROGRAM}: error: {' '.join(message.split())}. See {self.prog} --help.\n")


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog=PROGRAM,
        description="Keep the trees of an XGBoost or LightGBM model, and recompute its leaves.",
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")

    refit = command("refit", "recompute a model's leaves for new rows or a new target")
    _add_files(refit, "the refitted model; for XGBoost, JSON if it ends in .json, else UBJ")
    _add_refit(refit)
    _add_settings(refit)
    _add_reading(refit)
    _add_resources(refit).add_argument(
        "--progress", action=BooleanOptionalAction, help="default: on a terminal, for long work"
    )

    predict = command("predict", "write a model's predictions, in the order of the rows")
    _add_files(predict, "the predictions, as .csv or .parquet")
    predict.add_argument("--raw", action="store_true", help="write margins")
    _add_reading(predict).add_argument(
        "--blank-rows",
        choices=["skip", "keep"],
        help="whether CSV rows of only separators are padding, or rows with every value missing",
    )
    _add_resources(predict)

    command("devices", "show the machine's devices, and why any cannot be used")
    return parser


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Return those of these options that were given, as keywords."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _add_files(parser: ArgumentParser, output: str) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", type=_path, help="an XGBoost JSON or UBJ, or LightGBM text, file")
    add("data", metavar="DATA", type=_path, help="a CSV or Parquet file, or a folder of them")
    add("--output", metavar="FILE", type=_path, required=True, help=output)
    add(
        "--base-margin",
        metavar="COLUMN",
        action="append",
        default=[],
        help="starting margins, in place of the intercept; once for each output",
    )


def _add_refit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--target",
        metavar="COLUMN",
        action="append",
        required=True,
        help="the labels; repeat it for a model with several targets",
    )
    add("--weight", metavar="COLUMN", help="the weight of each row")
    add("--report", metavar="FILE", type=_path, help="also write the report, as JSON")
    either = parser.add_mutually_exclusive_group().add_argument
    either(
        "--eval",
        metavar="DATA",
        type=_path,
        action="append",
        default=[],
        help="rows with the same columns, to score after each round; may be repeated",
    )
    either(
        "--cv",
        metavar="FOLDS",
        type=int,
        nargs="?",
        const=True,
        help="cross-validate how much to keep and shrink; by default the rows decide the folds",
    )
    add("--early-stopping-rounds", metavar="N", type=int, help="judged on the last --eval")
    add("--groups", metavar="COLUMN", help="with --cv, keep the rows of a group in one fold")
    add("--random-state", metavar="N", type=int, help="with --cv, the seed of the folds")


def _add_settings(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("settings", "Those left out come from the model.")
    special: dict[str, dict[str, Any]] = {
        "objective": {"metavar": "NAME", "help": "either library's name for a loss"},
        "learning_rate": {"metavar": "X[,X...]", "type": _numbers, "help": "or one for each round"},
        "base_score": {"metavar": "X[,X...]", "type": _numbers, "help": "default: fit to the rows"},
        "monotone_constraints": {
            "metavar": "LIST",
            "type": _word_or_json,
            "help": "'(1,0,-1)', or JSON by column: '{\"age\": 1}'",
        },
        "class_weight": {
            "metavar": "WEIGHTS",
            "type": _word_or_json,
            "help": "balanced, or JSON by label: '{\"yes\": 3}'",
        },
        "is_unbalance": {"action": BooleanOptionalAction},
        "decay_rate": {"metavar": "X", "type": float, "help": "share of each old leaf to keep"},
    }
    for name in SETTINGS:
        keywords = special.get(name, {"metavar": "X", "type": float})
        group.add_argument(f"--{name.replace('_', '-')}", **keywords)


def _add_reading(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("reading")
    add = group.add_argument
    add(
        "--encoding", metavar="NAME", type=_encoding, default="utf-8", help="of CSV; default: utf-8"
    )
    add(
        "--decimal",
        metavar="MARK",
        choices=[".", ","],
        help="the decimal mark of CSV, where its numbers do not show it",
    )
    add("--missing", metavar="X", type=float, help="a number that counts as missing")
    add(
        "--categories",
        metavar="JSON",
        type=lambda text: _json(text) if _is_json(text) else _path(text),
        help='{"column": [values in training order]}, or a file that holds it',
    )
    add("--codes", action="store_true", help="category columns that have no list hold codes")
    add(
        "--ignore",
        metavar="COLUMN",
        action="append",
        default=[],
        help="for a model without column names, a column that is no feature; may be repeated",
    )
    return group


def _add_resources(parser: ArgumentParser) -> Any:
    group = parser.add_argument_group("resources")
    add = group.add_argument
    add("--device", help="auto (the default), cuda, cuda:1, cpu or numpy")
    add("--n-jobs", metavar="N", type=int, help="CPU threads; default: all cores")
    add(
        "--memory-limit",
        metavar="BYTES",
        type=_bytes,
        help="such as 8GB; default: most that is free",
    )
    return group


def _path(text: str) -> Path:
    if text in ("", "-"):
        raise ArgumentTypeError(f"{text!r} is not a path; name a file")
    return Path(text)


def _numbers(text: str) -> float | list[float]:
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number, or several between commas") from None
    return numbers if len(numbers) > 1 else numbers[0]


def _bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d+)?) ?([kmgt]i?|)b?", text.lower())
    if not match or not math.isfinite(size := float(match[1]) * _UNITS[match[2]]):
        raise ArgumentTypeError(f"{text!r} is not a size such as 500MB or 8GB")
    return int(size)


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not an encoding such as cp1252 or utf-16") from None
    return codecs.lookup(text).name


def _is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{text!r} is not JSON ({error})") from None


def _word_or_json(text: str) -> Any:
    return _json(text) if _is_json(text) else text
