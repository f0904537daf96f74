"""Shows how time and memory grow with ten times the rows, or ten times the trees."""

from functools import partial

import transferboost_gpu as tb

from .matrix import with_peak
from .workloads import Workload, make_rows, timed, trained


def main() -> None:
    print("| Rows × 20 columns | Trees | Seconds | Peak MB beyond the input |\n|--:|--:|--:|--:|")
    for n_rows, n_trees in [(200_000, 1_000), (2_000_000, 100), (2_000_000, 1_000)]:
        workload = Workload("xgboost", n_rows, 20, n_trees)
        model, (X, y) = trained(workload), make_rows(workload)
        refit = partial(tb.refit, model, X, y, device="cpu")
        refit()
        peak, (seconds, _) = with_peak(partial(timed, refit, 5.0))
        print(f"| {n_rows:,} | {n_trees:,} | {seconds:.2f} | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    main()
