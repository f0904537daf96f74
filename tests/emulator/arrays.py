"""The stand-in's array, which NumPy cannot mistake for one of its own."""

import math
import operator
from types import SimpleNamespace

import numpy as np

from . import memory
from .state import lock, machine
from .streams import Device, current_device, enqueue, get_current_stream

METHODS = {
    **dict.fromkeys(["all", "any", "max", "min", "argmax", "argmin"], "axis keepdims"),
    **dict.fromkeys(["sum", "mean"], "axis dtype keepdims"),
    **dict.fromkeys(["copy", "ravel", "reshape"], "order"),
    "astype": "dtype order copy",
    "cumsum": "axis dtype",
    "squeeze": "axis",
    "take": "axis",
    "transpose": "",
    "view": "dtype",
}
"""The array methods that NumPy computes, with the keywords that they accept."""


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, view, allocation):
        self._view, self._memory = view, allocation
        self._address = view.__array_interface__["data"][0] if view.size else 0

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __repr__(self):
        return f"emulated {self._view!r}"

    def __len__(self):
        return len(self._view)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    @property
    def T(self):
        return self.transpose()

    @property
    def device(self):
        return Device(self._memory.device_id)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._address, mem=self._memory)

    @property
    def flags(self):
        flags = self._view.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def __getitem__(self, key):
        key = _index(key)
        return compute(lambda view, *parts: view[parts], self, *key)

    def __setitem__(self, key, value):
        refuse_host_arrays(value)
        compute(
            lambda view, new, *parts: view.__setitem__(parts, new),
            self,
            value,
            *_index(key),
            changes=self._part(key),
        )

    def _part(self, key):
        """Return the view that an index reaches, or the whole array where it is no view."""
        parts = key if isinstance(key, tuple) else (key,)
        return (
            self
            if any(isinstance(part, ndarray | np.ndarray | list) for part in parts)
            else self[key]
        )

    def fill(self, value):
        self[...] = value

    def set(self, arr):
        _check_copy(self, arr)
        if not self._view.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        enqueue(writes=[self], pinned=arr if arr.flags.forc and memory.is_pinned(arr) else None)
        self._view[...] = arr
        with lock:
            machine.uploaded_bytes += arr.nbytes

    def get(self, order="C", out=None):
        if out is None:
            out = np.empty_like(self._view, order=order, subok=False)
        _check_copy(self, out)
        if not out.flags.forc:
            raise RuntimeError("`out` cannot be specified when copying to non-contiguous ndarray")
        enqueue(reads=[self])
        get_current_stream().synchronize()
        out[...] = self._view
        with lock:
            machine.downloaded_bytes += out.nbytes
        return out

    @property
    def __cuda_array_interface__(self):
        interface = self._view.__array_interface__
        return {
            **{key: interface[key] for key in ("shape", "typestr", "descr", "strides")},
            "data": (self._address, False),
            "stream": get_current_stream().ptr or 1,
            "version": 3,
        }

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        # Not a real capsule, so that only the stand-in's `from_dlpack` can open it.
        return SimpleNamespace(array=self, ready=get_current_stream().record())

    def __dlpack_device__(self):
        return 2, self._memory.device_id


def _check_copy(array, host):
    if not isinstance(host, np.ndarray):
        raise TypeError("Only a numpy.ndarray can be copied to or from a cupy.ndarray")
    if host.dtype != array.dtype:
        raise TypeError(f"A {host.dtype} array cannot be copied to or from a {array.dtype} array")
    if host.shape != array.shape:
        raise ValueError(f"Shape mismatch: {host.shape} on the host, {array.shape} on the device")


def _index(key):
    """Return a tuple that always gives an array, as a 0-d view where NumPy would give a scalar."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
        get_current_stream().synchronize()  # The result's size depends on the mask.
    return parts if any(part is Ellipsis for part in parts) else (*parts, Ellipsis)


def empty(shape, dtype=float, order="C"):
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or not dtype.isnative or dtype.char in "gG":
        raise ValueError(f"Unsupported dtype {dtype}")
    shape = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    if min(shape, default=0) < 0:
        raise ValueError("Negative dimensions are not allowed")
    allocation = memory.allocate(math.prod(shape) * dtype.itemsize)
    return ndarray(allocation.bytes.view(dtype).reshape(shape, order=order), allocation)


def empty_like_host(host):
    return empty(host.shape, host.dtype, "F" if np.isfortran(host) else "C")


def refuse_host_arrays(*values):
    for value in values:
        if isinstance(value, np.ndarray | list | tuple | range):
            raise TypeError(f"Unsupported type {type(value)}: an array has to be on the device")


def check_device(array):
    if array._memory.device_id != current_device():
        raise ValueError(f"The array is on device {array.device.id}, not on the current device")


def _unwrap(value, found):
    if type(value) in (list, tuple):
        return type(value)(_unwrap(item, found) for item in value)
    if isinstance(value, ndarray):
        found.append(value)
        return value._view
    return value


def compute(function, *arguments, changes=None, **keywords):
    """Apply a NumPy function to device arrays, and return its result on the device."""
    inputs = []
    keywords = {name: _unwrap(value, inputs) for name, value in keywords.items()}
    with np.errstate(all="ignore"):  # A GPU warns of nothing.
        result = function(*_unwrap(arguments, inputs), **keywords)

    if changes is None:
        for source in inputs:
            if result is source._view:
                return source
            if isinstance(result, np.ndarray) and result.base is source._memory.bytes.base:
                return ndarray(result, source._memory)
        result = np.asarray(result)
        output = empty_like_host(result)
        output._view[...] = result
    else:
        output = changes
        inputs = [source for source in inputs if source._memory is not changes._memory]
    for array in (*inputs, output):
        check_device(array)
    enqueue(inputs, [output])
    with lock:
        machine.array_operations += 1
    return output


def restricted(function, keywords, operands=1):
    """Wrap a NumPy function whose first `operands` arguments must not be host arrays."""
    allowed = frozenset(keywords.split())

    def call(*arguments, **given):
        if unknown := given.keys() - allowed:
            raise TypeError(
                f"{function.__name__}() has no keyword {min(unknown)!r} in the stand-in"
            )
        refuse_host_arrays(*arguments[:operands], given.get("out"), given.get("weights"))
        return compute(function, *arguments, changes=given.get("out"), **given)

    return call


def _add_operator(name, ufunc):
    apply = restricted(ufunc, "out", operands=2)
    setattr(ndarray, f"__{name}__", lambda self, *other: apply(self, *other))
    if ufunc.nin == 2 and name not in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(ndarray, f"__r{name}__", lambda self, other: apply(other, self))
        setattr(ndarray, f"__i{name}__", lambda self, other: apply(self, other, out=self))


def _add_download(name):
    setattr(ndarray, name, lambda self, *arguments: getattr(self.get(), name)(*arguments))


for _name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_view.{_name}")))
for _name, _keywords in METHODS.items():
    setattr(ndarray, _name, restricted(getattr(np.ndarray, _name), _keywords))
for _name in ("__bool__", "__int__", "__float__", "__format__", "item", "tolist"):
    _add_download(_name)
for _name, _ufunc in {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}.items():  # fmt: skip
    _add_operator(_name, _ufunc)
