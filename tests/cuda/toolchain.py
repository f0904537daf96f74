"""NVIDIA's compiler and disassembler, which need no GPU, and the variants to give them."""

import functools
import importlib.metadata
import itertools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from transferboost_gpu.backends.cuda import LaunchShapes
from transferboost_gpu.backends.cuda.binner import dense_source, sparse_source
from transferboost_gpu.backends.cuda.leaves import add_source, name_source
from transferboost_gpu.backends.cuda.nodes import COMPACT, WIDE, NodeFormat
from transferboost_gpu.backends.cuda.solver import solve_source, trace_rule
from transferboost_gpu.backends.cuda.sources import OPTIONS
from transferboost_gpu.backends.cuda.summer import block_sizes, finish_source, sum_source
from transferboost_gpu.backends.cuda.walker import walk_source
from transferboost_gpu.leaf_rule import LeafRule
from transferboost_gpu.losses import builtin_loss
from transferboost_gpu.objectives import Objective
from transferboost_gpu.tracing import trace

ARCHITECTURES = [75, 80, 90, 100, 120]

U1, U2, U4, F4, F8 = map(np.dtype, ["u1", "u2", "u4", "f4", "f8"])
_SHAPES = LaunchShapes()


def _lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def load_nvrtc():
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except Exception as error:  # whichever CuPy's library loader raises
        _lacking(f"NVRTC cannot be loaded: {error}")
    return nvrtc


@functools.cache
def compile_for(source, architecture):
    """Return the binary and the compiler's log, with the options that CuPy would use."""
    nvrtc = load_nvrtc()
    if architecture not in nvrtc.getSupportedArchs():
        _lacking(f"NVRTC {nvrtc.getVersion()} does not know sm_{architecture}")
    program = nvrtc.createProgram(source.text, f"{source.name}.cu", [], [])
    options = [*OPTIONS, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    try:
        nvrtc.compileProgram(program, options)
        # CuPy takes the binary for a C string, and drops its last byte.
        return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program).replace("\0", "")
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program), pytrace=False)
    finally:
        nvrtc.destroyProgram(program)


def disassemble(source, architecture):
    binary, _ = compile_for(source, architecture)
    try:
        files = importlib.metadata.files("nvidia-cuda-nvdisasm")
    except importlib.metadata.PackageNotFoundError:
        _lacking("nvidia-cuda-nvdisasm is not installed")
    tool = next(file.locate() for file in files if file.stem == "nvdisasm")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(binary)
        return subprocess.run([tool, "-c", path], capture_output=True, text=True, check=True).stdout


def opcodes(source, architecture):
    return re.findall(r"\*/\s+(?:@!?U?P\w+\s+)?([A-Z][\w.]+)", disassemble(source, architecture))


def walk(code=U1, leaf=U1, node=COMPACT, categorical=False, codes=True, nodes=True):
    return walk_source(code, leaf, node, categorical, codes, nodes, _SHAPES.walk_threads)


def round_of(
    name, one_tree=True, shared=True, weighted=False, leaf=U1, label=F8, score=False, block=-1
):
    """By default in the smallest block, to which a round falls back if larger ones spill."""
    loss = builtin_loss(Objective(name), "xgboost", 3)
    function = (lambda xp, m, y: (loss.value(xp, m, y), 1.0)) if score else loss.gradient
    program = trace(function, 2)
    return sum_source(
        program,
        leaf,
        label,
        threads=block_sizes(_SHAPES, one_tree)[block],
        one_tree=one_tree,
        shared_sums=shared,
        weighted=weighted,
        softmax=name == "softmax",
    )


def _solve(path_smooth):
    rule = LeafRule(None, None, None, None, np.zeros(1), 0.1, 0.7, path_smooth)
    return solve_source(trace_rule(rule))


def _switches(*names):
    for values in itertools.product([True, False], repeat=len(names)):
        chosen = dict(zip(names, values, strict=True))
        yield " ".join(name if on else f"no-{name}" for name, on in chosen.items()), chosen


def variants():
    """Every combination of each kernel's switches, every element type, and every loss."""
    found = {"finish_sums": finish_source(), "solve": _solve(0.0), "solve_top_down": _solve(1.0)}
    for value, code in [(F4, U1), (F8, U2), (F8, U4)]:
        found[f"bin_dense {value} {code}"] = dense_source(value, code)
        found[f"bin_sparse {value} {code}"] = sparse_source(value, code)
    for leaf, many_outputs in [(U1, False), (U2, True), (U4, True)]:
        found[f"add_leaves {leaf}"] = add_source(leaf, many_outputs)
        found[f"name_leaves {leaf}"] = name_source(leaf)

    for name, chosen in _switches("categorical", "codes", "nodes"):
        found[f"walk {name}"] = walk(**chosen)
    found["walk uint16"] = walk(U2, U2, WIDE, categorical=True)
    found["walk uint32"] = walk(U4, U4, NodeFormat(8, 17, 2), True, codes=False, nodes=False)

    for name, chosen in _switches("one_tree", "shared", "weighted"):
        found[f"binary {name}"] = round_of("binary", label=U1, **chosen)
    for name, chosen in _switches("shared", "weighted"):
        found[f"softmax {name}"] = round_of("softmax", one_tree=False, label=U1, **chosen)
    found["binary, largest block"] = round_of("binary", label=U1, block=0)
    found["squared, largest block"] = round_of("squared", label=F4, block=0)
    found["squared uint16"] = round_of("squared", leaf=U2, label=F4)
    found["squared uint32"] = round_of("squared", leaf=U4, shared=False)
    losses = "poisson gamma tweedie huber pseudo_huber fair squared_log quantile"
    for name in losses.split():
        found[name] = round_of(name, weighted=True)
    for name in ["binary", "tweedie"]:
        found[f"{name} score"] = round_of(name, weighted=True, score=True)
    return found
