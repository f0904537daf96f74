"""A round's pass gives the NumPy backend's margins, and sums that are accurate and repeatable."""

import math

import numpy as np
import pytest

from tests.emulator.kernels import RawKernel
from transferboost_gpu.backends.base import Formula, Window
from transferboost_gpu.tracing import FUNCTIONS

from .cases import REFERENCE, open_with, random_rounds, run_passes, trees_on

TERM_ERROR = 2.0**-31
"""The most that rounding a term for the accumulator changes it by, as a share of its size."""

SMALL_BLOCKS = {"sum_threads": 64, "general_sum_threads": 64}

ROUNDS = {
    "one tree": {"leaves_per_tree": [20, 1, 2, 31]},
    "weighted, two-byte leaves": {"leaves_per_tree": [300, 7], "weighted": True},
    "softmax": {"leaves_per_tree": [9, 1, 4] * 2, "outputs": (0, 1, 2), "softmax": True},
    "parallel trees": {"leaves_per_tree": [5] * 8, "outputs": (0, 0, 1, 1), "weighted": True},
    "several groups": {"leaves_per_tree": [250] * 36, "outputs": (0, 1, 2) * 6, "softmax": True},
}


def pass_through(xp, margin, y):
    return margin, y


def case_of_terms(rng, first, second, leaf):
    """One tree, whose rows' two terms are as given."""
    case = random_rounds(rng, [int(leaf.max()) + 1], len(leaf))
    case.leaves[0, : len(leaf)] = leaf
    case.margin, case.label, case.formula = first[None], second[None], Formula(pass_through)
    return case


def assert_same_passes(backend, case):
    (sums, margin), expected = run_passes(backend, case), run_passes(REFERENCE, case)
    np.testing.assert_array_equal(margin, expected[1])
    np.testing.assert_array_equal(sums[2], expected[0][2])
    # No term of these cases exceeds 1.
    assert (np.abs(sums[:2] - expected[0][:2]) <= TERM_ERROR * sums[2]).all()


@pytest.mark.parametrize("shared_sums", [True, False])
@pytest.mark.parametrize("kind", ROUNDS)
def test_each_kind_of_round_matches_numpy(cuda, rng, kind, shared_sums):
    backend = open_with(cuda, shared_sums=shared_sums, **SMALL_BLOCKS)

    assert_same_passes(backend, random_rounds(rng, n_rows=771, **ROUNDS[kind]))


@pytest.mark.parametrize("n_rows", [1, 4, 4097, 20_002])
@pytest.mark.parametrize("kind", ["one tree", "softmax"])
def test_any_number_of_rows_is_summed(cuda_device, rng, kind, n_rows):
    assert_same_passes(open_with(cuda_device), random_rounds(rng, n_rows=n_rows, **ROUNDS[kind]))


def test_a_formula_that_spills_gets_a_smaller_block(machine, rng, monkeypatch):
    def spilled_bytes(kernel):
        return 8 * ("#define THREADS 1024" in kernel.code)

    blocks, launch = [], RawKernel.__call__

    def noted_launch(kernel, grid, block, *arguments, **keywords):
        blocks.append(block)
        launch(kernel, grid, block, *arguments, **keywords)

    monkeypatch.setattr(RawKernel, "local_size_bytes", property(spilled_bytes))
    monkeypatch.setattr(RawKernel, "__call__", noted_launch)
    machine.properties["name"] = b"A card that spills"

    assert_same_passes(open_with("cuda"), random_rounds(rng, [5], 5000))

    assert blocks[0] == (768,)


def test_trees_too_large_for_shared_memory_are_summed(cuda_device, rng):
    assert_same_passes(open_with(cuda_device), random_rounds(rng, [5000, 4000], 9000))


@pytest.mark.parametrize("shared_sums", [True, False])
def test_every_leaf_is_accurate_at_its_own_scale(cuda_device, rng, shared_sums):
    scales = np.array([1e-290, 1e-35, 1e-17, 1e-9, 1e-6, 1.0, 200.0, 1e9, 1e21, 1e28, 1e302])
    leaf = rng.integers(len(scales), size=30_000)
    first = scales[leaf] * rng.normal(size=len(leaf))
    second = scales[leaf] * 10 ** rng.uniform(0, 1, len(leaf))

    backend = open_with(cuda_device, shared_sums=shared_sums)
    sums, _ = run_passes(backend, case_of_terms(rng, first, second, leaf))

    for found, terms in zip(sums, (first, second), strict=False):
        exact = [math.fsum(terms[leaf == number]) for number in range(len(scales))]
        assert (np.abs(found - exact) <= TERM_ERROR * np.bincount(leaf, np.abs(terms))).all()


@pytest.mark.parametrize("exponents", [(-896, 0), (-128, -320), (192, 0), (896, -192), (0, 640)])
def test_terms_of_any_size_are_summed_as_those_near_one(cuda_device, rng, exponents):
    leaf, terms = rng.integers(7, size=500), rng.normal(size=(2, 500))
    exponents = np.array(exponents)[:, None]

    found, near_one = (
        run_passes(open_with(cuda_device), case_of_terms(rng, *own, leaf))[0][:2]
        for own in (np.ldexp(terms, exponents), terms)
    )

    np.testing.assert_array_equal(found, np.ldexp(near_one, exponents))


@pytest.mark.parametrize("shared_sums", [True, False])
@pytest.mark.parametrize("sizes", [(1e-200, 1.0), (0.0, 1e50), (1e-90, 1e200), (1e50, 1e60)])
def test_a_round_is_accurate_whatever_the_size_of_the_last(cuda, rng, sizes, shared_sums):
    case = random_rounds(rng, [1, 1], 2)
    case.margin, case.value = np.full((1, 2), sizes[0]), np.array([sizes[1], 0.0])
    case.formula = Formula(pass_through)

    sums, _ = run_passes(open_with(cuda, shared_sums=shared_sums, **SMALL_BLOCKS), case)

    np.testing.assert_allclose(sums[0], 2 * np.cumsum(sizes), rtol=TERM_ERROR)


def test_a_round_of_many_trees_is_summed_in_passes_of_bounded_memory(emulated, rng):
    case = random_rounds(rng, [250] * 600, 300, outputs=(0,) * 300)

    assert_same_passes(open_with("cuda"), case)

    assert emulated.launches["finish_sums"] == 10 and emulated.peak_bytes < 25e6


def test_carries_run_through_the_limbs_and_back(cuda, rng):
    # Terms at the top of their limbs overflow them every other add, and then cancel exactly.
    large = np.repeat([255.0, -255.0, 2.0**40 - 2.0**20, 2.0**20 - 2.0**40], 1000)
    terms = np.append(large, [2.0**-54, 2.0**-55])
    leaf = np.arange(len(terms)) % 2

    backend = open_with(cuda, replica_bytes=1, **SMALL_BLOCKS)
    sums, _ = run_passes(backend, case_of_terms(rng, terms, -np.abs(terms), leaf))

    assert sums[0].tolist() == [2.0**-54, 2.0**-55]
    assert sums[1].tolist() == [-1000 * (255 + 2.0**40 - 2.0**20)] * 2


def test_no_launch_shape_changes_a_bit(cuda_device, rng):
    leaf = np.where(rng.random(9001) < 0.9, 0, rng.integers(40, size=9001))
    terms = rng.normal(size=(2, 9001)) * 10 ** rng.uniform(-25, 25, (2, 9001))
    case = case_of_terms(rng, *terms, leaf)
    shapes = [{}, {}, SMALL_BLOCKS, {"replica_bytes": 1}, {"shared_sums": False}]

    results = {run_passes(open_with(cuda_device, **own), case)[0].tobytes() for own in shapes}

    assert len(results) == 1


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shared_sums", [True, False])
def test_a_term_that_is_not_finite_makes_its_leaf_nan(cuda_device, rng, bad, shared_sums):
    first = np.array([1.0, bad, 2.0, 2.0**-1000, 4.0])
    case = case_of_terms(rng, first, np.ones(5), np.array([0, 1, 1, 2, 0]))

    sums, _ = run_passes(open_with(cuda_device, shared_sums=shared_sums), case)

    np.testing.assert_array_equal(sums[0], [5.0, np.nan, 2.0**-1000])
    assert sums[2].tolist() == [2, 2, 1]


def test_every_traced_operation_is_computed_as_numpy_does(cuda_device, rng):
    def formula(xp, margin, y):
        smooth = sum(getattr(xp, name)(y + 0.5) for name in (*FUNCTIONS, "arctan"))
        kept_nan = xp.isnan(xp.maximum(xp.nan * y, y)) & xp.isnan(xp.minimum(y, xp.nan * y))
        picked = xp.where((margin <= 0) | (y == 2), abs(margin) ** 1.5, xp.clip(margin, 0.2, 0.7))
        return smooth / 40, (picked * kept_nan + (y > 0.5)) / 40

    case = random_rounds(rng, [6], 500)
    case.formula = Formula(formula)

    assert_same_passes(open_with(cuda_device), case)


@pytest.mark.parametrize("outputs", [(0,), (0, 1, 2), (0, 0, 1, 1)])
def test_leaf_values_are_added_in_order(cuda, rng, outputs):
    case = random_rounds(rng, [6, 1, 40] * 4, 1027, outputs)

    def margin_on(backend):
        with backend.activate():
            margin = backend.upload(case.margin.copy())
            window = Window(range(1, 12), backend.upload(case.leaves[1:]))
            backend.add_leaves(trees_on(backend, case), window, range(2, 11), margin)
            return backend.download(margin)

    np.testing.assert_array_equal(margin_on(open_with(cuda)), margin_on(REFERENCE))
