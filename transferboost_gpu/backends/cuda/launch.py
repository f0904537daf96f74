"""Launches kernels, with the checks that CuPy leaves out.

CuPy passes whatever it is given, so an array of another type or a missing argument would give a
wrong result in silence.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .sources import Source

MOST_BLOCKS = 2**31 - 1
MOST_THREADS = 1024


@dataclass(frozen=True, eq=False)
class Compiled:
    """A kernel on one device, and what it may be given there.

    A kernel that ``spills`` keeps some of a thread's values in memory, for want of registers.
    """

    source: Source
    function: Any
    registers: int
    spills: bool
    array_type: Any
    device_index: int
    most_shared_bytes: int


class Kernel:
    """A compiled kernel with arguments, which are given by name and kept until replaced.

    Those that are fixed for a refit are therefore converted and checked only once.
    """

    def __init__(self, compiled: Compiled, **arguments: Any) -> None:
        self.compiled = compiled
        parameters = compiled.source.parameters
        self._places = {parameter.name: place for place, parameter in enumerate(parameters)}
        self._given: dict[str, Any] = {}
        self._converted: list[Any] = [None] * len(parameters)
        self._set(arguments)

    def __call__(
        self, blocks: int, threads: int, shared_bytes: int = 0, /, **arguments: Any
    ) -> None:
        """Launch on the current stream, unless there are no blocks."""
        self._set(arguments)
        compiled = self.compiled
        if len(self._given) < len(self._places):
            missing = ", ".join(name for name in self._places if name not in self._given)
            raise TypeError(f"Kernel {compiled.source.name} was not given {missing}.")
        if not (
            0 <= blocks <= MOST_BLOCKS
            and 0 < threads <= MOST_THREADS
            and 0 <= shared_bytes <= compiled.most_shared_bytes
        ):
            raise ValueError(
                f"Kernel {compiled.source.name} cannot run as {blocks} blocks of {threads} threads "
                f"with {shared_bytes} bytes of shared memory."
            )
        if blocks:
            converted = tuple(self._converted)
            compiled.function((blocks,), (threads,), converted, shared_mem=shared_bytes)

    def forget(self, *names: str) -> None:
        """Let go of arrays that their owner may want to free before the next launch."""
        for name in names:
            del self._given[name]
            self._converted[self._places[name]] = None

    def _set(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name in self._given and self._given[name] is value:
                continue
            if name not in self._places:
                raise TypeError(f"Kernel {self.compiled.source.name} has no parameter {name}.")
            place = self._places[name]
            _, dtype, is_array = self.compiled.source.parameters[place]
            convert = self._array if is_array else self._scalar
            self._converted[place] = convert(name, dtype, value)
            self._given[name] = value

    def _scalar(self, name: str, dtype: np.dtype, value: Any) -> Any:
        if dtype.kind == "f":
            return dtype.type(value)
        if not abs(value) < 1 << (8 * dtype.itemsize - 1) or value != int(value):
            raise self._refusal(name, f"an {dtype}", value)
        return dtype.type(value)

    def _array(self, name: str, dtype: np.dtype, value: Any) -> Any:
        if not isinstance(value, self.compiled.array_type):
            raise self._refusal(name, "a device array", f"a {type(value).__name__}")
        if value.dtype != dtype:
            raise self._refusal(name, f"of type {dtype}", value.dtype)
        if not value.flags.c_contiguous and not name.startswith("strided_"):
            raise self._refusal(name, "C-contiguous", f"of strides {value.strides}")
        if value.size and value.device.id != self.compiled.device_index:
            wanted = f"on device {self.compiled.device_index}"
            raise self._refusal(name, wanted, f"on device {value.device.id}")
        return value

    def _refusal(self, name: str, wanted: str, found: object) -> TypeError:
        kernel = self.compiled.source.name
        return TypeError(f"Argument {name} of kernel {kernel} must be {wanted}, but is {found}.")
