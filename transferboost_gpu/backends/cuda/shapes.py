"""The launch shapes: every number that only a measurement on a GPU can settle."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class LaunchShapes:
    """How work is cut into blocks and launches. No choice here changes a bit of a result.

    Attributes
    ----------
    walk_threads
        Threads in a block of the walk; 64 take one tile of rows.
    walk_stage_bytes
        Shared memory for the trees that such a block holds at a time.
    walk_blocks_per_processor
        With too few rows to reach this many blocks, blocks share out the trees too.
    sum_threads, general_sum_threads
        Threads in a block of a round of one tree, and of any other round. A formula that would
        run out of registers gets fewer.
    replica_bytes
        Shared memory up to which a block copies its sums, to spread the lanes over the copies.
    alternate_direction
        Whether every other round passes over the rows backwards.
    trees_per_window, rounds_per_check
        The backend's ``most_trees`` and ``rounds_per_check``.
    chunk_bytes, copy_threads
        The size of one upload of rows or codes, and the host threads that copy it to pinned memory.
    shared_codes, shared_nodes, shared_sums, shared_solve
        False forces the path through global memory that is otherwise for what does not fit.
    compact_nodes
        False forces eight-byte nodes.
    """

    walk_threads: int = 256
    walk_stage_bytes: int = 16 << 10
    walk_blocks_per_processor: int = 8
    sum_threads: int = 1024
    general_sum_threads: int = 512
    replica_bytes: int = 96 << 10
    alternate_direction: bool = True
    trees_per_window: int = 1024
    rounds_per_check: int = 64
    chunk_bytes: int = 16 << 20
    copy_threads: int = 4
    shared_codes: bool = True
    shared_nodes: bool = True
    shared_sums: bool = True
    shared_solve: bool = True
    compact_nodes: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is int and (value := getattr(self, field.name)) < 1:
                raise ValueError(f"{field.name} is {value}. Pass a positive integer.")
        if self.walk_threads not in (64, 128, 256, 512, 1024):
            raise ValueError(f"walk_threads is {self.walk_threads}. Pass 64, 128, ... or 1024.")
        for threads in (self.sum_threads, self.general_sum_threads):
            if threads % 32 or threads > 1024:
                raise ValueError(f"A round cannot have {threads} threads. Pass 32, 64, ... 1024.")


_DEFAULT = LaunchShapes()
_chosen: ContextVar[LaunchShapes] = ContextVar("launch_shapes")


def current_shapes() -> LaunchShapes:
    return _chosen.get(_DEFAULT)


@contextmanager
def using_shapes(shapes: LaunchShapes) -> Iterator[None]:
    """Give these shapes to the backends that this thread opens within the block."""
    token = _chosen.set(shapes)
    try:
        yield
    finally:
        _chosen.reset(token)


def ceil_divide(total: int, part: int) -> int:
    return -(-total // part)


def floor_power_of_two(number: int) -> int:
    """Return the largest power of two that is at most ``number``, or else 1."""
    return 1 << (max(number, 1).bit_length() - 1)
