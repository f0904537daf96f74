"""Leaf numbers and predictions of a model, found on a backend."""

from typing import Any

import numpy as np

from .arrays import Array, Host
from .backends.numpy import softmax
from .job import Job, Resources, run_job
from .labels import read_base_margin
from .objectives import OUR_NAMES, Library, Objective, native_name
from .rows import RowSource
from .shard import LeafFinder, Shard, upload_trees
from .source import Ensemble

_LOGISTIC = ("binary", "cross_entropy", "one_vs_all")
_EXPONENTIAL = ("poisson", "gamma", "tweedie", "survival:cox", "survival:aft")


def find_leaf_ids(rows: RowSource, resources: Resources) -> Array:
    """Return (n_rows, n_trees) int32 leaf numbers, as the library's ``pred_leaf`` gives them."""
    forest = rows.forest
    n_trees = forest.shape.n_trees

    def work(job: Job) -> Array:
        backend, finder = job.backend, job.finder(job.rows[0])
        n_rows, stay = finder.rows.n_rows, _stays_on_device(finder)
        ids = (backend.xp if stay else np).empty((n_trees, n_rows), "int32")
        tables = backend.upload(forest.leaf_id), backend.upload(forest.shape.leaf_start)
        for first in range(0, n_trees, finder.capacity):
            window = finder.find(range(first, min(first + finder.capacity, n_trees)))
            backend.name_leaves(window, *tables, ids[window.trees.start : window.trees.stop])
        return ids.T

    on_device = (rows.reader if rows.prepared is None else rows.prepared).on_device
    return run_job(work, [rows], resources, 16 + 4 * n_trees * on_device, len(forest.leaf_id))


def predict_rows(
    ensemble: Ensemble,
    library: Library,
    rows: RowSource,
    raw: bool,
    base_margin: Any,
    resources: Resources,
) -> Array:
    n_outputs = ensemble.layout.n_outputs

    def work(job: Job) -> Array:
        finder = job.finder(job.rows[0])
        start = read_base_margin(base_margin, finder.rows.n_rows, n_outputs)
        margin, xp = margins_of(ensemble, finder, start), job.backend.xp
        if not _stays_on_device(finder):
            margin, xp = job.backend.download(margin), np
        with np.errstate(over="ignore"):
            output = margin if raw else _transform(xp, margin, ensemble.objective, library)
        return output[0] if len(output) == 1 else xp.ascontiguousarray(output.T)

    return run_job(work, [rows], resources, 24 * n_outputs, ensemble.layout.n_leaves)


def margins_of(ensemble: Ensemble, finder: LeafFinder, base_margin: Host | None = None) -> Array:
    """Return (n_outputs, n_rows) margins on the device."""
    shard = Shard(finder, upload_trees(finder.backend, ensemble.layout, ensemble.leaf_value))
    shard.start(ensemble.intercept[:, None] if base_margin is None else base_margin)
    shard.add(ensemble.layout.n_trees)
    return shard.margin


def _stays_on_device(finder: LeafFinder) -> bool:
    return finder.rows.on_device or finder.backend.place == "host"


def _transform(xp: Any, margin: Array, objective: Objective, library: Library) -> Array:
    """Turn (n_outputs, n_rows) margins into what the library's Booster predicts."""
    name = objective.name
    if name in OUR_NAMES and native_name(objective, library) is None:
        return margin
    if name in _LOGISTIC:
        return 1 / (1 + xp.exp(-objective.parameters.get("sigmoid", 1.0) * margin))
    if name in _EXPONENTIAL:
        return xp.exp(margin)
    if name == "softmax":
        return softmax(xp, margin)
    if name == "softmax_class":
        return margin.argmax(axis=0).astype("float64")[None]
    if name == "binary:hinge":
        return (margin > 0).astype("float64")
    if name == "cross_entropy_lambda":
        return xp.log1p(xp.exp(margin))
    return margin * xp.abs(margin) if objective.sqrt else margin
