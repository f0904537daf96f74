"""Times what a new process pays once: the import, and the first refit with and without caches."""

import os
import statistics
import subprocess
import sys
import tempfile

_IMPORT = """
import numpy, time
start = time.perf_counter()
import transferboost_gpu
print(time.perf_counter() - start)
"""
_FIRST_REFIT = """
import transferboost_gpu as tb
from benchmarks.workloads import Workload, make_rows, timed, trained
workload = Workload("xgboost", n_rows=1000)
model, (X, y) = trained(workload), make_rows(workload)
print(timed(lambda: tb.refit(model, X, y, device="cpu").model, 0)[0])
"""


def seconds(program: str, **environment: str) -> float:
    command = [sys.executable, "-c", program]
    return float(subprocess.check_output(command, env={**os.environ, **environment}))


def main() -> None:
    print("| Paid once | Seconds |\n|---|--:|")
    importing = statistics.median(seconds(_IMPORT) for _ in range(5))
    print(f"| `import transferboost_gpu`, after NumPy | {importing:.3f} |")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("First refit ever, which compiles", "First refit of each later process"):
            print(f"| {name} | {seconds(_FIRST_REFIT, NUMBA_CACHE_DIR=folder):.2f} |")


if __name__ == "__main__":
    main()
