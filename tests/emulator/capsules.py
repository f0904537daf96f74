"""Replaces the C functions that one Cython module exports to others with Python functions."""

import ctypes
import sysconfig
from pathlib import Path

from . import build

_INCLUDE = Path(sysconfig.get_paths()["include"])

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


def why_unavailable():
    if not (_INCLUDE / "Python.h").exists():
        return "the mock driver needs Python's C headers"
    return build.why_unavailable()


def replace_functions(module, functions):
    """Only modules that are imported afterwards call the replacements from C."""
    exported = module.__pyx_capi__
    # Versions differ in what they export.
    functions = {name: function for name, function in functions.items() if name in exported}
    signatures = {name: _capsule_name(exported[name]) for name in functions}
    lines = ["#include <Python.h>"]
    lines += [_forwarder(name, ctypes.string_at(own).decode()) for name, own in signatures.items()]
    library = ctypes.PyDLL(
        str(build.library([f"-I{_INCLUDE}", "-x", "c++", "-"], "\n".join(lines)))
    )
    for name, function in functions.items():
        setattr(module, name, function)  # which also keeps it alive
        ctypes.py_object.in_dll(library, f"python_{name}").value = function
        exported[name] = _new_capsule(library[f"forward_{name}"], signatures[name], None)


def _forwarder(name, signature):
    """Write a C function that calls Python's. A ctypes callback would swallow its exceptions."""
    result, _, listed = signature.removesuffix(")").partition("(")
    types = [kind for kind in listed.split(", ") if kind != "void" and "__pyx" not in kind]
    parameters = ", ".join(f"{kind} a{number}" for number, kind in enumerate(types))
    formats = "".join("O" if "*" in kind else "L" for kind in types)
    arguments = "".join(
        f", a{number}" if "*" in kind else f", (long long)a{number}"
        for number, kind in enumerate(types)
    )
    call = f'PyObject_CallFunction(python_{name}, "({formats})"{arguments})'
    if "*" in result:
        # Destructors still call while the interpreter shuts down.
        result, body = "PyObject*", f"return Py_IsInitialized() ? {call} : Py_NewRef(Py_None);"
    else:
        body = (
            f"if (!Py_IsInitialized()) return 0; PyObject* answer = {call}; "
            f"if (!answer) return {0 if result.startswith('intptr_t') else -1}; "
            "long long number = PyLong_AsLongLong(answer); Py_DECREF(answer); return number;"
        )
    function = f"{result} forward_{name}({parameters}) {{ {body} }}"
    return f'extern "C" {{ PyObject* python_{name}; {function} }}'
