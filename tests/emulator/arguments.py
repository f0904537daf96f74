"""Checks a launch's arguments against the kernel's parameters, which CuPy does not."""

import ctypes
import itertools
import re

import numpy as np

from .arrays import check_device, ndarray


class Parameter(ctypes.Structure):
    """A parameter's type or, for a pointer, its target's. Mirrors native/entry.h."""

    _fields_ = (
        ("kind", ctypes.c_char),
        ("size", ctypes.c_uint),
        ("is_const", ctypes.c_bool),
        ("is_pointer", ctypes.c_bool),
    )

    def describes(self, dtype):
        kind = self.kind.decode()
        # Signed sums are added with CUDA's unsigned atomics, so a pointer may differ in sign.
        same_kind = kind == dtype.kind or (self.is_pointer and {kind, dtype.kind} == {"i", "u"})
        return same_kind and self.size == dtype.itemsize

    def __str__(self):
        name = "struct" if self.kind == b"V" else np.dtype(f"{self.kind.decode()}{self.size}").name
        return f"a pointer to {name}" if self.is_pointer else f"{name} ({self.size} bytes)"


def read_parameters(library):
    library.emulated_parameters.restype = ctypes.POINTER(Parameter)
    listed = iter(library.emulated_parameters())
    return list(itertools.takewhile(lambda parameter: parameter.kind != b"\0", listed))


def strided_positions(code, name):
    """Return the positions of the parameters named `strided_...`, which may be given any view."""
    code = re.sub(r"//.*|/\*[\s\S]*?\*/", "", code)
    declaration = re.search(rf"\b{re.escape(name)}\s*\(([^)]*)\)", code)
    parameters = declaration[1].split(",") if declaration else []
    return {position for position, text in enumerate(parameters) if "strided_" in text}


def pack(argument, parameter, may_be_strided):
    """Return the argument's bytes as CuPy would pass them, or raise TypeError."""
    if isinstance(argument, ndarray):
        check_device(argument)
        untyped = parameter.kind == b"V" or not argument.size
        if not parameter.is_pointer or not (untyped or parameter.describes(argument.dtype)):
            raise TypeError(f"is a {argument.dtype} device array, but the kernel takes {parameter}")
        if not (may_be_strided or argument._view.flags.c_contiguous):
            raise TypeError("is a strided view, but a kernel gets only its address")
        return np.array(argument._address, np.uint64)
    if not isinstance(argument, int | float | np.generic | np.ndarray) or np.size(argument) != 1:
        raise TypeError(f"is a host {type(argument).__name__}, which a kernel cannot be given")
    value = np.array(argument)
    if parameter.is_pointer or not parameter.describes(value.dtype):
        raise TypeError(f"goes by value as {value.dtype}, but the kernel takes {parameter}")
    return value
