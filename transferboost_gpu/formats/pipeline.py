"""A fitted scikit-learn Pipeline that ends in a booster, as a source."""

import copy
from typing import Any, NoReturn

from ..errors import ModelError
from ..inputs.recognise import is_instance
from ..source import Refit, Source, Training
from . import library_of, read_source, unfrozen


def read_model(pipeline: Any) -> Source:
    if not pipeline.steps:
        raise ModelError("The Pipeline has no steps. Pass a fitted one that ends in a booster.")
    name, last = pipeline.steps[-1]
    last = unfrozen(last)
    if not (library_of(last) or is_instance(last, "sklearn.pipeline", "Pipeline")):
        found = repr(last) if last is None or isinstance(last, str) else f"a {type(last).__name__}"
        raise TypeError(
            f"The Pipeline's last step, {name!r}, is {found}. "
            "Pass a Pipeline that ends in a fitted XGBoost or LightGBM model."
        )
    return PipelineSource(_with_last_step(pipeline, None), read_source(last))


class PipelineSource(Source):
    """The last step's trees, behind the other steps exactly as they were fitted.

    ``schema`` describes the transformed rows. ``shell`` is a copy of the Pipeline with None for
    its last step, and ``last`` is that step's source.
    """

    def __init__(self, shell: Any, last: Source) -> None:
        self._shell, self.last = shell, last
        self._transformers = _transformers_of(shell)
        self._writes_in_place = any(
            name.rpartition("__")[2] == "copy" and value is False
            for name, value in shell.get_params().items()
        )
        self.forest, self.ensemble, self.schema = last.forest, last.ensemble, last.schema
        self.many_vs_many = last.many_vs_many

    def transform(self, X: Any) -> Any:
        if self._writes_in_place:
            X = copy.deepcopy(X)
        for transformer in self._transformers:
            X = transformer.transform(X)
        return self.last.transform(X)

    def read_training(self) -> Training:
        return self.last.training

    def build(self, refit: Refit) -> Any:
        return _with_last_step(self._shell, self.last.build(refit))

    def serialize(self, refit: Refit, suffix: str) -> NoReturn:
        raise ValueError(
            "A model file cannot hold a Pipeline's transformers, and without them it would "
            "misread your rows. Store the whole Pipeline with joblib.dump(result.model, path), "
            "or save its last step, result.model[-1], with that library's save_model."
        )

    def snapshot(self) -> Any:
        return _with_last_step(self._shell, self.last.snapshot())


def _with_last_step(pipeline: Any, last: Any) -> Any:
    """Return a Pipeline that ends in ``last``, and shares no other step with this one."""
    twin = copy.copy(pipeline)
    twin.steps = [*copy.deepcopy(list(pipeline.steps[:-1])), (pipeline.steps[-1][0], last)]
    return twin


def _transformers_of(pipeline: Any) -> list[Any]:
    steps = [
        (name, step) for name, step in pipeline.steps[:-1] if step not in (None, "passthrough")
    ]
    for name, step in steps:
        if not hasattr(step, "transform"):
            raise TypeError(
                f"The Pipeline's step {name!r}, a {type(step).__name__}, has no transform method. "
                "Leave it out; if it resamples rows, do that yourself or pass sample_weight."
            )
    return [step for _, step in steps]
