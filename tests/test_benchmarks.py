"""Every kind of cell in the benchmark matrix runs, and passes its own check of the result."""

from dataclasses import replace

import pytest

from benchmarks import workloads
from benchmarks.cells import all_cells
from benchmarks.contests import CONTESTS, Setup

KINDS = {(cell.call, cell.workload.library): cell.workload for cell in all_cells()}


@pytest.mark.parametrize(("call", "library"), KINDS)
def test_both_sides_of_a_small_cell_agree(call, library, tmp_path, monkeypatch):
    if call == "transferboost":
        pytest.importorskip("transferboost")
    monkeypatch.setattr(workloads, "_MODELS", tmp_path)
    small = {"n_rows": 2000, "n_columns": 5, "n_trees": 10, "depth": 3}
    workload = replace(KINDS[call, library], loss="binary", columns="numbers", **small)
    setup = Setup(workload, workloads.trained(workload), *workloads.make_rows(workload), "cpu", 1)
    contest = CONTESTS[call](setup)

    assert contest.check(contest.ours(), contest.theirs())
