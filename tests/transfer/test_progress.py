"""The progress bar, and Ctrl-C."""

import functools
import io
import signal
import sys

import pytest
import tqdm
from numpy.testing import assert_array_equal

import transferboost_gpu as tb
from tests import emulator
from transferboost_gpu.backends import choose_backend

from .cases import X, Y, trained


@pytest.mark.parametrize(
    ("is_terminal", "progress", "is_long", "shown"),
    [
        (True, None, True, True),
        (True, None, False, False),
        (True, False, True, False),
        (False, None, True, False),
        (False, True, False, True),
    ],
)
def test_bar_shows_for_long_work_on_a_terminal_or_when_asked(
    monkeypatch, is_terminal, progress, is_long, shown
):
    model, stream = trained("lightgbm", "number", n_estimators=100), io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    clock = iter(range(10**6))
    monkeypatch.setattr(tqdm.std, "time", lambda: next(clock) * is_long)

    tb.refit(model, X, Y["number"], device="numpy", progress=progress)

    assert ("Refitting" in stream.getvalue()) == shown
    assert ("100/100" in stream.getvalue()) == (shown and is_long)


def test_ctrl_c_stops_within_the_round_and_leaves_all_usable(device, monkeypatch):
    source = tb.load(trained("lightgbm", "number", n_estimators=40))
    rows = tb.prepare(source, X, device=device)
    expected = tb.refit(source, rows, Y["number"], device=device).predict(rows)
    backend, solved = type(choose_backend(device, None)), []
    make_solver, live_bytes = backend.solver, emulator.machine.live_bytes

    def solve_and_signal(solve, span):
        solve(span)
        solved.append(span)
        if len(solved) == 3:
            signal.raise_signal(signal.SIGINT)

    def interrupted_solver(*arguments):
        return functools.partial(solve_and_signal, make_solver(*arguments))

    # A shell starts a background job with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as kept_traceback:
            patch.setattr(backend, "solver", interrupted_solver)
            tb.refit(source, rows, Y["number"], device=device)
    finally:
        signal.signal(signal.SIGINT, handler)

    assert kept_traceback.traceback and len(solved) == 3
    assert emulator.machine.live_bytes <= live_bytes
    assert_array_equal(tb.refit(source, rows, Y["number"], device=device).predict(rows), expected)
