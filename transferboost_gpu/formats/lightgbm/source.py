"""A LightGBM model as a source: the way in from its objects and files, and the way back."""

import copy
import ctypes
import mmap
from typing import Any

import numpy as np

from ...errors import ModelError, require
from ...source import Refit, Source, Training
from .footer import format_category_lists, parse_footer
from .header import parse_header
from .model import Model
from .schema import read_schema
from .syntax import split_parts
from .trees import parse_trees
from .wrapper import copy_wrapper, wrap
from .writer import write_refit, write_source


class LightGBMSource(Source):
    def __init__(self, model: Model, wrapper: Any = None) -> None:
        self._model = model
        self._wrapper = wrapper
        classes = getattr(wrapper, "_classes", None)
        self.forest = model.trees.forest
        self.ensemble = model.read_ensemble(None if classes is None else np.array(classes))
        self.schema = read_schema(model.header, model.footer, self.forest, model.stored)
        self.many_vs_many = model.many_vs_many

    def read_training(self) -> Training:
        class_weight = getattr(self._wrapper, "class_weight", None)
        return self._model.read_training(self.ensemble, copy.copy(class_weight))

    def build(self, refit: Refit) -> Any:
        booster = load_booster(write_refit(self._model, refit))
        # Before 4.7, only a Booster that is loaded from a file gets its parameters.
        booster.params = booster.params or booster._get_loaded_param()
        if self._wrapper is None:
            return booster
        return wrap(self._wrapper, self.ensemble.objective, booster, refit)

    def serialize(self, refit: Refit, suffix: str) -> bytes:
        """LightGBM has one format, whatever the suffix."""
        return write_refit(self._model, refit)

    def snapshot(self) -> Any:
        text = write_source(self._model)
        if self._model.params is None:
            # A file stays a file, as LightGBM may be absent.
            return text
        booster = load_booster(text)
        booster.params = dict(self._model.params)
        return booster if self._wrapper is None else copy_wrapper(self._wrapper, booster)


def read_bytes(data: bytes) -> Source:
    """Read the content of a saved model. This needs no LightGBM."""
    return LightGBMSource(_parse(bytes(data), None))


def read_model(model: Any) -> Source:
    """Read a Booster or a fitted scikit-learn wrapper, up to its best iteration."""
    lightgbm = require("lightgbm", "lightgbm")
    booster, wrapper = model, None
    if isinstance(model, lightgbm.LGBMModel):
        booster = model._Booster
        if booster is None:
            raise ModelError(f"This {type(model).__name__} is not fitted. Call its fit first.")
        wrapper = copy_wrapper(model)
    elif not isinstance(model, lightgbm.Booster):
        raise TypeError(
            f"A LightGBM {type(model).__name__} is not a model. "
            "Pass a Booster, a fitted scikit-learn wrapper or the path of a saved model."
        )
    params = {
        name: value
        for name, value in booster.params.items()
        if isinstance(value, float | np.floating)
    }
    return LightGBMSource(_parse(save_booster(lightgbm, booster), params), wrapper)


def _parse(data: bytes, params: dict[str, Any] | None) -> Model:
    header_text, lines, footer_text = split_parts(data)
    header = parse_header(header_text)
    footer = parse_footer(footer_text, header.version)
    return Model(header, parse_trees(lines, header), footer, params)


def save_booster(lightgbm: Any, booster: Any) -> bytes:
    """Stand in for ``model_to_string``, which formats a model of over 1 MiB twice."""
    last_line = format_category_lists(booster.pandas_categorical).encode()
    # Pages that are never written cost nothing.
    needed = ctypes.c_int64(1 << 28)
    while True:
        capacity = needed.value
        with mmap.mmap(-1, capacity + len(last_line), access=mmap.ACCESS_COPY) as buffer:
            lightgbm.basic._safe_call(
                lightgbm.basic._LIB.LGBM_BoosterSaveModelToString(
                    booster._handle,
                    ctypes.c_int(0),
                    ctypes.c_int(booster.best_iteration),
                    ctypes.c_int(0),
                    ctypes.c_int64(capacity),
                    ctypes.byref(needed),
                    ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(buffer))),
                )
            )
            if needed.value <= capacity:
                # The last line takes the place of the terminating zero.
                buffer.seek(needed.value - 1)
                buffer.write(last_line)
                return buffer[: buffer.tell()]


def load_booster(text: bytes) -> Any:
    return require("lightgbm", "lightgbm").Booster(model_str=text.decode())
