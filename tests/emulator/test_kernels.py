"""Correct kernels give the right result and raise no alarm; each planted fault is caught."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.emulator import KernelFault, cupy

HISTOGRAM = """
extern "C" __global__ void __launch_bounds__(256) histogram(
    const unsigned char* __restrict__ leaf, int n_rows, unsigned* totals, unsigned* ticket,
    unsigned* result) {
  extern __shared__ __align__(16) unsigned counts[];
  __shared__ bool is_last;
  if (threadIdx.x < 8) counts[threadIdx.x] = 0;
  __syncthreads();  // zeroed
  for (int row = blockIdx.x * blockDim.x + threadIdx.x; row < n_rows; row += gridDim.x * blockDim.x)
    atomicAdd(&counts[leaf[row]], 1u);
  __syncthreads();  // counted
  if (threadIdx.x < 8) atomicAdd(&totals[threadIdx.x], counts[threadIdx.x]);
  __threadfence();
  __syncthreads();  // flushed
  if (threadIdx.x == 0) is_last = atomicAdd(ticket, 1u) == gridDim.x - 1;
  __syncthreads();
  if (is_last && threadIdx.x < 8) result[threadIdx.x] = totals[7 - threadIdx.x];
  if (is_last && threadIdx.x == 0) *ticket = 0;
}
"""
LEAVES = np.random.default_rng(0).integers(8, size=1000, dtype=np.uint8)
EXPECTED = np.bincount(LEAVES)[::-1].tolist()

VISIBLE_RACES = {
    "no barrier after zeroing": ("__syncthreads();  // zeroed", ""),
    "no barrier before the flush": ("__syncthreads();  // counted", ""),
}
HIDDEN_RACES = {
    "plain shared add": ("atomicAdd(&counts[leaf[row]], 1u)", "counts[leaf[row]] += 1"),
    "plain global add": ("atomicAdd(&totals[threadIdx.x], ", "totals[threadIdx.x] += ("),
    "no fence": ("__threadfence();", ""),
    "no barrier before the ticket": ("__syncthreads();  // flushed", ""),
}


def plant(old, new):
    assert HISTOGRAM.count(old) == 1
    return HISTOGRAM.replace(old, new)


def histogram(code=HISTOGRAM, n_rows=LEAVES.size, shared_mem=32):
    totals, ticket, result = (cupy.zeros(size, "uint32") for size in (8, 1, 8))
    arguments = cupy.asarray(LEAVES), np.int32(n_rows), totals, ticket, result
    cupy.RawKernel(code, "histogram")((3,), (64,), arguments, shared_mem=shared_mem)
    return result.tolist()


def run(body, n_threads=64, n_blocks=1):
    """Run statements that see `int* out` and the thread's number `t`."""
    code = f'extern "C" __global__ void kernel(int* out) {{ int t = threadIdx.x;\n{body}\n}}'
    out = cupy.zeros(n_threads, "int32")
    cupy.RawKernel(code, "kernel")((n_blocks,), (n_threads,), (out,))
    return out.tolist()


@pytest.mark.parametrize("check_races", [False, True])
def test_correct_kernel_gives_the_right_result_in_any_order(emulated, check_races):
    emulated.check_races = check_races
    assert [histogram() for _ in range(5)] == [EXPECTED] * 5
    assert emulated.launches == {"histogram": 5}


def test_one_fence_after_a_barrier_publishes_the_whole_block(emulated):
    emulated.check_races = True
    code = plant(
        "__threadfence();\n  __syncthreads();",
        "__syncthreads(); if (!threadIdx.x) __threadfence();",
    )
    assert histogram(code) == EXPECTED


def test_portable_fibers_give_the_same_result(emulated):
    emulated.portable_fibers = True
    assert histogram() == EXPECTED


def test_python_threads_can_launch_at_once(emulated):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: histogram(), range(40))) == [EXPECTED] * 40


def test_order_of_threads_follows_the_seed(emulated):
    def order(seed):
        emulated.reset_counters()
        emulated.seed = seed
        return run("__shared__ int n; n = 0; __syncthreads(); out[t] = atomicAdd(&n, 1);")

    assert sorted(order(1)) == list(range(64))
    assert order(1) == order(1) != order(2)


@pytest.mark.parametrize("fault", VISIBLE_RACES)
def test_missing_barrier_gives_a_wrong_result(emulated, fault):
    emulated.check_races = False
    assert histogram(plant(*VISIBLE_RACES[fault])) != EXPECTED


@pytest.mark.parametrize("fault", VISIBLE_RACES | HIDDEN_RACES)
def test_race_checker_names_the_lines_of_a_race(emulated, fault):
    emulated.check_races = True
    with pytest.raises(KernelFault, match=r"data race.*kernel.cu:\d+.*kernel.cu:\d+"):
        histogram(plant(*(VISIBLE_RACES | HIDDEN_RACES)[fault]))


def test_warp_barrier_orders_only_its_own_warp(emulated):
    emulated.check_races = True
    body = "__shared__ int s[64]; s[t] = t; __syncwarp(); out[t] = s[t ^ %d];"
    assert run(body % 1) == [t ^ 1 for t in range(64)]
    with pytest.raises(KernelFault, match="data race"):
        run(body % 32)


def test_race_checker_sees_vector_accesses(emulated):
    emulated.check_races = True
    with pytest.raises(KernelFault, match="data race"):
        run("if (t) out[t] = 1; else { uint4 v = *(uint4*)out; out[0] = v.x; }")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (t) __syncthreads();", "divergent barrier"),
        ("if (t) __syncthreads();\nelse __syncthreads();", "divergent barrier"),
        ("if (t) __syncwarp(); __syncthreads();", "deadlock"),
        ("out[t] = out[t + 64];", "out of bounds"),
        ("out[t - 64] = 1;", "out of bounds"),
        ("__shared__ int s[63]; s[t] = t; out[t] = s[t];", "out of bounds"),
        ("out[t] = ((const uint2*)(out + 1))->x;", "misaligned"),
    ],
)
def test_fault_is_reported_and_the_next_launch_works(emulated, body, message):
    with pytest.raises(KernelFault, match=message):
        run(body)
    assert histogram() == EXPECTED


def test_overrun_of_dynamic_shared_memory_is_caught(emulated):
    for shared_mem in (16, 28):
        with pytest.raises(KernelFault, match="out of bounds"):
            histogram(shared_mem=shared_mem)


def test_race_checker_catches_a_read_one_byte_past_an_array(emulated):
    emulated.check_races = True
    with pytest.raises(KernelFault, match=r"out of bounds: read at kernel\.cu"):
        histogram(n_rows=LEAVES.size + 1)


def test_shared_memory_is_poisoned_for_each_block(emulated):
    body = "__shared__ int s[64]; atomicAdd(&out[t], s[t] == 0x7B7B7B7B); s[t] = 0;"
    assert run(body, n_blocks=3) == [3] * 64
    assert histogram(plant("counts[threadIdx.x] = 0;", ";")) != EXPECTED


@pytest.mark.parametrize("check_races", [False, True])
def test_votes_and_shuffles(emulated, check_races):
    emulated.check_races = check_races
    body = """
      int sum = t, lane = t % 32;
      for (int by = 16; by; by /= 2) sum += __shfl_down_sync(~0u, sum, by);
      out[t] = (__shfl_sync(~0u, sum, 0) == (t < 32 ? 496 : 1520))
          + (__shfl_up_sync(~0u, 0.5 * t, 1) == 0.5 * (lane ? t - 1 : t))
          + (__shfl_xor_sync(~0u, -t, 5) == -(t ^ 5))
          + (__ballot_sync(~0u, t % 2) == 0xAAAAAAAA)
          + (__match_any_sync(~0u, t / 8) == 255u << lane / 8 * 8)
          + (__reduce_max_sync(lane < 16 ? 0xFFFF : 0xFFFF0000, t) == (t | 15))
          + (__syncthreads_count(t < 5) == 5) + __syncthreads_or(t == 9) + !__syncthreads_and(t);
    """
    assert run(body) == [9] * 64


def test_intrinsics(emulated):
    body = """
      int i = 0;
      out[i++] = __byte_perm(0x33221100, 0x77665544, 0x0527);
      out[i++] = __funnelshift_l(0xF0000000, 1, 36);
      out[i++] = __clz(0);
      out[i++] = __double2hiint(__hiloint2double(0x3FF00000, 7) * 2);
      out[i++] = __double2int_rn(2.5);
      out[i++] = __double2int_rz(1e30);
      out[i++] = min(-1, 2) + max(3, 4);
    """
    code = f'extern "C" __global__ void kernel(int* out) {{ {body} }}'
    out = cupy.empty(7, "int32")
    cupy.RawKernel(code, "kernel")((1,), (1,), (out,))
    assert out.tolist() == [0x00552277, 0x1F, 32, 0x40000000, 2, 2**31 - 1, 3]


SCALE = """
struct Line { double slope; int offset; };
extern "C" __global__ void scale(const T* strided_in, int step, Line line, T* out) {
  int at = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  out[at] = strided_in[at * step] * line.slope + line.offset;
}
"""
LINE = np.array([(2.0, 1)], np.dtype([("slope", "f8"), ("offset", "i4")], align=True))


def scale(grid=(2, 2), block=(2,), shared_mem=0, **changed):
    arguments = {
        "strided_in": cupy.arange(16, dtype="float32")[::-2],
        "step": np.int32(-2),
        "line": LINE,
        "out": cupy.empty(8, "float32"),
    } | changed
    kernel = cupy.RawKernel(SCALE, "scale", ("-DT=float",))
    kernel(grid, block, tuple(arguments.values()), shared_mem=shared_mem)
    return arguments["out"].tolist()


def test_structs_go_by_value_and_a_named_parameter_takes_a_view(emulated):
    assert scale() == [31, 27, 23, 19, 15, 11, 7, 3]


def test_wrong_arguments_are_refused(emulated):
    for changed, message in [
        ({"step": -2}, "by value as int64"),
        ({"step": np.float32(-2)}, "by value as float32"),
        ({"line": np.zeros(1, "f8,i4")}, "takes struct"),
        ({"out": cupy.empty(8)}, "float64 device array"),
        ({"out": np.empty(8, "float32")}, "host ndarray"),
        ({"out": np.empty(1, "float32")}, "takes a pointer"),
        ({"out": cupy.empty(16, "float32")[::2]}, "strided view"),
        ({"extra": np.int32(0)}, "4 arguments, not 5"),
    ]:
        with pytest.raises(TypeError, match=message):
            scale(**changed)
    assert not emulated.launches


@pytest.mark.parametrize(
    "launch",
    [{"grid": (0,)}, {"grid": (1, 65536)}, {"block": (64, 32)}, {"shared_mem": 48 * 1024 + 1}],
)
def test_launch_outside_the_limits_is_refused(emulated, launch):
    with pytest.raises(KernelFault, match="invalid launch"):
        scale(**launch)


def test_large_shared_memory_needs_the_attribute_and_has_a_limit(emulated):
    kernel = cupy.RawKernel(HISTOGRAM, "histogram")
    limit = emulated.properties["sharedMemPerBlockOptin"]
    kernel.max_dynamic_shared_size_bytes = limit - kernel.shared_size_bytes
    with pytest.raises(KernelFault, match="over the limit"):
        kernel.max_dynamic_shared_size_bytes = limit


def test_standard_headers_are_missing_as_in_nvrtc(emulated):
    with pytest.raises(cupy.cuda.compiler.CompileException, match=r"stdint\.h"):
        cupy.RawKernel("#include <stdint.h>\n" + HISTOGRAM, "histogram").compile()
