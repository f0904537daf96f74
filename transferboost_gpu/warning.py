"""Warnings that point at the user's own line, however deep in the package they arise."""

import sys
import traceback
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frames = traceback.walk_stack(sys._getframe())
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
    level = next((level for level, name in enumerate(packages, 1) if name != __package__), 1)
    warnings.warn(message, category, stacklevel=level)
