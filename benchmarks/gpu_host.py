"""Times the host's share of a CUDA refit, on any machine: real CuPy, with nothing behind it.

Launches and copies return at once, so this is the time below which no GPU can bring a refit. It
leaves out the driver's own cost for each launch and allocation.
"""

import argparse
import sys

import numpy as np

import transferboost_gpu as tb

from .gpu_cases import SETTINGS, headline_workloads, size_options
from .workloads import timed, trained


def measure(options: argparse.Namespace) -> None:
    from tests.emulator import driver

    driver.does_work = False
    import cupy

    X = cupy.empty((options.rows, options.columns), np.float32)
    y = (np.random.default_rng(0).random(options.rows) < 0.5).astype(np.float32)
    print("| Model | Host time | Checking labels | Each round |\n|---|---|---|---|")
    for name, workload in headline_workloads(options).items():
        source = tb.load(trained(workload))

        def refit(source=source):
            return tb.refit(source, X, y, device="cuda", progress=False, **SETTINGS)

        refit()
        seconds, result = timed(refit, options.patience)
        stages = result.report.seconds
        print(
            f"| {name} | {seconds * 1e3:.0f} ms | {stages['check input'] * 1e3:.0f} ms "
            f"| {stages['rounds'] / options.trees * 1e6:.0f} µs |"
        )


if __name__ == "__main__":
    measure(size_options(__doc__.splitlines()[0]).parse_args(sys.argv[1:]))
