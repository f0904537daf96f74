"""Checks, before any work, that the files to be written can be, and that none is an input."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .dataset import list_files


def check_outputs(outputs: Mapping[str, Path], inputs: Sequence[Path]) -> None:
    """``outputs`` are keyed by their options. An input is a file or a folder."""
    files = [file for path in inputs for file in list_files(path)]
    folders = {path for path in inputs if path.is_dir()}
    folders |= {file.parent for folder in folders for file in list_files(folder)}
    taken: dict[Path, str] = {}
    for option, path in outputs.items():
        target = Path(os.path.realpath(path))
        if (rival := taken.setdefault(target, option)) != option:
            raise ValueError(f"{rival} and {option} both name {path}. Give each its own file.")
        for file in files if target.exists() else ():
            if target.samefile(file):
                raise ValueError(f"{option} {path} is the input {file}. Name another file.")
        parents = [parent for parent in target.parents if parent.exists()]
        for folder in sorted(folders):
            if any(map(folder.samefile, parents)):
                raise ValueError(
                    f"{option} {path} is inside the input folder {folder}, where it would be read "
                    "as data. Name a file outside it."
                )
        if problem := _why_unwritable(target):
            raise ValueError(f"{option} {path} cannot be written: {problem}. Name another file.")


def _why_unwritable(target: Path) -> str | None:
    if os.path.lexists(target) and not target.is_file():
        return "it is a folder" if target.is_dir() else "it is not an ordinary file"
    if target.exists() and not os.access(target, os.W_OK):
        return "it is read-only"
    try:
        with tempfile.TemporaryFile(dir=target.parent):
            return None
    except FileNotFoundError:
        return "its folder does not exist"
    except OSError as error:
        return f"its folder takes no new file ({error.strerror})"
