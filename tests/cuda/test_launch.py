"""The launcher refuses what CuPy would pass on in silence, and plans fit every card."""

import itertools

import numpy as np
import pytest

from transferboost_gpu.backends.cuda import LaunchShapes, open_device
from transferboost_gpu.backends.cuda.runtime import Card
from transferboost_gpu.backends.cuda.summer import ALL_WORDS, finish_source, plan_sums
from transferboost_gpu.backends.cuda.walker import plan_walk

CARDS = [
    Card(0, "T4", (7, 5), 40, 1024, 64 << 10, 64 << 10),
    Card(0, "H100", (9, 0), 132, 2048, 228 << 10, 227 << 10),
]

MISTAKES = {
    "must be a device array": lambda xp: {"sums": np.zeros((3, 4))},
    "must be of type float64": lambda xp: {"sums": xp.zeros((3, 4), np.float32)},
    "must be C-contiguous": lambda xp: {"sums": xp.zeros((3, 8))[:, ::2]},
    "must be an int64": lambda xp: {"n_leaves": 2**63},
    "has no parameter": lambda xp: {"total": 1},
    "was not given sums": lambda xp: {},
}


@pytest.fixture
def finish(cuda_device):
    """A kernel that lacks only its ``sums``, and the array module."""
    backend = open_device(None)
    with backend.activate():
        totals = backend.xp.zeros(4 * ALL_WORDS, np.uint64)
        sizes = {"n_slots": 4, "n_leaves": 4, "first_leaf": 0}
        yield backend._runtime.kernel(finish_source(), totals=totals, **sizes), backend.xp


@pytest.mark.parametrize("message", MISTAKES)
def test_a_wrong_argument_is_refused(finish, message):
    kernel, xp = finish

    with pytest.raises(TypeError, match=message):
        kernel(1, 128, **MISTAKES[message](xp))


@pytest.mark.parametrize("shape", [(2**31, 128, 0), (1, 2048, 0), (1, 128, 1 << 20)])
def test_a_launch_beyond_the_limits_is_refused(finish, shape):
    kernel, xp = finish

    with pytest.raises(ValueError, match="cannot run as"):
        kernel(*shape, sums=xp.zeros((3, 4)))


def test_no_blocks_launch_nothing(finish):
    kernel, xp = finish
    sums = xp.ones((3, 4))

    kernel(0, 128, sums=sums)

    assert sums.get().all()


@pytest.mark.parametrize("card", CARDS, ids=lambda card: card.name)
def test_plans_fit_in_shared_memory(card):
    sizes = [1, 2, 31, 255, 700, 744, 2500, 2641, 4096, 100_000]
    for n_leaves, count in itertools.product(sizes, [1, 3, 50, 120, 400, 2000]):
        walk = plan_walk(card, LaunchShapes(), count * 256, 8 * n_leaves - 4)
        sums = plan_sums(card, LaunchShapes(), count, n_leaves, one_tree=count == 1)

        assert max(walk.shared_bytes, sums.shared_bytes) <= card.shared_bytes_per_block
        assert 0 <= sums.n_groups * sums.trees_per_group - count < sums.trees_per_group


@pytest.mark.parametrize("card", CARDS, ids=lambda card: card.name)
def test_common_models_keep_everything_in_shared_memory(card):
    walk = plan_walk(card, LaunchShapes(), 50 * 256, 511 * 4)

    assert walk.shared_codes and walk.shared_nodes
    assert plan_sums(card, LaunchShapes(), 1, 256, one_tree=True).replicas >= 2
    assert plan_sums(card, LaunchShapes(), 1, 2, one_tree=True).replicas == 32


@pytest.mark.parametrize("shapes", [{"walk_threads": 96}, {"sum_threads": 100}, {"chunk_bytes": 0}])
def test_impossible_shapes_are_refused(shapes):
    with pytest.raises(ValueError, match="Pass"):
        LaunchShapes(**shapes)
