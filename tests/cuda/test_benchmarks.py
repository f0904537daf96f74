"""The scripts that are meant for a real GPU run, check their results and report failures."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from benchmarks import gpu, gpu_check, gpu_sweep, workloads
from benchmarks.gpu_cases import Case, Rows
from benchmarks.gpu_check import Step

xgboost = pytest.importorskip("xgboost")
pytest.importorskip("lightgbm")

ROOT = Path(__file__).parents[2]
TINY = ["--rows", "900", "--columns", "3", "--trees", "3", "--patience", "0"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture
def tiny(emulated, models, monkeypatch):
    monkeypatch.setattr(workloads, "_MODELS", models)
    monkeypatch.setattr(gpu, "count_threads", lambda: 1)
    monkeypatch.setattr(gpu, "_LIBRARY_ROWS_PER_CORE", 600)
    monkeypatch.setattr(gpu, "_BASELINE_TREES", 2)
    # A CUDA build must not be handed emulated arrays.
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": False})


def test_the_headline_runs_and_shows_no_emulated_time(tiny, capsys):
    assert gpu.main(TINY) == 0

    shown = capsys.readouterr().out
    for row in ["find leaves", "scaled from 600 rows", "scaled from 2 trees", "Stumps", "99%"]:
        assert re.search(rf"{row}.*\| not measured", shown)
    assert not re.search(r"\d( s| ps|×) \|", shown)


def test_the_headline_fails_on_a_wrong_result(tiny, capsys, monkeypatch):
    monkeypatch.setattr(gpu, "SETTINGS", {"learning_rate": 0.11, "reg_lambda": 1.0})

    assert gpu.main(TINY) == 1

    shown = capsys.readouterr().out
    assert "differ from plain CuPy's" in shown and "differs from the library's" in shown


def test_xgboosts_cuda_build_is_timed_and_may_fail(tiny, capsys, monkeypatch):
    workload = workloads.Workload("xgboost", 900, 3, 3, depth=8)
    headline = gpu.Headline("XGBoost", Case(workload, Rows.of(workload)), patience=0)
    on_cuda = mock.create_autospec(xgboost.Booster, instance=True)
    on_cuda.predict.side_effect = xgboost.core.XGBoostError("out of memory\nStack trace:")
    monkeypatch.setattr(headline.case.model, "copy", lambda: on_cuda)
    monkeypatch.setattr(xgboost, "build_info", lambda: {"USE_CUDA": True})

    headline.beside_xgboost_on_cuda(headline.rows.X, 1.0, 1.0)

    assert capsys.readouterr().out.splitlines()[-2:] == [
        "| XGBoost on CUDA, as `predict` | not measured | not measured |",
        "| XGBoost on CUDA | failed: out of memory |  |",
    ]


def test_the_sweep_runs(tiny, capsys, monkeypatch):
    # The others would each compile a kernel.
    cheap = ["replica_bytes", "trees_per_window", "copy_threads"]
    monkeypatch.setattr(gpu_sweep, "SWEPT", {field: gpu_sweep.SWEPT[field] for field in cheap})

    assert gpu.main([*TINY, "--sweep"]) == 0

    assert "| `copy_threads` | 4 (default) | bin rows | not measured |" in capsys.readouterr().out


def test_every_swept_shape_is_valid():
    for field, (_, values) in gpu_sweep.SWEPT.items():
        for value in values:
            assert getattr(gpu_sweep.LaunchShapes(**{field: value}), field) == value


@pytest.mark.parametrize("main", [gpu_check.main, lambda: gpu.main([])])
def test_with_no_gpu_the_scripts_fail_at_once(emulated, capsys, monkeypatch, main):
    emulated.n_devices = 0
    monkeypatch.delattr(gpu_check, "subprocess")

    assert main() == 1

    assert "needs a CUDA GPU. No CUDA GPU is visible" in capsys.readouterr().out


def test_the_check_names_every_missing_package_at_once():
    without_packages = [sys.executable, "-E", "-S", "-m", "benchmarks.gpu_check"]

    done = subprocess.run(without_packages, cwd=ROOT, capture_output=True, text=True)

    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = {re.match(r"\w+", line)[0] for line in declared} | {"cupy", "pytest", "xgboost"}
    assert needed <= set(re.findall(r"\w+", done.stdout))
    assert done.returncode == 1 and not done.stderr


@pytest.mark.parametrize(("ci", "outcome"), [("", "2 skipped, 1 error"), ("true", "2 errors")])
def test_outside_ci_an_absent_optional_package_is_a_skip(tmp_path, monkeypatch, ci, outcome):
    absent = "import sys; sys.modules['polars'] = None; import polars"
    (tmp_path / "test_module.py").write_text(absent)
    (tmp_path / "test_function.py").write_text(f"def test_it(): {absent}")
    (tmp_path / "test_misspelt.py").write_text("import transferboost_gpu.polars")
    monkeypatch.setenv("CI", ci)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest", tmp_path]

    done = subprocess.run(
        [*command, "--continue-on-collection-errors"], cwd=ROOT, capture_output=True, text=True
    )

    assert outcome in done.stdout.splitlines()[-1]


def test_the_check_runs_every_step_and_fails_if_one_does(emulated, capsys, monkeypatch):
    def python(code):
        return [sys.executable, "-c", code]

    steps = [
        Step("wrong", python("raise SystemExit(3)"), 60),
        Step("slow", python("import time; time.sleep(60)"), 0.1),
        Step("absent", None, 60),
        Step("right", python("import os; os.environ['TRANSFERBOOST_REQUIRE_GPU']"), 60),
    ]
    monkeypatch.setattr(gpu_check, "plan_steps", lambda: steps)

    assert gpu_check.main() == 1
    assert capsys.readouterr().out.splitlines()[-4:] == [
        "| wrong | FAILED: exit status 3 |",
        "| slow | FAILED: stopped after 0 s |",
        "| absent | skipped: not installed |",
        "| right | passed |",
    ]

    del steps[:2]
    assert gpu_check.main() == 0


def test_the_sanitizer_is_used_where_the_toolkit_has_it(monkeypatch, tmp_path):
    sanitizer = tmp_path / "bin" / "compute-sanitizer"
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    assert [step.name for step in gpu_check.plan_steps() if step.command] == ["tests", "benchmark"]

    sanitizer.parent.mkdir()
    sanitizer.touch(0o755)

    assert [step.command[:3] for step in gpu_check.plan_steps()[1:3]] == [
        [str(sanitizer), "--tool", tool] for tool in ["memcheck", "racecheck"]
    ]
