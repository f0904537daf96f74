"""The checks that ``check_install`` runs inside the environment it made: ``probe.py NAME``."""

import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from importlib import resources
from pathlib import Path

import numpy as np

import transferboost_gpu as tb

COMMAND = Path(sys.prefix, "bin", "transferboost-gpu")
INSTALLED = Path(tb.__file__).parent

X = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
OLD, NEW = (X[:, 0] + X[:, 1] > 0).astype(int), (X[:, 0] > 0.5).astype(int)


def files(clone):
    """Every file of the package and every kernel is installed as it was committed."""

    def contents(folder):
        paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}

    kernels = contents(Path(clone, "kernels"))
    package = contents(Path(clone, "transferboost_gpu"))
    package |= {"kernels" / path: data for path, data in kernels.items()}
    assert INSTALLED.is_relative_to(sys.prefix)
    assert contents(INSTALLED) == package, contents(INSTALLED).keys() ^ package.keys()
    assert Path("py.typed") in package
    assert "__global__" in (resources.files("transferboost_gpu.kernels") / "walk.cu").read_text()

    tops = {file.parts[0] for file in importlib.metadata.files("transferboost-gpu")}
    assert tops == {"..", "transferboost_gpu", f"transferboost_gpu-{tb.__version__}.dist-info"}


def extras():
    """With no extra installed, each part that needs one says how to get it."""
    needs_extra("cli", command, "predict model.txt rows.csv --output predictions.csv")
    needs_extra("sklearn", getattr, tb, "TransferClassifier")
    needs_extra("sklearn", importlib.import_module, "transferboost_gpu.models")
    assert 'pip install ".[cuda13]"' in command("devices")


def lightgbm():
    import lightgbm as lgb

    assert not importlib.util.find_spec("xgboost")
    booster = lgb.train({"objective": "binary", "verbose": -1}, lgb.Dataset(X, OLD), 5)
    refit_every_way(booster, "txt", lambda path: lgb.Booster(model_file=path).predict(X))


def xgboost():
    import xgboost as xgb

    assert not importlib.util.find_spec("lightgbm")
    booster = xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(X, OLD), 5)
    refit_every_way(booster, "ubj", lambda path: xgb.Booster(model_file=path).inplace_predict(X))

    # A file is refitted without its library, which only the native object needs.
    result = tb.refit("old.txt", X, NEW)
    needs_extra("lightgbm", getattr, result, "model")
    needs_extra("plot", result.report.plot)
    needs_extra("numba", lambda: tb.refit(booster, X, NEW, device="numba"))


def read_only():
    """Numba compiles with nowhere to keep its cache."""
    assert not os.access(INSTALLED, os.W_OK) and not os.access(Path.home(), os.W_OK)
    result = tb.refit("old.ubj", X, NEW, device="cpu")
    assert "Numba" in result.report.device
    np.testing.assert_allclose(result.predict(X), tb.predict("new.ubj", X, device="numpy"), 1e-5)


def refit_every_way(booster, suffix, predict_with_stock_library):
    result = tb.refit(booster, X, NEW)
    assert type(result.model) is type(booster)
    assert abs(result.predict(X) - NEW).mean() < abs(tb.predict(booster, X) - NEW).mean()
    assert type(tb.refit_cv(booster, X, NEW, cv=2).model) is type(booster)

    booster.save_model(f"old.{suffix}")
    np.savetxt("rows.csv", np.column_stack([X, NEW]), delimiter=",", header="a,b,c,y", comments="")
    command(f"refit old.{suffix} rows.csv --target y --output new.{suffix}")
    np.testing.assert_allclose(predict_with_stock_library(f"new.{suffix}"), result.predict(X), 1e-5)


def command(line):
    done = subprocess.run([COMMAND, *line.split()], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def needs_extra(extra, function, *arguments):
    try:
        function(*arguments)
    except (ImportError, RuntimeError) as error:
        assert str(error).rstrip().endswith(f'pip install ".[{extra}]"'), error
    else:
        raise AssertionError(f"{function} ran without the {extra} extra")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
