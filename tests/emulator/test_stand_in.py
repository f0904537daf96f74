"""The stand-in refuses what CuPy refuses, and keeps honest accounts of memory and waiting."""

import inspect
import operator
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from tests import emulator
from tests.emulator import KernelFault, arrays, cupy, functions, modules


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def keywords_of(function):
    """Return a function's parameter names, from its docstring if it is compiled."""
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        first_line = function.__doc__.splitlines()[0]
        return set(first_line.translate(str.maketrans("(),=", "    ")).split())


def test_every_name_exists_in_real_cupy():
    real = SimpleNamespace(cupy=pytest.importorskip("cupy"))
    assert real.cupy is not cupy
    for module, contents in modules.CONTENTS.items():
        assert contents.keys() <= set(dir(operator.attrgetter(module)(real))), module
    for name in ["ndarray", "RawKernel", "cuda.Stream", "cuda.Event", "cuda.MemoryPool"]:
        find = operator.attrgetter(name)
        assert public(find(cupy)) <= public(find(real.cupy)), name


def test_every_keyword_exists_in_real_cupy():
    real = pytest.importorskip("cupy")
    allowed = {name: words for name, (words, _) in functions.FUNCTIONS.items()}
    allowed |= functions.JOINING | functions.WAITING
    allowed |= {f"ndarray.{name}": words for name, words in arrays.METHODS.items()}
    for name in [
        "array",
        "asarray",
        "asnumpy",
        "empty",
        "empty_like",
        "ndarray.get",
        "ndarray.set",
    ]:
        allowed[name] = " ".join(keywords_of(operator.attrgetter(name)(cupy)))
    for name, words in allowed.items():
        assert set(words.split()) <= keywords_of(operator.attrgetter(name)(real)), name


def test_installing_is_undone():
    before = sys.modules.get("cupy")
    with emulator.installed():
        import cupy as imported
        import cupy.cuda.runtime as runtime

        assert imported is cupy and runtime is cupy.cuda.runtime
    assert sys.modules.get("cupy") is before


@pytest.mark.parametrize(
    "mistake",
    [
        np.asarray,
        np.exp,
        lambda a: a + np.ones(3),
        lambda a: np.ones(3) + a,
        lambda a: cupy.maximum(a, [1, 2, 3]),
        lambda a: cupy.where(a > 1, np.ones(3), 0),
        lambda a: cupy.concatenate([a, np.ones(3)]),
        lambda a: cupy.argsort(a, stable=True),
        lambda a: a.sum(initial=0),
        lambda a: a.set(np.ones(3, "float32")),
        lambda a: a.__setitem__(slice(2), np.ones(2)),
    ],
)
def test_what_only_numpy_allows_is_refused(emulated, mistake):
    with pytest.raises(TypeError):
        mistake(cupy.ones(3))


def test_views_share_memory_and_results_do_not(emulated):
    whole = cupy.zeros((2, 3), "int32")
    copy = whole.astype("int32")
    whole[1].fill(2)
    whole.T[0] += 1
    whole.reshape(-1).view("uint32")[2] = 7
    whole[cupy.asarray([1]), 1] = 5
    assert whole.tolist() == [[1, 0, 7], [3, 5, 2]]
    assert not copy.any()
    assert whole[1].data.ptr == whole.data.ptr + 12
    assert whole.data.ptr % 256 == 0


def test_new_memory_is_poisoned(emulated):
    cupy.zeros(4, "uint8")
    assert cupy.empty(4, "uint8").tolist() == [0x7B] * 4


def test_reduction_stays_on_the_device_until_the_host_looks(emulated):
    total = (cupy.arange(4) * 2)[1:].sum()
    assert isinstance(total, cupy.ndarray)
    assert (emulated.array_operations, emulated.host_waits) == (3, 0)
    assert float(total) == 12
    assert emulated.host_waits == 1


def test_pool_keeps_memory_until_it_is_told_to_free_it(emulated):
    pool, before = cupy.cuda.MemoryPool(), emulator.held_bytes()
    emulated.capacity = before + 4096
    live = emulated.live_bytes
    with cupy.cuda.using_allocator(pool.malloc):
        view = cupy.empty(3000, "uint8")[:1]
        assert (pool.used_bytes(), cupy.cuda.runtime.memGetInfo()[0]) == (3072, 1024)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            cupy.empty(2000, "uint8")
    del view
    assert (pool.used_bytes(), pool.free_bytes()) == (0, 3072)
    assert emulated.peak_bytes == live + 3072
    pool.free_all_blocks()
    assert emulator.held_bytes() <= before


def test_array_of_another_device_is_refused(emulated):
    emulated.n_devices = 2
    with cupy.cuda.Device(1):
        other = cupy.ones(1)
    with pytest.raises(ValueError, match="device 1"):
        cupy.exp(other)


def test_streams_that_share_memory_need_an_event(emulated):
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    with first:
        values = cupy.empty(4)
        values[:2].fill(1)
    with second:
        values[2:].fill(2)
        with pytest.raises(KernelFault, match="two streams"):
            values.sum()
        second.wait_event(first.record())
        assert float(values.sum()) == 6


def test_null_stream_is_ordered_with_blocking_streams_only(emulated):
    values = cupy.ones(4)
    with cupy.cuda.Stream():
        values += 1
    values += 1
    with cupy.cuda.Stream(non_blocking=True):
        with pytest.raises(KernelFault, match="two streams"):
            values.get()
        cupy.cuda.Stream.null.synchronize()
        assert values.tolist() == [3] * 4


def test_pinned_memory_may_be_reused_only_after_waiting(emulated):
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(32), "float64", 4)
    values, stream = cupy.empty(4), cupy.cuda.get_current_stream()
    values.set(pinned)
    stream.record().synchronize()
    pinned[:] = 1
    values.set(pinned)
    pinned[:] = 2
    with pytest.raises(KernelFault, match="pinned"):
        stream.synchronize()


def test_foreign_arrays_are_imported_without_a_copy(emulated):
    view = cupy.arange(12).reshape(3, 4)[::-1, 1::2]
    by_interface = SimpleNamespace(__cuda_array_interface__=view.__cuda_array_interface__)
    for imported in (cupy.asarray(by_interface), cupy.from_dlpack(view)):
        assert imported[1:].data.ptr == view[1:].data.ptr
        assert imported.tolist() == [[9, 11], [5, 7], [1, 3]]
