"""Real CuPy accepts the host code's calls, which the stand-in can only approximate."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.emulator import capsules

from .toolchain import load_nvrtc

CHOSEN = [
    "test_refit.py::test_device_rows_of_any_type_give_device_results[gpu-float32]",
    "test_refit.py::test_rows_made_on_the_users_own_stream_are_waited_for[gpu]",
    "test_memory.py::test_streamed_codes_give_the_same_bits[gpu]",
    "test_memory.py::test_memory_is_given_back_after_an_interrupt_in_a_round[gpu]",
    "test_memory.py::test_running_out_of_memory_is_a_memory_limit_error[gpu]",
]


def test_refits_run_through_real_cupy_on_the_mock_driver():
    load_nvrtc()
    pytest.importorskip("xgboost")
    if reason := capsules.why_unavailable():
        pytest.skip(reason)
    folder = Path(__file__).parent
    command = [sys.executable, "-m", "pytest", "-p", "tests.emulator.driver", "-q"]
    command += ["-p", "no:cacheprovider", *(str(folder / test) for test in CHOSEN)]

    done = subprocess.run(command, cwd=folder.parents[1], capture_output=True, text=True)

    assert f"{len(CHOSEN)} passed" in done.stdout, done.stdout + done.stderr
