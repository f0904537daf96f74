"""NVIDIA's compiler accepts every kernel, and makes of it the instructions that speed rests on."""

import re
from importlib import resources

import pytest

from .toolchain import ARCHITECTURES, compile_for, opcodes, variants, walk

VARIANTS = variants()


def test_every_kernel_file_has_a_variant():
    files = resources.files("transferboost_gpu.kernels").iterdir()

    kernels = {file.name.removesuffix(".cu") for file in files if file.name.endswith(".cu")}

    assert kernels == {source.name for source in VARIANTS.values()}


@pytest.mark.parametrize("variant", VARIANTS)
def test_kernel_compiles_with_no_spills_or_local_memory(variant):
    for architecture in ARCHITECTURES:
        _, log = compile_for(VARIANTS[variant], architecture)

        sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
        assert set(sizes) == {"0"}, log


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_round_has_native_shared_atomics_and_wide_loads(architecture):
    found = opcodes(VARIANTS["binary, largest block"], architecture)

    assert any(opcode.startswith("ATOMS.ADD") for opcode in found)
    assert not any("CAS" in opcode for opcode in found)
    assert any(re.match(r"LDG.*\.128", opcode) for opcode in found)
    assert any(re.match(r"STG.*\.128", opcode) for opcode in found)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_walk_reads_shared_memory_and_stores_four_leaves_at_once(architecture):
    found = opcodes(walk(), architecture)

    assert any(re.match(r"LDS.*\.U8", opcode) for opcode in found)
    assert any(re.match(r"LDG.*\.128", opcode) for opcode in found)
    assert not any(re.match(r"LD\b|(LDG|STG).*\.U8", opcode) for opcode in found)
