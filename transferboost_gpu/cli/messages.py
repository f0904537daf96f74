"""Rewords the library's messages for someone who has options rather than keywords."""

import re
from argparse import Namespace
from pathlib import Path

from ..report.tables import printable

# What stands for another name here, and remedies that only Python has.
_PHRASES = {
    "y": "--target",
    "y's": "--target's",
    "X": "DATA",
    "sample_weight": "--weight",
    "eval_set": "--eval",
    "refit_cv": "--cv",
    "or use refit": "or drop --cv",
    "a function (xp, margin, y) -> (g, h), or": "with",
    "a NumPy generator, or None for fresh folds": "or leave it out",
    "or None for": "or leave it out for",
}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def reword(message: object, arguments: Namespace) -> str:
    """Return one line. Paths and quoted values are the user's own, and stay as they are."""
    options = {name: f"--{name.replace('_', '-')}" for name in vars(arguments)}
    words = _PHRASES | {name: option for name, option in options.items() if "_" in name}
    for number, path in enumerate(getattr(arguments, "eval", ())):
        words[f"eval_set[{number}]"] = f"--eval {path}"
    for value in vars(arguments).values():
        paths = value if isinstance(value, list) else [value]
        words |= {str(path): str(path) for path in paths if isinstance(path, Path)}

    def replace(match: re.Match[str]) -> str:
        if match["word"]:
            return words[match["word"]]
        if match["keyword"]:
            return options[match["keyword"]] + " " * bool(match["value"])
        return options.get(match[0], match[0])

    # An option that is also an everyday word counts only before "=", or as the subject.
    names = "|".join(options)
    phrases = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pattern = (
        rf"(?<![^ (])(?:{_QUOTED}"
        rf"|(?P<word>{phrases})(?=[/\\]|[,.:]?(?: |$))"
        rf"|(?P<keyword>{names})=(?=(?P<value>[^\s,.]?))"
        rf"|^(?:{names})(?= is | has ))"
    )
    return printable(re.sub(pattern, replace, " ".join(str(message).splitlines())))
