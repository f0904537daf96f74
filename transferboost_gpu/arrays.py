"""Array types, and index arithmetic for arrays that are cut into segments."""

from typing import Any, SupportsInt, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Host: TypeAlias = NDArray[Any]
"""A NumPy array."""

Array: TypeAlias = Any
"""An array where a backend keeps it: NumPy on the CPU, CuPy on CUDA."""


def starts_of(sizes: ArrayLike) -> Host:
    """Return the int64 offsets of consecutive segments, with the total at the end."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


def segment_of(starts: Host) -> Host:
    """Return the segment that each element belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def take_segments(starts: Host, chosen: Host) -> Host:
    """Return the positions of the elements of the chosen segments, one after another."""
    sizes = starts[chosen + 1] - starts[chosen]
    offsets = starts_of(sizes)
    return np.arange(offsets[-1]) + np.repeat(starts[chosen] - offsets[:-1], sizes)


def cut(data: bytes, start: Host, stop: Host) -> list[bytes]:
    """Return ``data[start[k]:stop[k]]`` for each ``k``."""
    # Thousands of memoryviews would save a copy, but set off the garbage collector.
    return [data[first:last] for first, last in zip(start.tolist(), stop.tolist(), strict=True)]


def unsigned_for(largest: SupportsInt) -> np.dtype:
    """Return the narrowest unsigned type that holds ``largest``."""
    return np.min_scalar_type(max(int(largest), 0))
