"""Clusters on loopback, and collections whose partitions lie on chosen workers."""

import contextlib
import logging
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from tests.scale.cases import runs

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


@contextlib.contextmanager
def local_client(**options):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", **options}
    with (
        # Dask would otherwise look up a route to a public address, to name in-process workers by.
        mock.patch.object(distributed.comm.inproc.global_manager, "_ip", "127.0.0.1"),
        distributed.LocalCluster(
            silence_logs=logging.CRITICAL,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def addresses(client):
    return sorted(client.nthreads())


def spread(client, values, ends=(1000, 2000), workers=None):
    """Cut rows at the given ends, and put each run on a worker, by default in turn."""
    return gather_up(client, runs(values, ends), workers)


def gather_up(client, parts, workers=None):
    known = addresses(client)
    workers = workers or range(len(parts))
    futures = [
        client.scatter([part], workers=[known[number % len(known)]], hash=False)[0]
        for part, number in zip(parts, workers, strict=True)
    ]
    if isinstance(parts[0], pd.DataFrame | pd.Series):
        return dd.from_delayed(futures, meta=parts[0].iloc[:0], verify_meta=False)
    # Of unknown lengths, as after a filter.
    shape = (np.nan, *parts[0].shape[1:])
    return da.concatenate([da.from_delayed(f, shape, parts[0].dtype) for f in futures])
