"""Trains a model of flight delays, refreshes it on later months, and moves it to a new target."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost

import transferboost_gpu as tb

from .flights import FEATURES, load_flights

N_TREES = 200
XGBOOST = {"objective": "binary:logistic", "max_depth": 6, "learning_rate": 0.1}
LIGHTGBM = {"objective": "binary", "num_leaves": 63, "learning_rate": 0.1, "verbose": -1}


def train_xgboost(X: pd.DataFrame, y: pd.Series) -> xgboost.Booster:
    return xgboost.train(XGBOOST, xgboost.DMatrix(X, y, enable_categorical=True), N_TREES)


def refresh_xgboost(model: xgboost.Booster, X: pd.DataFrame, y: pd.Series) -> xgboost.Booster:
    refresh = {**XGBOOST, "process_type": "update", "updater": "refresh"}
    with warnings.catch_warnings(action="ignore"):
        rows = xgboost.DMatrix(X, y, enable_categorical=True)
        return xgboost.train(refresh, rows, N_TREES, xgb_model=model)


def train_lightgbm(X: pd.DataFrame, y: pd.Series) -> lightgbm.Booster:
    return lightgbm.train(LIGHTGBM, lightgbm.Dataset(X, y), N_TREES)


def refit_lightgbm(model: lightgbm.Booster, X: pd.DataFrame, y: pd.Series) -> lightgbm.Booster:
    return model.refit(X, y)


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def log_loss(model: Any, rows: pd.DataFrame, target: str) -> float:
    """Predict with the library itself: a refitted model is an ordinary one."""
    X, y = rows[FEATURES], rows[target].to_numpy()
    is_xgboost = isinstance(model, xgboost.Booster)
    p = model.predict(xgboost.DMatrix(X, enable_categorical=True) if is_xgboost else X)
    p = np.clip(p.astype(float), 1e-15, 1 - 1e-15)
    return float(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))


def main() -> None:
    flights = load_flights()
    early = flights.query("month <= 6").dropna(subset="delayed")
    later = flights.query("month > 6").sample(frac=1, random_state=0)
    new, held_out = later[: -len(later) // 5], later[-len(later) // 5 :]
    print(f"Source: {N_TREES} trees for 'delayed', on {len(early):,} flights of January to June.")
    print(f"Refits: on {len(new):,} flights of July to December; {len(held_out):,} more held out.")

    for name, train, own_refit in [
        ("XGBoost", train_xgboost, refresh_xgboost),
        ("LightGBM", train_lightgbm, refit_lightgbm),
    ]:
        model = train(early[FEATURES], early["delayed"])
        first, seconds = timed(tb.refit, model, new[FEATURES][:20_000], new["cancelled"][:20_000])
        print(f"\n{name}, on {first.report.device} (warming up took {seconds:.1f} s)")
        print(f"{'':<22}{'held-out log loss':^30}{'seconds':^18}")
        print(f"{'':<22}{'before':>10}{'after':>10}{'library':>10}{'ours':>9}{'library':>9}")
        for task, target in [
            ("refresh 'delayed'", "delayed"),
            ("move to 'cancelled'", "cancelled"),
        ]:
            rows, test = new.dropna(subset=target), held_out.dropna(subset=target)
            data = model, rows[FEATURES], rows[target]
            ours, our_seconds = timed(lambda *data: tb.refit(*data).model, *data)
            theirs, their_seconds = timed(own_refit, *data)
            losses = "".join(f"{log_loss(m, test, target):10.4f}" for m in (model, ours, theirs))
            ratio = their_seconds / our_seconds
            print(f"  {task:<20}{losses}{our_seconds:9.2f}{their_seconds:9.2f}   {ratio:.0f}×")
    print("\n'library' is XGBoost's refresh updater or LightGBM's refit, with their defaults.")


if __name__ == "__main__":
    main()
