"""Reads a model of either library, and writes a refit to a file."""

import os
import secrets
from pathlib import Path
from typing import Any

from ..errors import ModelError
from ..source import Source


def read_source(model: Any) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, str | os.PathLike):
        return _read_file(Path(model))
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "xgboost" in packages:
        from . import xgboost

        return xgboost.read_model(model)
    if "lightgbm" in packages:
        from . import lightgbm

        return lightgbm.read_model(model)
    raise TypeError(
        f"model is a {type(model).__name__}. Pass an XGBoost or LightGBM Booster, a fitted "
        "scikit-learn wrapper of one, or the path of a saved model."
    )


def _read_file(path: Path) -> Source:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"The model file {str(path)[:200]!r} cannot be read: {error.strerror}. Check the path."
        ) from error
    head = data[:256].removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith(b"tree"):
        from . import lightgbm

        return lightgbm.read_bytes(data)
    if head.startswith(b"{"):
        from . import xgboost

        return xgboost.read_bytes(data)
    raise ModelError(
        f"{path} is not a LightGBM text model or an XGBoost JSON or UBJ model. If it is a pickle, "
        "or in XGBoost's old binary format, load it with its library and pass that object, or "
        "save it again with save_model()."
    )


def write_atomically(path: str | os.PathLike[str], data: bytes | bytearray) -> None:
    """Replace a file in one step, so that a failure leaves the old one whole."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
