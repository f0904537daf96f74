"""Times each cell of the matrix beside its rival, and prints a Markdown table.

python -m benchmarks.matrix [--only PATTERN] [--scale SHARE] [--chart FILE]
"""

import argparse
import json
import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from transferboost_gpu.cores import count_threads

from .cells import Cell, all_cells
from .contests import CONTESTS, Setup
from .workloads import make_rows, timed, trained

Figures = dict[str, Any]

LIBRARIES = {"xgboost": "XGBoost", "lightgbm": "LightGBM"}


def run_cell(cell: Cell, device: str, n_jobs: int) -> Figures:
    X, y = make_rows(cell.workload)
    model = trained(cell.workload)
    if cell.workload.library == "xgboost":
        model.set_param("nthread", n_jobs)
    setup = Setup(cell.workload, model, _convert(X, cell.rows_as, model), y, device, n_jobs)
    contest = CONTESTS[cell.call](setup)
    contest.ours()  # Compiling, or loading compiled code, is timed by benchmarks.startup.
    our_bytes, (our_seconds, ours) = with_peak(lambda: timed(contest.ours, 2.0))
    their_bytes, (their_seconds, theirs) = with_peak(lambda: timed(contest.theirs, 2.0))
    return {
        "seconds": [our_seconds, their_seconds],
        "bytes": [our_bytes, their_bytes],
        "right": bool(contest.check(ours, theirs)),
    }


def _convert(X: Any, kind: str, model: Any) -> Any:
    if kind == "as made":
        return X
    if kind == "float64":
        return X.astype(np.float64)
    names = [f"Column_{number}" for number in range(X.shape[1])]
    if hasattr(model, "feature_names"):
        model.feature_names = names
    return import_module(kind).DataFrame(dict(zip(names, X.T.copy(), strict=True)))


def with_peak(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return by how many bytes a call raised this process's memory (on Linux), and its result."""
    if sys.platform != "linux":
        return np.nan, call()
    import ctypes

    def high_water() -> int:
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = high_water()
    result = call()
    return high_water() - before, result


def ratio(figures: Figures) -> float:
    return figures["seconds"][1] / figures["seconds"][0]


def table(results: dict[Cell, Figures]) -> str:
    """Return a row for each name, with both libraries side by side."""
    heads = [f"{name}: ours / rival, s | Ratio | Peak MB" for name in LIBRARIES.values()]
    lines = [f"| Varied | Cell | {' | '.join(heads)} |", "|---|---|" + "--:|" * 6]
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for cell, figures in results.items():
        seconds = " / ".join(f"{value:.3g}" for value in figures["seconds"])
        megabytes = " / ".join(f"{value / 1e6:,.0f}" for value in figures["bytes"])
        shown = f"{ratio(figures):.{2 if ratio(figures) < 2 else 1}f}×"
        verdict = f"**{shown}**" if figures["right"] else "WRONG RESULT"
        row = rows.setdefault((cell.group, cell.name), {})
        row[cell.workload.library] = f"{seconds} | {verdict} | {megabytes}"
    groups = list(dict.fromkeys(group for group, _ in rows))
    for (group, name), row in sorted(rows.items(), key=lambda item: groups.index(item[0][0])):
        sides = " | ".join(row.get(library, " | | ") for library in LIBRARIES)
        lines.append(f"| {group} | {name} | {sides} |")
    return "\n".join(lines)


def draw(results: dict[Cell, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    apart = ("Other rivals", "Interface against refit", "Model I/O")
    cells = [cell for cell in results if cell.group not in apart]
    names = list(dict.fromkeys(f"{cell.group}: {cell.name}" for cell in cells))
    names.sort(key=lambda name: [cell.group for cell in cells].index(name.split(": ")[0]))
    figure = Figure((9, 1 + 0.22 * len(names)), layout="constrained")
    axes = figure.subplots()
    for (library, label), marker in zip(LIBRARIES.items(), "os", strict=True):
        own = [cell for cell in cells if cell.workload.library == library]
        places = [names.index(f"{cell.group}: {cell.name}") for cell in own]
        axes.plot([ratio(results[cell]) for cell in own], places, marker, label=label)
    ticks = [0.5, 1, 2, 5, 10, 30, 100]
    axes.set(xscale="log", xlabel="Times as fast as the library's own call")
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path, dpi=90)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cells whose names match this pattern")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the rows by this")
    parser.add_argument("--runs", type=int, default=1, help="show the run with the median ratio")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--n-jobs", type=int, default=count_threads())
    parser.add_argument("--keep", type=Path, help="a JSON file of results to add to, and to show")
    parser.add_argument("--chart", type=Path, help="where to draw the ratios")
    arguments = parser.parse_args(argv)

    keep = arguments.keep
    kept = json.loads(keep.read_text()) if keep and keep.exists() else {}
    for cell in all_cells():
        if not re.search(arguments.only, cell.key):
            continue
        n_rows = max(int(cell.workload.n_rows * arguments.scale), 1000)
        scaled = replace(cell, workload=replace(cell.workload, n_rows=n_rows))
        runs = []
        for _ in range(arguments.runs):
            # A process for each run, so that none inherits another's memory or threads.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                run = pool.submit(run_cell, scaled, arguments.device, arguments.n_jobs)
                runs.append(run.result())
            print(f"{cell.key}: {ratio(runs[-1]):.2f}×", file=sys.stderr)
        middle = sorted(runs, key=ratio)[(len(runs) - 1) // 2]
        kept[cell.key] = {**middle, "right": all(figures["right"] for figures in runs)}
        if keep:
            keep.write_text(json.dumps(kept))

    results = {cell: kept[cell.key] for cell in all_cells() if cell.key in kept}
    print(table(results))
    if arguments.chart:
        draw(results, arguments.chart)
    return 0 if all(figures["right"] for figures in results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
