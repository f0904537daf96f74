"""The memory plan alone, on numbers that can be checked by eye."""

from dataclasses import replace

import numpy as np
import pytest

from transferboost_gpu import MemoryLimitError
from transferboost_gpu.binning import TILE
from transferboost_gpu.memory import Demand, free_host_memory, plan_memory

N_ROWS = 1 << 20
DEMAND = Demand(N_ROWS, code_bytes=50, leaf_bytes=1, state_bytes=10, fixed_bytes=0, n_trees=1000)


@pytest.mark.parametrize(
    ("bytes_per_row", "trees"), [(10_000, 1000), (260, 100), (100, 32), (68, 8), (61, 1)]
)
def test_the_window_takes_what_codes_and_margins_leave(bytes_per_row, trees):
    plan = plan_memory(DEMAND, bytes_per_row * N_ROWS, can_stream=False)

    assert (plan.trees_at_once, plan.resident, plan.n_bytes) == (trees, True, (60 + trees) * N_ROWS)


def test_codes_that_do_not_fit_are_streamed_beside_the_largest_window():
    plan = plan_memory(DEMAND, 48 * N_ROWS, can_stream=True)

    # Two pages take two bytes a row each.
    assert (plan.trees_at_once, plan.resident) == (48 - 10 - 4, False)


@pytest.mark.parametrize(("bytes_per_row", "resident"), [(61, False), (62, True)])
def test_codes_that_barely_fit_are_streamed_only_for_a_far_larger_window(bytes_per_row, resident):
    assert plan_memory(DEMAND, bytes_per_row * N_ROWS, can_stream=True).resident == resident


def test_a_refusal_gives_the_amount_needed_and_the_amount_free():
    with pytest.raises(MemoryLimitError, match=f"{61 * N_ROWS:,} bytes, but 1,000,000 are free"):
        plan_memory(DEMAND, 1_000_000, can_stream=False)


@pytest.mark.parametrize("can_stream", [False, True])
def test_the_amount_that_a_refusal_asks_for_is_the_least_that_fits(can_stream):
    with pytest.raises(MemoryLimitError) as caught:
        plan_memory(DEMAND, 1000, can_stream)
    needed = int(str(caught.value).split("at least ")[1].split()[0].replace(",", ""))

    assert plan_memory(DEMAND, needed, can_stream).trees_at_once == 1
    with pytest.raises(MemoryLimitError):
        plan_memory(DEMAND, needed - 1, can_stream)


def test_ten_billion_rows_do_not_overflow():
    plan = plan_memory(replace(DEMAND, n_rows=10 << 30), 680 << 30, can_stream=True)

    assert (plan.trees_at_once, plan.resident) == (8, True)


def test_no_plan_passes_its_budget():
    rng, n_plans = np.random.default_rng(0), 0
    for _ in range(3000):
        sizes = (10 ** rng.uniform(0, [8, 3, 0.5, 2, 6, 3])).astype(int).tolist()
        demand, budget = Demand(*sizes), int(10 ** rng.uniform(3, 11))
        try:
            plan = plan_memory(demand, budget, can_stream=True)
        except MemoryLimitError:
            continue
        n_plans += 1
        coded_rows = demand.n_rows if plan.resident else 2 * plan.page_rows
        per_row = demand.state_bytes + plan.trees_at_once * demand.leaf_bytes
        used = demand.fixed_bytes + demand.n_rows * per_row + coded_rows * demand.code_bytes
        assert used <= plan.n_bytes <= budget
        assert 1 <= plan.trees_at_once <= demand.n_trees and plan.page_rows % TILE == 0
    assert n_plans > 1000


@pytest.mark.parametrize(
    ("limit", "use", "cache"),
    [
        ("memory.max", "memory.current", "inactive_file"),
        ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_inactive_file"),
    ],
)
def test_free_host_memory_is_within_a_containers_limit(tmp_path, limit, use, cache):
    (tmp_path / "memory").mkdir()
    (tmp_path / use).write_text("700\n")
    (tmp_path / use).with_name("memory.stat").write_text(f"active_file 5\n{cache} 20\n")

    (tmp_path / limit).write_text("1000\n")
    assert free_host_memory(tmp_path) == 320
    (tmp_path / limit).write_text("max\n")
    assert free_host_memory(tmp_path) > 1 << 20
