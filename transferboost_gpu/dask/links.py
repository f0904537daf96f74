"""One-way streams of messages between tasks on different workers.

They run over the port, protocol and TLS settings that the workers already use with each other.
Each is one connection, held by a handler at the receiving worker, so a message costs one write.
"""

import asyncio
import enum
import threading
import weakref
from queue import SimpleQueue
from typing import Any, TypeAlias

from distributed import Worker
from distributed.comm import Comm, connect
from distributed.core import Status, send_recv

from .watching import event_loop_of

_OPERATION = "transferboost_link_v1"
_READY = "ready"


class End(enum.Enum):
    """The last item in an inbox: the sender closed the link, or the connection failed."""

    CLOSED = enum.auto()
    BROKEN = enum.auto()


Inbox: TypeAlias = SimpleQueue[Any]

# An inbox lives as long as its reader or its connection, whichever of the two came first.
_INBOXES: weakref.WeakValueDictionary[str, Inbox] = weakref.WeakValueDictionary()
_INBOXES_LOCK = threading.Lock()


def accept_links(worker: Worker) -> None:
    worker.handlers[_OPERATION] = _receive


def inbox_of(link: str) -> Inbox:
    with _INBOXES_LOCK:
        return _INBOXES.setdefault(link, SimpleQueue())


async def _receive(comm: Comm, link: str) -> Status:
    inbox, end = inbox_of(link), End.BROKEN
    try:
        await comm.write(_READY)
        while (message := await comm.read()) is not None:
            inbox.put(message)
        end = End.CLOSED
    except OSError:
        pass
    finally:
        inbox.put(end)
        comm.abort()
    return Status.dont_reply


class Outbox:
    """The sending end of a link, for use from a task's thread. No method waits.

    Attributes
    ----------
    failure
        Why messages are no longer getting through, if they are not.
    """

    def __init__(self, worker: Worker, address: str, link: str) -> None:
        self.address = address
        self.failure: Exception | None = None
        self._loop = event_loop_of(worker)
        self._messages: asyncio.Queue[list[bytes] | None] = asyncio.Queue()
        self._sending = asyncio.run_coroutine_threadsafe(self._send(worker, link), self._loop)

    def put(self, message: list[bytes]) -> None:
        self._loop.call_soon_threadsafe(self._messages.put_nowait, message)

    def close(self) -> None:
        """Close the link after the messages that were put."""
        self._loop.call_soon_threadsafe(self._messages.put_nowait, None)

    async def _send(self, worker: Worker, link: str) -> None:
        _SENDING.add(self)
        comm = None
        try:
            comm = await connect(self.address, **worker.connection_args)
            comm.allow_offload = False  # Sizing each message costs more than packing it.
            if await send_recv(comm, op=_OPERATION, link=link) != _READY:
                raise ConnectionError("it has been restarted")
            while (message := await self._messages.get()) is not None:
                await comm.write(message)
            await comm.write(None)
            await comm.close()
        except Exception as error:  # A refusal by the other worker arrives as any type.
            self.failure = error
        finally:
            _SENDING.discard(self)
            if comm is not None:
                comm.abort()


# An event loop holds its tasks only weakly, and the last messages may outlive their sender.
_SENDING: set[Outbox] = set()
