"""Assembles the text of one variant of a kernel from the files in ``kernels/``."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ...tracing import COMPARISONS, FUNCTIONS, OPERATORS, Program

OPTIONS = ("--std=c++17", "--fmad=false")
"""With no fused multiply-add, all variants of a kernel round a formula as NumPy does."""

_C_TYPES = {
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}
_COMMON_TYPES = {"int": "int32", "i64": "int64", "u32": "uint32", "u64": "uint64", "double": "f8"}

_EXPRESSIONS = {
    **{name: name + "({0})" for name in FUNCTIONS},
    **{name: f"{{0}} {sign} {{1}}" for name, sign in OPERATORS.items()},
    **{name: f"{{0}} {sign} {{1}} ? 1.0 : 0.0" for name, sign in COMPARISONS.items()},
    "absolute": "fabs({0})",
    "arctan": "atan({0})",
    "power": "pow({0}, {1})",
    "where": "{0} != 0.0 ? {1} : {2}",
    # fmax and fmin would drop a NaN.
    "maximum": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "minimum": "{0} < {1} || {0} != {0} ? {0} : {1}",
}


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_array: bool


@dataclass(frozen=True)
class Source:
    """A self-contained text, with the name and the parameters of its one kernel."""

    name: str
    text: str
    parameters: tuple[Parameter, ...]


def assemble(
    name: str,
    types: Mapping[str, Any],
    switches: Mapping[str, int],
    programs: Mapping[str, Program] | None = None,
) -> Source:
    """Return ``kernels/<name>.cu`` with its element types, switches and traced functions.

    The programs' constants are not part of the text, but parameters: see ``constants_of``.
    """
    dtypes = {alias: np.dtype(dtype) for alias, dtype in types.items()}
    lines = [f"typedef {_C_TYPES[dtype.name]} {alias};" for alias, dtype in dtypes.items()]
    lines += [f"#define {switch} {int(value)}" for switch, value in switches.items()]
    constants = constants_of(programs or {})
    if programs:
        lines.append("#define CONSTANT_PARAMETERS " + "".join(f", double {c}" for c in constants))
        lines.append("#define CONSTANT_ARGUMENTS " + "".join(f", {c}" for c in constants))
        lines += [_device_function(function, program) for function, program in programs.items()]

    body, declared = _read_kernel(name)
    known = {**_COMMON_TYPES, **dtypes}
    parameters = [Parameter(own, np.dtype(known[kind]), bool(star)) for kind, star, own in declared]
    parameters += [Parameter(constant, np.dtype(np.float64), False) for constant in constants]
    return Source(name, "\n".join([*lines, body]), tuple(parameters))


def constants_of(programs: Mapping[str, Program]) -> dict[str, float]:
    """Return the kernel arguments that carry the programs' constants."""
    return {
        f"{function}_c{number}": constant
        for function, program in programs.items()
        for number, constant in enumerate(program.constants)
    }


def _device_function(name: str, program: Program) -> str:
    """Render ``void name(inputs by value, outputs by reference, all constants)``."""
    parameters = [f"double x{number}" for number in range(program.n_inputs)]
    parameters += [f"double& y{number}" for number in range(len(program.outputs))]
    values = [(f"c{number}", f"{name}_c{number}") for number in range(len(program.constants))]
    values += program.render(_EXPRESSIONS)
    lines = [f"    const double {value} = {expression};" for value, expression in values]
    lines += [f"    y{number} = {value};" for number, value in enumerate(program.outputs)]
    head = f"__device__ __forceinline__ void {name}({', '.join(parameters)} CONSTANT_PARAMETERS) {{"
    return "\n".join([head, *lines, "}"])


@functools.cache
def _read_kernel(name: str) -> tuple[str, list[tuple[str, str, str]]]:
    """Return a kernel's text, and the type, star and name of each parameter that it declares."""
    text = _inline_headers(f"{name}.cu", set())
    (declarations,) = re.findall(rf"__global__ .* {name}\(([^)]*)\)", text)
    pattern = r"(?:^|,)\s*(?:const )?(\w+)(\*?) (?:__restrict__ )?(\w+)"
    return text, re.findall(pattern, declarations)


def _inline_headers(file: str, seen: set[str]) -> str:
    # CuPy keys its disk cache by the text that it is given, so a header must be part of it.
    if file in seen:
        return ""
    seen.add(file)
    text = (resources.files("transferboost_gpu.kernels") / file).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda m: _inline_headers(m[1], seen), text, flags=re.M)
