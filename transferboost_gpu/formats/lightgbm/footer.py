"""The lines after the trees: training parameters, our own settings and pandas categories."""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Host
from ...errors import ModelError
from ..stored import KEY
from .header import Header
from .syntax import NUMBER, damaged

SETTINGS, INTERCEPT = KEY, f"{KEY}_intercept"

_SECTIONS = re.compile(
    r"(?P<importances>\n+feature[_ ]importances:(?:\n.+=[0-9]+(?=\n))*)?"
    r"(?:\n+parameters:\n(?P<parameters>(?:.*\n)*?)end of parameters)?"
    r"(?P<parser>\n+parser:\n(?:.*\n)*?end of parser)?"
    r"(?:\n+pandas_categorical:(?P<categories>.*))?\s*"
)
# LightGBM keeps the parameter lines through its own saves and pickles. When it reads them, it looks
# no further than a second colon and skips a parameter without a value. A line "[name: ]:text"
# therefore travels with the model, raises no warning, and stays out of Booster.params.
_NOTE = re.compile(rf"\[({SETTINGS}|{INTERCEPT}): \]:(.*)")
_PARAMETER = re.compile(r"\[([a-z0-9_]+): (.*)\]")

_NUMBERS = re.compile(rf"(?:{NUMBER}(?:,{NUMBER})*)?")
_GROUP = rf"\[{_NUMBERS.pattern}\]"
_WORDS = re.compile(r"[\w,./@-]*", re.ASCII)
_SYNTAX = {
    "interaction_constraints": re.compile(rf"(?:{_GROUP}(?:,{_GROUP})*)?"),
    **dict.fromkeys(("boosting", "objective", "metric", "tree_learner", "device_type"), _WORDS),
    **dict.fromkeys(("data_sample_strategy", "monotone_constraints_method", "machines"), _WORDS),
    **dict.fromkeys(("data", "valid", "forcedsplits_filename", "forcedbins_filename"), _WORDS),
    **dict.fromkeys(("parser_config_file", "machine_list_filename"), _WORDS),
}
# Old releases wrote these, and newer ones warn about them.
_RETIRED = ("max_conflict_rate", "sparse_threshold", "max_position", "lambdamart_norm")


@dataclass(frozen=True, eq=False)
class Footer:
    """A checked footer.

    Attributes
    ----------
    parameters
        Of the last training run, with six digits. Empty if the model has none.
    notes
        Our own lines, by name: ``SETTINGS`` and ``INTERCEPT``.
    parser
        The section that configures a custom file parser, as it stands.
    category_lists
        One for each category column of the training frame; None if it was not a frame.
    """

    parameters: dict[str, str]
    notes: dict[str, str]
    parser: str
    category_lists: list[list[Any]] | None


def parse_footer(text: str, version: str) -> Footer:
    sections = _SECTIONS.fullmatch(text)
    if not sections:
        raise damaged("the text after the trees is incomplete")
    if version != "v2" and sections.lastgroup == "importances":
        raise damaged("it ends before its parameters")
    parameters, notes = {}, {}
    for line in filter(None, (sections["parameters"] or "").split("\n")):
        if note := _NOTE.fullmatch(line):
            notes[note[1]] = note[2]
        elif parameter := _PARAMETER.fullmatch(line):
            parameters[parameter[1]] = parameter[2]
        else:
            raise damaged(f"{line!r:.60} is not a parameter")
    lists = _parse_category_lists(sections["categories"] or "null")
    return Footer(parameters, notes, sections["parser"] or "", lists)


def _parse_category_lists(text: str) -> list[list[Any]] | None:
    try:
        lists = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged("pandas_categorical is not JSON") from error
    if lists is not None and not (
        isinstance(lists, list)
        and all(isinstance(values, list) for values in lists)
        and all({str, int, float, bool}.issuperset(map(type, values)) for values in lists)
    ):
        raise damaged("pandas_categorical is not lists of strings or numbers")
    return lists


def format_category_lists(lists: Any) -> str:
    return f"\npandas_categorical:{json.dumps(lists, default=_plain)}\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise ModelError(
        f"LightGBM cannot save a category of type {type(value).__name__}. "
        "Train with categories that are strings or numbers."
    )


def format_footer(footer: Footer, header: Header, n_splits_by_feature: Host) -> str:
    lines = ["end of trees", "", "feature_importances:"]
    order = np.argsort(-n_splits_by_feature, kind="stable")[: np.count_nonzero(n_splits_by_feature)]
    lines += map(
        "{}={}".format,
        [header.names[feature] for feature in order.tolist()],
        n_splits_by_feature[order].tolist(),
    )
    lines += ["", "parameters:"]
    # LightGBM pastes the values into JSON unescaped, and fails on one such as a Windows path.
    lines += [
        f"[{name}: {value}]"
        for name, value in footer.parameters.items()
        if name not in _RETIRED and _SYNTAX.get(name, _NUMBERS).fullmatch(value)
    ]
    lines += [f"[{name}: ]:{text}" for name, text in footer.notes.items()]
    lines += ["", "end of parameters" + footer.parser, format_category_lists(footer.category_lists)]
    return "\n".join(lines)
