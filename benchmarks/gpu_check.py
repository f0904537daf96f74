"""Everything that only a real GPU can show: the tests, NVIDIA's sanitizer and the benchmark.

It installs nothing, and stops within eight minutes. A step that fails does not stop the others.
Only the standard library is imported until all that is needed is known to be there.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ALLOWED_SECONDS = 470
_ROOT = Path(__file__).parents[1]
_NEEDED = [
    *("narwhals", "numpy", "orjson", "platformdirs", "psutil", "pysimdjson", "tqdm"),
    *("cupy", "lightgbm", "pytest", "scipy", "xgboost"),
]
_MODULES = {"pysimdjson": "simdjson"}
_MOST_WORKERS = 8  # each holds a CUDA context of about half a gigabyte


@dataclass(frozen=True)
class Step:
    """``command`` is None for a tool that is not installed."""

    name: str
    command: list[str] | None
    most_seconds: float


def plan_steps() -> list[Step]:
    from transferboost_gpu.cores import count_threads

    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    tests = [*pytest, "-m", "gpu"]
    if importlib.util.find_spec("xdist"):
        tests += ["-n", str(min(count_threads(), _MOST_WORKERS))]
    steps = [Step("tests", tests, 200)]

    sanitizer = _find_sanitizer()
    for tool in ["memcheck", "racecheck"]:
        # CUDA's own libraries probe with calls that fail, which is no fault of a kernel.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        small = [*pytest, "-m", "gpu and small", "tests/cuda"]
        steps.append(Step(tool, [sanitizer, *options, *small] if sanitizer else None, 70))
    return [*steps, Step("benchmark", [sys.executable, "-m", "benchmarks.gpu"], ALLOWED_SECONDS)]


def _find_sanitizer() -> str | None:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)


def run_step(step: Step, seconds_left: float) -> str:
    if step.command is None:
        return "skipped: not installed"
    print(f"\n## {step.name}\n", flush=True)
    limit = min(step.most_seconds, seconds_left)
    environment = {**os.environ, "TRANSFERBOOST_REQUIRE_GPU": "1"}
    try:
        status = subprocess.run(step.command, cwd=_ROOT, env=environment, timeout=limit).returncode
    except subprocess.TimeoutExpired:
        return f"FAILED: stopped after {limit:.0f} s"
    return f"FAILED: exit status {status}" if status else "passed"


def main() -> int:
    deadline = time.monotonic() + ALLOWED_SECONDS
    if missing := [
        name for name in _NEEDED if not importlib.util.find_spec(_MODULES.get(name, name))
    ]:
        print(
            f'FAILED: this check needs {", ".join(missing)}. Run: pip install ".[test,cuda13]", '
            "or with cuda12 if nvidia-smi shows CUDA 12."
        )
        return 1

    from transferboost_gpu import DeviceError
    from transferboost_gpu.backends import choose_backend

    try:
        print(f"Checking {choose_backend('cuda', None).describe()}")
    except DeviceError as error:
        print(f"FAILED: this check needs a CUDA GPU. {error}")
        return 1

    outcomes = {step.name: run_step(step, deadline - time.monotonic()) for step in plan_steps()}
    print("\n| Step | Outcome |\n|---|---|")
    for name, outcome in outcomes.items():
        print(f"| {name} | {outcome} |")
    return int(any(outcome.startswith("FAILED") for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
