"""Compiles the runtime and kernels with g++, and keeps the libraries on disk by content hash."""

import ctypes
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

NATIVE = Path(__file__).parent / "native"

_COMMON = [
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-pipe",
    "-fno-strict-aliasing",
    "-fcf-protection=none",
]
_KERNEL = [
    *("-nostdinc", "-nostdlib", "-fwhole-program", "-fno-exceptions", "-fno-threadsafe-statics"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-stack-protector", "-fsigned-char"),
    *("-fsanitize=bounds,alignment", "-fno-sanitize-recover=all", "-Wl,--no-undefined"),
]
_PLAIN = ["-O1"]
# Optimising would merge and move the very accesses that are being checked.
_RACE_CHECKED = ["-O0", "-g1", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]

_DYNAMIC_SHARED = re.compile(
    r"extern\s+(?:__align__\(\d+\)\s+)?__shared__\s+(?:__align__\(\d+\)\s+)?([^;]+?)\s*(\w+)\[\];"
)


class CompileException(Exception):
    """g++ refused a kernel."""


@functools.cache
def why_unavailable():
    """Say why the emulator cannot run here, or return None."""
    if sys.platform != "linux":
        return "the CUDA emulator needs Linux"
    return None if shutil.which("g++") else "the CUDA emulator needs g++"


def cache_folder():
    default = platformdirs.user_cache_path("transferboost-gpu") / "emulator"
    return Path(os.environ.get("TRANSFERBOOST_EMULATOR_CACHE", default))


def _run_compiler(arguments, source=""):
    done = subprocess.run(["g++", *arguments], input=source, capture_output=True, text=True)
    if done.returncode:
        raise CompileException(done.stderr[:6000])
    return done.stdout


@functools.cache
def _toolchain():
    sources = [path.read_text() for path in sorted(NATIVE.iterdir())]
    return repr([_run_compiler(["--version"]), os.uname().machine, sources])


def library(arguments, source=""):
    """Return the path of a built library. Renaming is atomic, so processes may build at once."""
    key = hashlib.sha256(repr([_toolchain(), arguments, source]).encode()).hexdigest()[:32]
    path = cache_folder() / f"{key}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            built = Path(scratch) / path.name
            _run_compiler([*_COMMON, *arguments, "-o", built], source)
            built.replace(path)
    return path


@functools.cache
def runtime(portable):
    """Load the scheduler and race checker; `portable` switches fibers without assembly."""
    sources = [str(NATIVE / name) for name in ("scheduler.cpp", "races.cpp")]
    options = ["-O2", "-U_FORTIFY_SOURCE", "-Wl,-Bsymbolic", "-fno-semantic-interposition"]
    options += ["-DEMULATOR_PORTABLE"] if portable else []
    return ctypes.CDLL(str(library([*options, *sources, "-ldl", "-pthread"])))


def kernel_library(code, name, options, check_races, portable):
    """Load one kernel of a CUDA text, linked to the runtime instead of the sanitizers' own."""
    code = _DYNAMIC_SHARED.sub(
        r"\1* const& \2 = reinterpret_cast<\1* const&>(emulator::position.dynamic_shared);", code
    )
    arguments = [
        *_KERNEL,
        *(_RACE_CHECKED if check_races else _PLAIN),
        *("-include", str(NATIVE / "cuda.h"), "-x", "c++", "-", "-x", "none"),
        *(runtime(portable)._name, "-lm", "-lc", "-lgcc"),
    ]
    # On the command line, a definition would also reach the emulator's own header.
    definitions = [option[2:].partition("=") for option in options if option.startswith("-D")]
    source = "".join(f"#define {macro} {value or 1}\n" for macro, _, value in definitions)
    source += f'#line 1 "kernel.cu"\n{code}\nEXPORT_KERNEL({name})\n'
    return ctypes.CDLL(str(library(arguments, source)))


def name_source_lines(message, loaded):
    """Replace each `<offset>` in the race checker's message with a file and line."""

    def place(match):
        command = ["addr2line", "--inlines", "--basenames", "-e", loaded._name, match[1]]
        outermost = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[-1]
        return outermost.split()[0]

    return re.sub(r"<(0x[0-9a-f]+)>", place, message)
