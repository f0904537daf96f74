"""The array functions that the stand-in offers. Each name and keyword also exists in CuPy 14.

None of them needs a CUDA library that the extras leave out, as ``asfortranarray`` needs cuBLAS.
"""

import numpy as np

from . import memory
from .arrays import compute, empty, empty_like_host, ndarray, refuse_host_arrays, restricted
from .streams import get_current_stream

UFUNCS = """
    abs absolute add arctan bitwise_and bitwise_or ceil copysign cos cosh divide equal exp expm1
    fabs floor floor_divide fmax fmin greater greater_equal isfinite isinf isnan less less_equal log
    log1p logaddexp logical_and logical_not logical_or maximum minimum multiply negative not_equal
    power reciprocal rint sign sin sinh sqrt square subtract tanh
"""

# Name: (keywords, how many leading arguments have to be device arrays or scalars).
FUNCTIONS = {
    **dict.fromkeys(["all", "any", "max", "min", "argmax", "argmin"], ("axis keepdims", 1)),
    **dict.fromkeys(["sum", "mean"], ("axis dtype keepdims", 1)),
    **dict.fromkeys(["zeros", "ones"], ("dtype order", 0)),
    **dict.fromkeys(["zeros_like", "ones_like", "full_like"], ("dtype", 1)),
    "arange": ("dtype", 0),
    "argsort": ("axis kind", 1),
    "ascontiguousarray": ("dtype", 1),
    "broadcast_to": ("", 1),
    "clip": ("", 3),
    "count_nonzero": ("axis", 1),
    "cumsum": ("axis dtype", 1),
    "full": ("dtype order", 0),
    "repeat": ("axis", 1),
    "searchsorted": ("side", 2),
    "sort": ("axis", 1),
    "take": ("axis", 1),
    "take_along_axis": ("axis", 2),
    "where": ("", 3),
}
JOINING = {"concatenate": "axis", "stack": "axis"}

# The size of the result depends on the values, so the host has to wait for them.
WAITING = {"bincount": "weights minlength", "flatnonzero": "", "unique": ""}

SHARED_WITH_NUMPY = """
    bool_ dtype float16 float32 float64 inf int8 int16 int32 int64 nan newaxis pi
    uint8 uint16 uint32 uint64
"""


def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray) and hasattr(a, "__cuda_array_interface__"):
        a = _from_interface(a.__cuda_array_interface__)
    if isinstance(a, ndarray):
        return compute(np.asarray, a, dtype, order)
    host = np.asarray(a, dtype, order)
    result = empty_like_host(host)
    result.set(host)
    return result


def array(obj, dtype=None, order="K"):
    return asarray(obj, dtype).copy(order=order)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def empty_like(prototype, dtype=None):
    return empty(prototype.shape, dtype or prototype.dtype)


def from_dlpack(array):
    if array.__dlpack_device__()[0] not in (2, 13):
        raise TypeError("CuPy cannot import memory that is not on a CUDA device")
    capsule = array.__dlpack__(stream=get_current_stream().ptr or 1)
    get_current_stream().wait_event(capsule.ready)
    return capsule.array[...]


def _from_interface(interface):
    if 0 in interface["shape"]:
        return empty(interface["shape"], interface["typestr"])
    allocation = memory.allocation_at(interface["data"][0])
    view = np.ndarray(
        interface["shape"],
        interface["typestr"],
        allocation.bytes,
        interface["data"][0] - allocation.address,
        interface.get("strides"),
    )
    # CuPy waits for the producer's stream, where one is named.
    allocation.uses.pop({1: 0}.get(interface.get("stream"), interface.get("stream")), None)
    return ndarray(view, allocation)


def _joining(function, keywords):
    apply = restricted(function, keywords, operands=0)

    def call(arrays, *arguments, **given):
        refuse_host_arrays(*arrays)
        return apply(arrays, *arguments, **given)

    return call


def _waiting(function, keywords):
    apply = restricted(function, keywords)

    def call(*arguments, **given):
        get_current_stream().synchronize()
        return apply(*arguments, **given)

    return call


def namespace():
    """Return the array part of the `cupy` module, by name."""
    written_out = [array, asarray, asnumpy, empty, empty_like, from_dlpack, ndarray]
    return {
        **{name: getattr(np, name) for name in SHARED_WITH_NUMPY.split()},
        **{name: restricted(getattr(np, name), "out dtype", 2) for name in UFUNCS.split()},
        **{name: restricted(getattr(np, name), *rule) for name, rule in FUNCTIONS.items()},
        **{name: _joining(getattr(np, name), words) for name, words in JOINING.items()},
        **{name: _waiting(getattr(np, name), words) for name, words in WAITING.items()},
        **{member.__name__: member for member in written_out},
    }
