"""The ``transferboost-gpu`` command."""

import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import current_thread, main_thread
from typing import Any

from ..errors import require
from .arguments import PROGRAM, build_parser
from .devices import show_devices
from .messages import reword

__all__ = ["main"]

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = build_parser().parse_args(argv)

    def warn(message: Any, *details: Any) -> None:
        _say("warning", message, arguments)

    with warnings.catch_warnings():
        warnings.showwarning = warn  # type: ignore[assignment]
        try:
            with _interruptible():
                _run(arguments)
        except (ValueError, TypeError, OSError, ImportError) as error:
            _say("error", error, arguments)
            return 1
        except MemoryError:
            _say("error", "Memory ran out. Pass fewer rows, or set --memory-limit.", arguments)
            return 1
        except KeyboardInterrupt:
            print(f"{PROGRAM}: interrupted", file=sys.stderr)
            return _INTERRUPTED
    return 0


@contextmanager
def _interruptible() -> Iterator[None]:
    """Let Ctrl-C and ``docker stop`` end in a KeyboardInterrupt, so that files are cleaned up."""
    received = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    handlers = {
        number: signal.signal(number, interrupt)
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) != signal.SIG_IGN and current_thread() is main_thread()
    }
    try:
        yield
    except Exception as error:
        if received:  # An extension module that was being imported has made it another error.
            raise KeyboardInterrupt from error
        raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _run(arguments: Namespace) -> None:
    if arguments.command == "devices":
        show_devices()
        return
    require("pyarrow", "cli")
    from .commands import predict, refit

    (refit if arguments.command == "refit" else predict)(arguments)


def _say(level: str, message: Any, arguments: Namespace) -> None:
    print(f"{PROGRAM}: {level}: {reword(message, arguments)}", file=sys.stderr)
