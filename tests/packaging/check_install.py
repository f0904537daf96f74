"""Installs the committed tree as a user would, outside the checkout, and tries what was installed.

    python -m tests.packaging.check_install wheel|sdist|git

It needs git, ``build`` and a package index, so it is not part of the test suite.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
XGBOOST = "xgboost" if sys.platform == "darwin" else "xgboost-cpu"


def run(*command, folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command,
        cwd=folder,
        env=inherited | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}\nFailed: {' '.join(map(str, command))}")


def build(kind, clone, folder):
    """Return what ``pip install`` is to be given."""
    if kind == "git":
        return f"git+{clone.as_uri()}"
    run(sys.executable, "-m", "build", f"--{kind}", "--outdir", "dist", clone, folder=folder)
    (archive,) = (folder / "dist").iterdir()
    return archive.as_uri()


def check(kind, folder):
    clone, environment, home = folder / "clone", folder / "venv", folder / "home"
    python, started = environment / "bin" / "python", time.perf_counter()

    def pip(*words):
        run(sys.executable, "-m", "pip", "--python", python, *words, folder=folder)

    def probe(*words, prefix=(), **variables):
        run(*prefix, python, "-I", "probe.py", *words, folder=folder, **variables)
        print(f"ok after {time.perf_counter() - started:3.0f} s: {words[0]}", flush=True)

    run("git", "clone", "--quiet", ROOT, clone, folder=folder)
    shutil.copy(Path(__file__).with_name("probe.py"), folder)
    url = build(kind, clone, folder)
    venv.create(environment, symlinks=True)

    pip("install", "--no-compile", url)
    probe("files", clone)
    probe("extras")

    pip("install", "--no-compile", f"transferboost-gpu[cli,lightgbm] @ {url}")
    probe("lightgbm")

    pip("uninstall", "--yes", "lightgbm")
    pip("install", "--no-compile", XGBOOST)
    probe("xgboost")

    pip("install", "--no-compile", f"transferboost-gpu[numba] @ {url}")
    home.mkdir()
    run("chmod", "-R", "a-w", environment, home, folder=folder)
    # Root may write anywhere, until it gives up the right to.
    limit = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    try:
        probe(
            "read_only",
            prefix=limit if os.geteuid() == 0 else (),
            HOME=home,
            XDG_CACHE_HOME=home / "cache",
            NUMBA_CACHE_DIR="",
        )
    finally:
        run("chmod", "-R", "u+w", environment, home, folder=folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kind", choices=["wheel", "sdist", "git"])
    kind = parser.parse_args().kind
    with tempfile.TemporaryDirectory() as temporary:
        check(kind, Path(temporary))
