"""Leaf values and quantiles on the device are those of the NumPy backend."""

import numpy as np
import pytest

from transferboost_gpu.leaf_rule import LeafRule

from .cases import REFERENCE, open_with, random_rounds, trees_on

RULES = {
    "plain": {},
    "penalised": {"reg_alpha": 0.3, "max_delta_step": 0.5},
    "monotone": {"monotone": True},
    "smoothed and monotone": {"monotone": True, "path_smooth": 2.0, "reg_alpha": 0.1},
}


def rule_for(rng, shape, monotone=False, reg_alpha=0.0, max_delta_step=0.0, path_smooth=0.0):
    n_leaves = int(shape.leaf_start[-1])
    return LeafRule(
        shape,
        rate=rng.random(shape.n_trees),
        offset=rng.normal(size=n_leaves),
        node_lambda=rng.choice([0.0, 1.0, 10.0], shape.n_splits + n_leaves),
        direction=rng.choice([-1.0, 0.0, 1.0], shape.n_splits) * monotone,
        reg_alpha=reg_alpha,
        max_delta_step=max_delta_step,
        path_smooth=path_smooth,
    )


@pytest.mark.parametrize("shared_solve", [True, False])
@pytest.mark.parametrize("kind", RULES)
def test_leaf_values_match_numpy(cuda, rng, kind, shared_solve):
    case = random_rounds(rng, [4, 9, 1, 700, 2, 30, 5], 1)
    rule = rule_for(rng, case.shape, **RULES[kind])
    count = rng.integers(4, size=case.layout.n_leaves)
    sums = np.stack([rng.normal(size=len(count)), rng.random(len(count)), np.ones(len(count))])

    def values_on(backend):
        with backend.activate():
            trees = trees_on(backend, case)
            solve = backend.solver(rule, trees, backend.upload(sums * count))
            solve(range(1, 2))
            solve(range(2, 6))
            return backend.download(trees.value)

    found = values_on(open_with(cuda, shared_solve=shared_solve))

    np.testing.assert_allclose(found, values_on(REFERENCE), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("weighted", [False, True])
def test_leaf_quantiles_match_numpy(cuda_device, rng, weighted):
    leaf = rng.choice(np.array([0, 1, 3], np.uint8), 400)
    (label, margin), weight = rng.normal(size=(2, 400)), rng.random(400) if weighted else None
    totals = np.stack([np.bincount(leaf, weight, 5), np.bincount(leaf, None, 5)]).astype(float)

    def quantiles_on(backend):
        with backend.activate():
            arrays = [
                a if a is None else backend.upload(a) for a in (leaf, label, margin, weight, totals)
            ]
            return backend.download(backend.leaf_quantiles(*arrays, 0.5))

    np.testing.assert_array_equal(quantiles_on(open_with(cuda_device)), quantiles_on(REFERENCE))
