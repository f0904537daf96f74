"""Refits on a real cluster of three worker processes, which the tests share."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import transferboost_gpu as tb
from tests.scale import cases
from tests.scale.cases import assert_same_refit, booster, labels, numbers, runs
from tests.scale.clusters import addresses, da, dd, distributed, gather_up, local_client, spread
from transferboost_gpu.dask import WorkerLostError, refit

CPU = {"device": "numpy"}


@pytest.fixture(scope="module")
def shared_client():
    with local_client(n_workers=3, processes=True, memory_limit="4GB") as client:
        yield client


@pytest.fixture
def client(shared_client):
    """The shared client. After each test, no task of a refit and no link may be left."""
    shared_client.wait_for_workers(3, timeout=60)
    yield shared_client
    wait_until(lambda: not any(shared_client.run(count_leftovers()).values()))


def count_leftovers():
    def count(dask_worker):
        from transferboost_gpu.dask import links

        return len(dask_worker.active_keys) + len(links._SENDING)

    return count


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def squared_error_that(act, address, at_call=4):
    """Return an objective that calls ``act`` on one worker, some rounds into the refit."""
    calls = []

    def objective(xp, margin, y):
        calls.append(None)
        if len(calls) == at_call and distributed.get_worker().address == address:
            act()
        return margin - y, xp.ones_like(margin)

    return {"objective": objective, "base_score": 0.0, **CPU}


@pytest.mark.parametrize("kind", ["squared", "binary", "classes"])
def test_a_refit_agrees_with_one_piece(client, kind):
    X, score = numbers()
    y = labels(kind, score)

    result = refit(client, booster(kind), spread(client, X), spread(client, y), **CPU)

    assert_same_refit(result, booster(kind), X, y)
    assert result.report.device == "3 Dask workers: CPU, NumPy"
    native = result.model.predict(cases.xgboost.DMatrix(X))
    np.testing.assert_allclose(native, result.predict(X, **CPU), atol=1e-5)


def test_workers_use_their_own_number_of_threads(client):
    pytest.importorskip("numba")
    X, y = numbers()
    rows = [spread(client, values, [1500]) for values in (X, y)]

    result = refit(client, booster("squared"), *rows, device="cpu")

    assert result.report.device == "2 Dask workers: CPU, Numba, 1 thread"
    assert_same_refit(result, booster("squared"), X, y)


def test_arguments_may_be_chunked_in_different_ways(client):
    X, score = numbers()
    y, options = score > 0, {"sample_weight": np.abs(score), "base_margin": score / 4}

    result = refit(
        client,
        booster(),
        da.from_array(X, (270, 4)),
        spread(client, pd.Series(y), [1, 1, 1777]),
        sample_weight=da.from_array(options["sample_weight"], -1),
        base_margin=da.from_array(options["base_margin"], 333),
        **CPU,
    )

    assert_same_refit(result, booster(), X, y, **options)


def test_columns_of_one_filtered_and_shuffled_frame_stay_together(client):
    X, y = numbers(n_columns=3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, key=np.arange(len(y)) % 17)
    model = cases.lightgbm.LGBMRegressor(n_estimators=4, n_jobs=1, verbose=-1)
    model.fit(frame[list("abc")], -y)
    lazy = dd.from_pandas(frame, npartitions=3)
    lazy, kept = lazy[lazy.key > 3].shuffle("key", shuffle_method="tasks"), frame[frame.key > 3]

    result = refit(client, model, lazy[list("abc")], lazy.y, **CPU)

    assert_same_refit(result, model, kept[list("abc")], kept.y)


def test_category_lists_may_differ_by_partition_and_unseen_values_are_counted(client):
    frame, y = cases.coloured()
    frame["colour"] = frame["colour"].cat.rename_categories({"red": "ochre", "pink": "teal"})
    parts = list(map(cases.with_own_list, runs(frame, [0, 300, 900, 2000])))

    result = refit(client, cases.colour_model(), gather_up(client, parts), spread(client, y), **CPU)

    assert result.report.unseen == {"colour": frame["colour"].isin(["ochre", "teal"]).sum()}
    assert_same_refit(result, cases.colour_model(), frame, y)
    assert isinstance(result.model, cases.lightgbm.LGBMRegressor)


def test_empty_partitions_idle_workers_and_rows_that_stay_where_they_are(client):
    X, y = numbers()
    rows = spread(client, X, [0, 1200, 1200], workers=[0, 1, 1, 1])
    parts = distributed.futures_of(rows)
    before = client.who_has(parts)

    result = refit(client, booster("squared"), rows, spread(client, y), **CPU)

    assert result.report.device.startswith("1 Dask worker:") and client.who_has(parts) == before
    assert_same_refit(result, booster("squared"), X, y)


def test_each_worker_may_have_one_class_of_string_labels(client):
    X, score = numbers()
    X, y = X[np.argsort(score)], np.repeat(["low", "middling", "high"], [500, 1500, 1000])
    rows = [spread(client, values, [500, 2000]) for values in (X, pd.Series(y))]

    result = refit(client, booster("classes"), *rows, class_weight="balanced", **CPU)

    assert result.classes.tolist() == ["high", "low", "middling"]
    assert_same_refit(result, booster("classes"), X, y, class_weight="balanced")


@pytest.mark.parametrize("objective", ["huber", "poisson"])
def test_the_intercept_is_that_of_all_the_rows(client, objective):
    X, score = numbers()
    y = np.sort(np.abs(score))
    options = {"objective": objective, "learning_rate": 0.2}

    result = refit(client, booster(), spread(client, X), spread(client, y), **options, **CPU)

    assert_same_refit(result, booster(), X, y, **options)


def test_sparse_rows_two_targets_and_evaluation_on_the_same_rows(client):
    sparse = pytest.importorskip("scipy.sparse")
    X, score = numbers()
    X, y = np.nan_to_num(X), np.column_stack([score, np.abs(score)])
    rows = da.from_array(X, (1000, -1)).map_blocks(sparse.csr_matrix), spread(client, y, [10])
    X, options = sparse.csr_matrix(X), {"objective": "regression"}

    result = refit(client, booster(), *rows, eval_set=[rows], **options, **CPU)

    assert_same_refit(result, booster(), X, y, eval_set=[(X, y)], **options)


def test_early_stopping_where_some_workers_have_only_one_set(client):
    (X, score), (X_test, test_score) = numbers(300), numbers(900, seed=2)
    y, y_test = (np.where(values > 0, "yes", "no") for values in (score, test_score))
    model, weight = booster(n_rounds=30), np.abs(test_score)
    rows = [spread(client, values, [100], [0, 1]) for values in (X, y)]
    entry = tuple(spread(client, values, [400], [1, 2]) for values in (X_test, y_test, weight))
    options = {"early_stopping_rounds": 2, "learning_rate": 1.0}

    result = refit(client, model, *rows, eval_set=[entry], **options, **CPU)

    assert result.report.n_rounds < 20
    assert_same_refit(result, model, X, y, eval_set=[(X_test, y_test, weight)], **options)


def test_two_refits_at_once_do_not_wait_for_each_other(client):
    X, y = numbers()
    rows, events = spread(client, X), [distributed.Event(client=client) for _ in range(2)]

    def run(number):
        def objective(xp, margin, y):
            # Neither refit can get on until both are running.
            events[number].set()
            assert events[1 - number].wait(60)
            return margin - y, xp.ones_like(margin)

        target = spread(client, y + number)
        return refit(client, booster("squared"), rows, target, objective=objective, **CPU)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(run, range(2)))

    for number, result in enumerate(results):
        expected = tb.refit(booster("squared"), X, y + number, **CPU)
        cases.assert_agree(result.predict(X, **CPU), expected.predict(X))


def test_an_error_on_one_worker_arrives_as_itself(client):
    def fail():
        raise KeyError("from the objective")

    failing = addresses(client)[1]
    rows = [spread(client, values) for values in numbers()]
    held = set(client.futures)

    with pytest.raises(KeyError, match="from the objective") as caught:
        refit(client, booster("squared"), *rows, **squared_error_that(fail, failing))

    assert failing in caught.value.__notes__[-1]
    wait_until(lambda: set(client.futures) <= held)


def test_a_bad_label_on_one_worker_is_a_value_error(client):
    X, y = numbers()
    y[-1] = np.nan

    with pytest.raises(ValueError, match="y is NaN or infinite"):
        refit(client, booster("squared"), spread(client, X), spread(client, y), **CPU)


def test_partitions_of_text_and_of_numbers_are_refused(client):
    y = gather_up(client, [np.arange(1500) % 2, np.resize(["0", "1"], 1500)])

    with pytest.raises(TypeError, match="text in some and numbers in others"):
        refit(client, booster(), spread(client, numbers()[0]), y, **CPU)


def test_an_error_in_making_a_partition_arrives_as_itself(client):
    X, y = numbers()
    rows = da.from_array(X, 1000).map_blocks(lambda block: 1 // 0, meta=X[:0])

    with pytest.raises(ZeroDivisionError):
        refit(client, booster("squared"), rows, spread(client, y), **CPU)


def test_the_memory_limit_is_for_each_worker(client):
    rows = [spread(client, values) for values in numbers()]

    with pytest.raises(tb.MemoryLimitError, match=r"1,000 rows need .* but 5,000 are free"):
        refit(client, booster("squared"), *rows, memory_limit=5000, **CPU)


@pytest.mark.parametrize(
    ("n_rows", "n_labels", "message"),
    [(3000, 2999, "X has 3,000 rows, but y has 2,999"), (0, 0, "X has no rows")],
)
def test_lengths_are_checked(client, n_rows, n_labels, message):
    X, y = numbers()

    with pytest.raises(ValueError, match=message):
        refit(client, booster("squared"), spread(client, X[:n_rows]), spread(client, y[:n_labels]))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"objective": "quantile"}, ValueError, "The quantile loss sets each leaf to a quantile"),
        ({"objective": "reg:absoluteerror"}, ValueError, "The absolute loss"),
        ({"y": np.zeros(10)}, TypeError, "y is a ndarray. Pass a Dask array"),
        ({"eval_set": [(np.zeros((3, 6)), [0])]}, TypeError, r"X of eval_set\[0\] is a ndarray"),
        ({"X": da.zeros(10)}, ValueError, "X has 1 dimensions"),
        ({"client": None}, TypeError, "synchronous distributed.Client"),
        ({"early_stopping_rounds": 3}, ValueError, "needs rows to judge by"),
        ({"eta": 0.1}, TypeError, "learning_rate"),
        ({"memory_limit": -1}, ValueError, "number of bytes"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_computed(client, changes, error, message):
    X = da.zeros((10, 6)).map_blocks(lambda block: 1 // 0, meta=np.zeros((0, 6)))
    arguments = {"client": client, "model": booster("squared"), "X": X, "y": da.zeros(10)}

    with pytest.raises(error, match=message):
        refit(**arguments | changes)


def test_a_warning_on_the_workers_is_issued_to_the_caller(client):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    parameters = {"monotone_constraints": "(1,1)", "max_depth": 5, "nthread": 1}
    trained = cases.xgboost.train(parameters, cases.xgboost.DMatrix(X, X.sum(axis=1)), 20)
    model = cases.xgboost.Booster(model_file=trained.save_raw())
    rows = spread(client, X), spread(client, -X.sum(axis=1))

    with pytest.warns(UserWarning) as caught:
        result = refit(client, model, *rows, learning_rate=0.3, reg_lambda=1, reg_alpha=0, **CPU)

    assert [str(caught.pop(UserWarning).message)] == result.report.warnings


def test_progress_is_shown_on_the_client(client, monkeypatch):
    told = distributed.Event(client=client)
    advanced = []

    def advance(bar, n_rounds):
        advanced.append(n_rounds)
        told.set()

    def objective(xp, margin, y):
        told.wait(0.25)
        return margin - y, xp.ones_like(margin)

    monkeypatch.setattr("tqdm.tqdm.update", advance)
    rows = [spread(client, values) for values in numbers()]

    refit(client, booster("squared", 30), *rows, objective=objective, progress=True, **CPU)

    assert 0 < sum(advanced) <= 30


def test_ctrl_c_on_the_client_stops_the_workers(client, request):
    # A process that was started in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    started = distributed.Event(client=client)

    def slowly(xp, margin, y):
        started.set()
        time.sleep(1)
        return margin - y, xp.ones_like(margin)

    def interrupt():
        if started.wait(60):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    rows = [spread(client, values) for values in numbers()]
    threading.Thread(target=interrupt).start()

    # Left alone, the workers would go on for longer than the fixture waits.
    with pytest.raises(KeyboardInterrupt):
        refit(client, booster("squared", 100), *rows, objective=slowly, base_score=0.0, **CPU)


def test_a_killed_worker_is_an_error_and_the_cluster_refits_again(client):
    X, y = numbers()
    doomed = addresses(client)[1]
    options = squared_error_that(lambda: os.kill(os.getpid(), signal.SIGKILL), doomed)

    with pytest.raises(WorkerLostError, match="lost during the refit, so no model was made"):
        refit(client, booster("squared"), spread(client, X), spread(client, y), **options)

    wait_until(lambda: doomed not in addresses(client))
    result = refit(client, booster("squared"), spread(client, X), spread(client, y), **CPU)
    assert_same_refit(result, booster("squared"), X, y)
