"""Native models with random trees, which reach cases that training seldom or slowly produces."""

import json

import lightgbm as lgb
import numpy as np
import xgboost as xgb

from .cases import train

N_FEATURES, CODES = 4, 3
"""The last feature holds categories."""


def random_model(library, rng, tree_sizes, thresholds, n_categories, features=range(N_FEATURES)):
    """Return a Booster whose numeric splits take the given thresholds in turn."""
    turns = np.resize(thresholds, sum(tree_sizes))
    trees = []
    for n_leaves, own in zip(tree_sizes, np.split(turns, np.cumsum(tree_sizes)), strict=False):
        feature = rng.choice(features, n_leaves - 1)
        members = [
            np.unique(rng.integers(0, n_categories, rng.integers(1, n_categories + 1)))
            for _ in range(np.count_nonzero(feature == CODES))
        ]
        trees.append((_split_nodes(rng, n_leaves), feature, own[1:], members))
    X = np.tile(np.arange(4.0)[:, None], (20, N_FEATURES))
    template = train(library, X, X[:, 0], n_rounds=1, codes=[CODES])
    return (_xgboost if library == "xgboost" else _lightgbm)(template, rng, trees)


def _split_nodes(rng, n_leaves):
    """Return the node that each split divides. Split k makes the nodes 2k + 1 and 2k + 2."""
    leaves, divided = [0], []
    for split, chance in enumerate(rng.random(n_leaves - 1)):
        chosen = int(chance * len(leaves))
        divided.append(leaves[chosen])
        leaves[chosen] = 2 * split + 1
        leaves.append(2 * split + 2)
    return np.array(divided, int)


def _xgboost(template, rng, trees):
    document = json.loads(template.save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    model["trees"] = [_xgboost_tree(rng, number, *tree) for number, tree in enumerate(trees)]
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    model |= {"tree_info": [0] * len(trees), "iteration_indptr": list(range(len(trees) + 1))}
    return xgb.Booster(model_file=bytearray(json.dumps(document).encode()))


def _xgboost_tree(rng, number, divided, feature, threshold, members):
    n_nodes = 2 * len(divided) + 1

    def spread(at_splits, elsewhere):
        values = np.full(n_nodes, elsewhere)
        values[divided] = at_splits
        return values.tolist()

    left, sizes = 2 * np.arange(len(divided)) + 1, [len(codes) for codes in members]
    return {
        "id": number,
        "tree_param": {"num_deleted": "0", "num_feature": str(N_FEATURES)}
        | {"num_nodes": str(n_nodes), "size_leaf_vector": "1"},
        "left_children": spread(left, -1),
        "right_children": spread(left + 1, -1),
        "parents": [2**31 - 1, *divided.repeat(2).tolist()],
        "split_indices": spread(feature, 0),
        "split_conditions": spread(threshold, rng.normal(size=n_nodes)),
        "split_type": spread(feature == CODES, 0),
        "default_left": spread(rng.integers(0, 2, len(divided)), 0),
        "categories": [code for codes in members for code in codes.tolist()],
        "categories_nodes": np.sort(divided[feature == CODES]).tolist(),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
        **dict.fromkeys(["base_weights", "loss_changes", "sum_hessian"], [1.0] * n_nodes),
    }


def _lightgbm(template, rng, trees):
    text = template.model_to_string()
    blocks = [f"Tree={number}\n{_lightgbm_tree(rng, *tree)}" for number, tree in enumerate(trees)]
    head, tail = text[: text.index("tree_sizes=")], text[text.index("end of trees") :]
    return lgb.Booster(model_str="\n".join([head, *blocks, tail]))


def _lightgbm_tree(rng, divided, feature, threshold, members):
    n_leaves, categorical = len(divided) + 1, feature == CODES
    link = np.full(2 * n_leaves - 1, -1)
    link[divided] = np.arange(len(divided))
    link[link < 0] = ~np.arange(n_leaves)
    words = [
        np.packbits(np.bincount(codes, None, codes[-1] // 32 * 32 + 32), bitorder="little")
        for codes in members
    ]
    fields = {
        "num_leaves": n_leaves,
        "num_cat": len(members),
        "split_feature": feature,
        "threshold": np.where(categorical, np.cumsum(categorical) - 1, threshold),
        # Each side for missing values, with each of the three rules for what is missing.
        "decision_type": 2 * rng.integers(0, 6, len(divided)) + categorical,
        "left_child": link[1::2],
        "right_child": link[2::2],
        "leaf_value": rng.normal(size=n_leaves),
        "shrinkage": 0.5,
    }
    if members:
        fields["cat_boundaries"] = np.cumsum([0, *(len(bits) // 4 for bits in words)])
        fields["cat_threshold"] = np.concatenate(words).view("<u4")
    lines = (" ".join(map(repr, np.ravel(value).tolist())) for value in fields.values())
    return "".join(f"{name}={line}\n" for name, line in zip(fields, lines, strict=True)) + "\n"
