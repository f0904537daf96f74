"""Reads a model of either library, and writes a refit to a file."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import ModelError
from ..inputs.recognise import is_instance
from ..objectives import NATIVE_NAMES, Library
from ..source import Source


def read_source(model: Any) -> Source:
    model = unfrozen(model)
    if isinstance(model, Source):
        return model
    if isinstance(model, str) and re.match(r'tree\r?\n|\{\s*"', model):
        raise TypeError(
            "model is the text of a model, but a string is taken as a path. Pass model.encode()."
        )
    if isinstance(model, str | os.PathLike):
        return _read_file(Path(model))
    if isinstance(model, bytes | bytearray):
        return _read_content(bytes(model), "The content given as model")
    if is_instance(model, "sklearn.pipeline", "Pipeline"):
        from . import pipeline

        return pipeline.read_model(model)
    library = library_of(model)
    if library == "xgboost":
        from . import xgboost

        return xgboost.read_model(model)
    if library == "lightgbm":
        from . import lightgbm

        return lightgbm.read_model(model)
    raise TypeError(
        f"model is a {type(model).__name__}. Pass an XGBoost or LightGBM Booster, a fitted "
        "scikit-learn wrapper of one, a Pipeline that ends in one, or the path of a saved model."
    )


def library_of(model: Any) -> Library | None:
    """Return the library that an object's class, or one of its bases, comes from."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next((library for library in NATIVE_NAMES if library in packages), None)


def unfrozen(model: Any) -> Any:
    """Return what scikit-learn's ``FrozenEstimator`` shields from cloning, or else ``model``."""
    while is_instance(model, "sklearn.frozen", "FrozenEstimator"):
        model = model.estimator
    return model


def _read_file(path: Path) -> Source:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"The model file {str(path)[:200]!r} cannot be read: {error.strerror}. Check the path."
        ) from error
    return _read_content(data, str(path))


def _read_content(data: bytes, name: str) -> Source:
    head = data[:256].removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith(b"tree"):
        from . import lightgbm

        return lightgbm.read_bytes(data)
    if head.startswith(b"{"):
        from . import xgboost

        return xgboost.read_bytes(data)
    raise ModelError(
        f"{name} is not a LightGBM text model or an XGBoost JSON or UBJ model. If it is a pickle, "
        "or in XGBoost's old binary format, load it with its library and pass that object, or "
        "save it again with save_model()."
    )


def write_atomically(path: str | os.PathLike[str], data: bytes | bytearray) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that replaces ``path`` in one step, unless the block fails."""
    target = Path(path).resolve()
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(
            f"{os.fspath(path)!r} is a folder, device or pipe, which a file must not replace. "
            "Name an ordinary file."
        )
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(temporary)):
            raise  # It concerns another file, such as one that the caller reads from.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
