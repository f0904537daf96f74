"""Clusters of other kinds: with GPUs, with TLS, and with workers that fail in other ways.

Their workers run in this process, so that they start at once and can see the emulator.
"""

import threading
import time

import pytest

import transferboost_gpu as tb
from tests import emulator
from tests.scale.cases import assert_same_refit, booster, labels, numbers
from tests.scale.clusters import addresses, distributed, local_client, spread
from transferboost_gpu.backends import choose_backend
from transferboost_gpu.dask import WorkerLostError, driver, links, member, refit


@pytest.fixture
def client():
    with local_client(n_workers=2, processes=False, protocol="tcp://") as client:
        yield client


def refit_numbers(client, **options):
    X, y = numbers()
    rows = spread(client, X, [1000]), spread(client, y, [1000])
    result = refit(client, booster("squared"), *rows, **{"device": "numpy", **options})
    assert_same_refit(result, booster("squared"), X, y)


def before_the_tasks_start(monkeypatch, act):
    place = driver.place

    def place_and_act(*arguments):
        placement = place(*arguments)
        act()
        return placement

    monkeypatch.setattr(driver, "place", place_and_act)


def test_workers_with_gpus_agree_with_one_piece(cuda_device, client):
    (X, score), (X_test, test_score) = numbers(1500), numbers(400, seed=2)
    y, y_test = labels("classes", score), labels("classes", test_score)
    rows = [spread(client, values, [], [0]) for values in (X_test, y_test)]
    # The second worker has no rows to evaluate, and the first none to fit.
    fitted = [spread(client, values, [700], [1, 1]) for values in (X, y)]

    apart = refit(client, booster("classes"), *fitted, eval_set=[rows], device=cuda_device)
    shared = refit(client, booster("classes"), spread(client, X), spread(client, y), device="cuda")

    assert shared.report.device.endswith("(cuda:0)") and emulator.held_bytes() == 0
    assert_same_refit(apart, booster("classes"), X, y, eval_set=[(X_test, y_test)])
    assert_same_refit(shared, booster("classes"), X, y)


@pytest.mark.parametrize(("protocol", "n_workers"), [("inproc://", 6), ("tls://", 2)])
def test_sums_travel_by_the_clusters_own_protocol(protocol, n_workers):
    if protocol == "tls://":
        pytest.importorskip("cryptography")
        options = {"protocol": protocol, "security": True}
    else:
        options = {"protocol": protocol, "host": None, "worker_dashboard_address": "127.0.0.1:0"}
    X, y = numbers()
    ends = range(500, 3000, 500)

    with local_client(n_workers=n_workers, processes=False, **options) as client:
        rows = spread(client, X, ends), spread(client, y, ends)
        result = refit(client, booster("squared"), *rows, device="numpy")

    assert result.report.device.startswith(f"{n_workers} Dask workers")
    assert_same_refit(result, booster("squared"), X, y)


def test_a_worker_that_leaves_before_its_task_starts_is_an_error(client, monkeypatch):
    worker = client.cluster.workers[1]
    before_the_tasks_start(monkeypatch, lambda: client.sync(worker.close))

    with pytest.raises(WorkerLostError):
        refit_numbers(client)


def test_rows_that_were_lost_with_their_worker_are_an_error(client):
    rows = [spread(client, values) for values in numbers()]
    client.sync(client.cluster.workers[1].close)

    with pytest.raises(WorkerLostError):
        refit(client, booster("squared"), *rows, device="numpy")


def test_a_worker_that_was_restarted_at_its_address_does_not_join(client, monkeypatch):
    worker = client.cluster.workers[1]
    before_the_tasks_start(monkeypatch, lambda: setattr(worker, "id", "another"))

    with pytest.raises(WorkerLostError, match="was restarted"):
        refit_numbers(client)


def test_a_worker_that_refuses_links_is_an_error(client):
    client.cluster.workers[1].blocked_handlers = [links._OPERATION]

    with pytest.raises(WorkerLostError, match=r"cannot be reached.*disallowed"):
        refit_numbers(client)


def test_a_worker_that_is_retired_in_mid_refit_is_an_error(client):
    leaving, begun, gone = addresses(client)[0], distributed.Event(client=client), threading.Event()

    def objective(xp, margin, y):
        begun.set()
        time.sleep(0.3)
        return margin - y, xp.ones_like(margin)

    def retire():
        begun.wait(60)
        client.retire_workers([leaving], close_workers=True)
        gone.set()

    threading.Thread(target=retire).start()
    rows = [spread(client, values) for values in numbers()]

    with pytest.raises(WorkerLostError):
        refit(client, booster("squared", 100), *rows, objective=objective, device="numpy")

    assert gone.wait(60)


def test_workers_with_different_backends_are_refused(client, monkeypatch):
    pytest.importorskip("numba")
    names = iter(["numba", "numpy"])
    monkeypatch.setattr(member, "choose_backend", lambda _, n: choose_backend(next(names), n))

    with pytest.raises(tb.DeviceError, match="on numba and some on numpy"):
        refit_numbers(client, device="cpu")


def test_a_workers_own_memory_limit_is_the_default(client):
    manager = client.cluster.workers[0].memory_manager
    manager.memory_pause_fraction = manager.memory_spill_fraction = False
    manager.memory_limit = 1000

    with pytest.raises(tb.MemoryLimitError):
        refit_numbers(client)
    refit_numbers(client, memory_limit=1 << 30)
