"""The method in plain float64 NumPy, on the leaves that the source library itself finds.

Nothing here imports the package under test.
"""

import json
from dataclasses import dataclass

import numpy as np


def booster_of(model):
    if hasattr(model, "get_booster"):
        return model.get_booster()
    return getattr(model, "booster_", model)


def is_xgboost(model):
    return type(booster_of(model)).__module__.startswith("xgboost")


def _matrix(X, **keywords):
    import xgboost

    return xgboost.DMatrix(X, enable_categorical=True, **keywords)


def native_leaves(model, X):
    """Return the library's (n_rows, n_trees) ``pred_leaf``."""
    leaves = booster_of(model).predict(_matrix(X) if is_xgboost(model) else X, pred_leaf=True)
    leaves = leaves.toarray() if hasattr(leaves, "toarray") else leaves
    return leaves.reshape(X.shape[0], -1).astype(np.int64)


def native_margin(model, X):
    """Return the library's own margins. LightGBM's are a random forest's sum, not its average."""
    if is_xgboost(model):
        return booster_of(model).predict(_matrix(X), output_margin=True).astype(np.float64)
    return booster_of(model).predict(X, raw_score=True)


def native_prediction(model, X):
    return booster_of(model).predict(_matrix(X) if is_xgboost(model) else X)


def rounds_of(model):
    """Return the number of outputs, and for each round its (tree, output) pairs."""
    booster = booster_of(model)
    if is_xgboost(model):
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        output = trees.get("gbtree", trees)["model"]["tree_info"]
        n_rounds = booster.num_boosted_rounds()
    else:
        output = np.arange(booster.num_trees()) % booster.num_model_per_iteration()
        forest = "\naverage_output\n" in booster.model_to_string()
        n_rounds = 1 if forest else booster.current_iteration()
    pairs = np.stack([np.arange(len(output)), output], axis=1)
    return max(output) + 1, pairs.reshape(n_rounds, -1, 2).tolist()


def squared(margin, y):
    return margin - y, np.ones_like(margin)


def logistic(margin, y):
    p = 1 / (1 + np.exp(-margin))
    return p - y, p * (1 - p)


def softmax(hessian_factor):
    """The factor is 2 in XGBoost, and K / (K - 1) in LightGBM. Labels are one-hot."""

    def gradient(margin, y):
        p = np.exp(margin - margin.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        return p - y, hessian_factor * p * (1 - p)

    return gradient


def weighted_quantile(values, weight, alpha):
    """Return the middle of the interval of values that minimise the pinball loss."""
    order = np.argsort(values)
    share = np.cumsum(weight[order]) / weight.sum()
    low, high = np.searchsorted(share, [alpha - 1e-10, alpha + 1e-10])
    return (values[order[low]] + values[order[high]]) / 2


@dataclass
class Reference:
    """A refitted model: ``values[tree][leaf]`` serves the output ``outputs[tree]``."""

    model: object
    intercept: np.ndarray
    outputs: list
    values: list

    def margin(self, X):
        margin = np.tile(self.intercept, (X.shape[0], 1))
        trees = zip(native_leaves(self.model, X).T, self.outputs, self.values, strict=True)
        for leaf, output, value in trees:
            margin[:, output] += np.pad(value, (0, max(leaf.max() + 1 - len(value), 0)))[leaf]
        return margin[:, 0] if margin.shape[1] == 1 else margin


def reference_refit(
    model,
    X,
    y,
    gradient,
    intercept,
    learning_rate,
    reg_lambda=1.0,
    *,
    weight=None,
    base_margin=None,
    reg_alpha=0.0,
    max_delta_step=np.inf,
    quantile=None,
    decay_rate=0.0,
    old_value=None,
):
    """Refit round by round. ``y`` has a column for each output, and ``intercept`` is a margin.

    With ``quantile``, leaves are that quantile of their residuals and ``gradient`` is not used.
    With ``decay_rate``, ``old_value(tree)`` gives the source's values by leaf number.
    """
    leaves, (n_outputs, rounds) = native_leaves(model, X), rounds_of(model)
    y = np.asarray(y, np.float64).reshape(len(leaves), n_outputs)
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, np.float64)
    fitted = Reference(model, np.full(n_outputs, intercept, np.float64), [], [])
    margin = np.zeros(y.shape) + fitted.intercept
    if base_margin is not None:
        margin = np.array(base_margin, np.float64).reshape(y.shape)

    for trees, rate in zip(rounds, np.broadcast_to(learning_rate, len(rounds)), strict=True):
        residual = y - margin
        g, h = (None, None) if quantile else gradient(margin, y)
        for tree, output in trees:
            leaf = leaves[:, tree]
            old = old_value(tree) if decay_rate else np.zeros(leaf.max() + 1)
            step = np.zeros(len(old))
            if quantile:
                for number in np.unique(leaf[weight > 0]):
                    rows = leaf == number
                    step[number] = weighted_quantile(residual[rows, output], weight[rows], quantile)
            else:
                G, H = (np.bincount(leaf, term[:, output] * weight, len(old)) for term in (g, h))
                G = np.sign(G) * np.maximum(np.abs(G) - reg_alpha, 0)
                np.divide(-G, H + reg_lambda, out=step, where=H + reg_lambda > 0)
                step = np.clip(step, -max_delta_step, max_delta_step)
            value = decay_rate * old + (1 - decay_rate) * rate * n_outputs / len(trees) * step
            margin[:, output] += value[leaf]
            fitted.outputs.append(output)
            fitted.values.append(value)
    return fitted


def assert_agree(margin, reference, float32_terms=0):
    """Margins differ by at most 1e-5 of the reference's standard deviation.

    Where one side went through XGBoost, ``float32_terms`` is the number of values that it added
    in float32 for each margin, and half a unit in the last place is allowed for each.
    """
    margin = margin.get() if hasattr(margin, "get") else margin
    assert margin.shape == reference.shape
    assert np.isfinite(reference).all()
    rounding = float32_terms * np.abs(reference).max() * np.finfo(np.float32).eps / 2
    allowed = 1e-5 * reference.std(axis=0).max() + rounding
    np.testing.assert_allclose(margin, reference, rtol=0, atol=allowed)
