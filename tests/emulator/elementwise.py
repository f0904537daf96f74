"""Computes CuPy's own copies and ufuncs with NumPy, from the bytes of their launches."""

import ctypes
import re

import numpy as np
from numpy.lib.stride_tricks import as_strided

_INTEGERS = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
_DTYPES = {
    **{name: f"i{size}" for name, size in _INTEGERS.items()},
    **{f"unsigned {name}": f"u{size}" for name, size in _INTEGERS.items()},
    **{"signed char": "i1", "bool": "?", "float16": "f2", "float": "f4", "double": "f8"},
}
_NOT_UFUNCS = {"copy": lambda value: value, "fill": lambda value: value, "where": np.where}


def run(text, name, parameters):
    """Return whether the kernel is one that can be computed."""
    operation = name.removeprefix("cupy_").partition("__")[0]
    function = _NOT_UFUNCS.get(operation, getattr(np, operation, None))
    if operation not in _NOT_UFUNCS and not isinstance(function, np.ufunc):
        return False
    aliases = {alias: kind for kind, alias in re.findall(r"typedef ([\w ]+) (\w+);", text)}
    listed = re.search(rf"__global__ void {name}\((.*)\)", text)[1]
    *inputs, output = [
        _read(declaration, aliases, parameters[position])
        for position, declaration in enumerate(re.split(r", (?![^<]*>)", listed))
        if "CIndexer" not in declaration
    ]
    with np.errstate(all="ignore"):
        output[...] = function(*inputs)
    return True


def _read(declaration, aliases, address):
    array = re.search(r"CArray<([\w ]+), (\d+)", declaration)
    kind = array[1] if array else declaration.removeprefix("const ").rpartition(" ")[0]
    dtype = np.dtype(_DTYPES[aliases.get(kind, kind)])
    if not array:
        return np.frombuffer(ctypes.string_at(address, dtype.itemsize), dtype)[0]
    n_axes = int(array[2])
    start, _, *sizes = (ctypes.c_int64 * (2 + 2 * n_axes)).from_address(address)
    first = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(start), dtype)
    return as_strided(first, sizes[:n_axes], sizes[n_axes:])
