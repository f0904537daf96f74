"""pyproject.toml agrees with the code. ``check_install`` tries real installs."""

import ast
import importlib
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import transferboost_gpu as tb
from transferboost_gpu.errors import require

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = SETTINGS["project"]
SOURCES = sorted((ROOT / "transferboost_gpu").rglob("*.py"))

DISTRIBUTIONS = {"cupy": "cupy-cuda", "pynvml": "nvidia-ml-py", "sklearn": "scikit-learn"}
DISTRIBUTIONS |= {"distributed": "dask"}


def requirements_of(extra):
    for requirement in map(Requirement, PROJECT["optional-dependencies"][extra]):
        if requirement.name != PROJECT["name"]:
            yield requirement.name
            continue
        for other in requirement.extras:
            yield from requirements_of(other)


def test_versions_agree():
    assert PROJECT["version"] == tb.__version__


def test_command_is_an_importable_function():
    module, _, function = PROJECT["scripts"]["transferboost-gpu"].partition(":")
    assert callable(getattr(importlib.import_module(module), function))


def test_every_file_that_is_not_python_is_package_data():
    for package, patterns in SETTINGS["tool"]["setuptools"]["package-data"].items():
        folder = ROOT / SETTINGS["tool"]["setuptools"]["package-dir"][package]
        files = {path for path in folder.rglob("*.*") if path.suffix[1:] not in ("py", "pyc")}
        files = {path for path in files if "__pycache__" not in path.parts}
        assert files == {path for pattern in patterns for path in folder.glob(pattern)}


def test_each_install_line_names_an_extra_that_brings_the_module():
    text = "\n".join(path.read_text("utf-8") for path in SOURCES)
    calls = set(re.findall(r'\brequire\(\s*"(\w+)[\w.]*",\s*"(\w+)"', text))

    assert ("pyarrow", "cli") in calls
    for module, extra in calls:
        wanted = DISTRIBUTIONS.get(module, module)
        assert any(name.startswith(wanted) for name in requirements_of(extra)), (module, extra)


def test_documents_name_only_extras_that_exist():
    paths = [*SOURCES, ROOT / "README.md", ROOT / "docker/Dockerfile", *ROOT.glob("docs/*.md")]
    text = "\n".join(path.read_text("utf-8") for path in paths)
    named = {extra for line in re.findall(r'"\.\[([\w,]+)\]"', text) for extra in line.split(",")}

    assert {"cuda13", "test"} <= named <= PROJECT["optional-dependencies"].keys()


def test_each_dependency_is_imported():
    imported = set()
    for node in (node for path in SOURCES for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])

    owners = packages_distributions()
    used = {name for module in imported for name in owners.get(module, ())}
    assert {Requirement(line).name for line in PROJECT["dependencies"]} <= used


def test_missing_package_gives_the_exact_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'run: pip install "\.\[plot\]"$'):
        require("matplotlib", "plot")


def test_importing_the_package_or_the_command_loads_no_optional_library():
    optional = (
        "cupy dask lightgbm matplotlib numba pandas polars pyarrow pynvml scipy sklearn xgboost"
    )
    script = "import sys, transferboost_gpu.cli; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)

    assert set(loaded.split()) & set(optional.split()) == set()
