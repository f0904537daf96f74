"""Compiles a traced formula to a vectorised loop over a block of rows."""

import contextlib
import functools
import hashlib
import sys
import threading
import types
from typing import Any

import numba
import numpy as np

from ...arrays import Host
from ...tracing import COMPARISONS, FUNCTIONS, OPERATORS, Program
from .compiling import CACHE, cached

BLOCK = 512
"""Rows at a time. A formula's inputs, then its outputs, lie this far apart in one work array."""

_TEMPLATES = {
    **{name: f"math.{name}({{0}})" for name in FUNCTIONS},
    **{name: f"maths.{name}({{0}})" for name in ("exp", "log", "log1p")},
    **{name: f"{{0}} {sign} {{1}}" for name, sign in OPERATORS.items()},
    **{name: f"1.0 if {{0}} {sign} {{1}} else 0.0" for name, sign in COMPARISONS.items()},
    "floor": "numpy.floor({0})",
    "absolute": "abs({0})",
    "arctan": "math.atan({0})",
    "power": "math.pow({0}, {1})",
    "where": "{1} if {0} != 0 else {2}",
    "maximum": "{0} if ({0} > {1}) | ({0} != {0}) else {1}",
    "minimum": "{0} if ({0} < {1}) | ({0} != {0}) else {1}",
}

_LOCK = threading.Lock()


def compile_formula(program: Program) -> tuple[int, Host]:
    """Return the address of ``formula(work, constants, n_rows)`` and its constants, for
    ``lanes.call_formula``."""
    results = enumerate(program.outputs, program.n_inputs)
    lines = [
        "import math, numpy",
        f"from {__package__} import maths",
        "def formula(work, constants, n_rows):",
        *(f"    c{number} = constants[{number}]" for number in range(len(program.constants))),
        "    for row in range(n_rows):",
        *(f"        x{slot} = work[{slot * BLOCK} + row]" for slot in range(program.n_inputs)),
        *(f"        {name} = {expression}" for name, expression in program.render(_TEMPLATES)),
        *(f"        work[{slot * BLOCK} + row] = {name}" for slot, name in results),
    ]
    with _LOCK:
        address = int(_compile("\n".join(lines) + "\n").address)
    return address, np.array(program.constants, np.float64)


@functools.cache
def _compile(text: str) -> Any:
    # Numba caches only functions that stand in a file.
    digest = hashlib.sha256(text.encode()).hexdigest()[:24]
    module = types.ModuleType(f"transferboost_gpu_formula_{digest}")
    path = CACHE / f"formula_{digest}.py"
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(text)
    sys.modules[module.__name__] = module
    exec(compile(text, path, "exec"), vars(module))
    numbers = numba.types.CPointer(numba.float64)
    signature = numba.void(numbers, numbers, numba.intp)
    return cached(functools.partial(numba.cfunc, signature), module.formula)
