"""A parsed model, and what must be known to write its refit back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from .arrays import Host
from .forest import Forest, Layout
from .objectives import Library, Objective


@dataclass(frozen=True, eq=False)
class Schema:
    """What a model expects of its rows.

    Attributes
    ----------
    names
        Column names as the model stores them; None if it was trained on unnamed columns.
    categorical
        Features that the model treats as categories, whether or not a tree splits on them.
    categories
        By feature, the values in training order, where they are known and can be trusted.
    unplaced_categories
        LightGBM's lists, one for each category column of the training frame in column order,
        where the model does not tell which features those were.
    missing
        A value that counts as missing, besides NaN.
    """

    library: Library
    n_features: int
    names: tuple[str, ...] | None = None
    categorical: frozenset[int] = frozenset()
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    unplaced_categories: Sequence[Sequence[Any]] = ()
    missing: float = math.nan

    def differs_from(self, used: "Schema", before: "Schema") -> str | None:
        """Name what this model would read otherwise than rows were read, if anything.

        They were read by ``used``: another model's schema, ``before``, and the user's keywords.
        Those keywords hold for this model too, and what it does not know cannot differ.
        """
        if self.names != used.names:
            return "other column names"
        if not math.isnan(self.missing) and self.missing not in (used.missing, before.missing):
            return f"missing={used.missing:g}, not {self.missing:g}"
        for feature, values in self.categories.items():
            lists = used.categories.get(feature, values), before.categories.get(feature, ())
            if list(values) not in map(list, lists):
                return "other category lists"
        placed = [list(values) for _, values in sorted(used.categories.items())]
        unplaced = list(self.unplaced_categories)
        if unplaced and placed and unplaced not in (placed, list(before.unplaced_categories)):
            return "other category lists"
        return None


@dataclass(frozen=True, eq=False)
class Training:
    """The settings that a model's leaves were computed with. None stands for "not known".

    Attributes
    ----------
    learning_rate : (n_rounds,) float64
        For the round as a whole, before it is divided among parallel trees.
    class_weight
        ``"balanced"``, or a weight by class label.
    monotone_constraints
        -1, 0 or 1 for each feature.
    cat_l2
        Added to ``reg_lambda`` in the children of the source's ``many_vs_many`` splits.
    unfloored_lambda
        What ``reg_lambda`` was before a refit raised it to the mean weight, if one did. A later
        refit starts from this, as its weights may be on another scale.
    origin
        Where a setting was found, in words for the report, if not plainly in the model.
    """

    learning_rate: Host | None
    reg_lambda: float | None
    reg_alpha: float | None
    max_delta_step: float = 0.0
    scale_pos_weight: float = 1.0
    is_unbalance: bool = False
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    monotone_constraints: tuple[int, ...] | None = None
    cat_l2: float = 0.0
    path_smooth: float = 0.0
    unfloored_lambda: float | None = None
    origin: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Leaf values for a forest. Output ``k``'s margin is ``intercept[k]`` plus its trees' leaves.

    Attributes
    ----------
    leaf_value : (layout.n_leaves,) float64
        With the learning rate, dropout weights and a random forest's averaging already applied.
    intercept : (layout.n_outputs,) float64
        As a margin.
    classes : (n_classes,) or None
        The label of each class, where the model knows them.
    """

    layout: Layout
    leaf_value: Host
    intercept: Host
    objective: Objective
    classes: Host | None = None


@dataclass(frozen=True, eq=False)
class Refit:
    """New leaves for a source's trees.

    Attributes
    ----------
    sums : (3, n_leaves) float64
        Gradient, hessian and number of the rows in each leaf.
    training
        The settings used. None of the first three is None.
    schema
        The source's, with the ``missing`` and ``categories`` that the rows were read with.
    """

    ensemble: Ensemble
    sums: Host
    training: Training
    schema: Schema


class Source(ABC):
    """A parsed model: what ``load`` returns, accepted wherever a model is.

    It owns a copy of all that it needs, so later changes to the user's object do not reach it.

    Attributes
    ----------
    many_vs_many : (n_splits,) bool
        The categorical splits whose children ``cat_l2`` applies to.
    """

    forest: Forest
    ensemble: Ensemble
    schema: Schema
    many_vs_many: Host

    @cached_property
    def training(self) -> Training:
        """The source's settings, found on first use because predicting needs none."""
        return self.read_training()

    @abstractmethod
    def read_training(self) -> Training: ...

    @abstractmethod
    def build(self, refit: Refit) -> Any:
        """Return a new native model with these leaves, of the kind that this was read from."""

    @abstractmethod
    def serialize(self, refit: Refit, suffix: str) -> bytes | bytearray:
        """Return the file that the library loads, in the format that a suffix like ".ubj" names."""

    @abstractmethod
    def snapshot(self) -> Any:
        """Return a picklable native object, or a file's bytes, that ``load`` reads back."""

    def leaves_behind(self, layout: Layout) -> Host:
        """Return this source's value of each leaf of a layout of its trees."""
        return self.ensemble.leaf_value[layout.source_leaves(self.forest.shape)]

    def transform(self, X: Any) -> Any:
        """Turn a user's rows into those that the trees see."""
        return X

    def __reduce__(self) -> tuple[Any, ...]:
        from .pickling import reduce_source

        return reduce_source(self)

    def __copy__(self) -> "Source":
        """A source never changes, so it serves as its own copy, however deep."""
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "Source":
        return self
