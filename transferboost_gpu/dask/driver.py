"""The client's side of a refit on a cluster."""

import uuid
from dataclasses import replace
from typing import Any

import cloudpickle
from distributed import Client

from ..api import load
from ..budget import check_memory_limit
from ..fitting import evaluation_entries
from ..job import Resources, frames_cleared, progress_bar, shows_progress
from ..losses import builtin_loss
from ..options import Options
from ..report import Report
from ..report.facts import Facts
from ..result import RefitResult
from ..settings import choose_objective
from ..source import Refit, Source
from ..warning import warn
from .crew import Roster
from .member import Request, refit_share
from .placement import check_collections, place
from .watching import PROGRESS_TOPIC, WorkerLostError, collect, losses_named


def refit(
    client: Client,
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    base_margin: Any = None,
    eval_set: Any = None,
    early_stopping_rounds: int | None = None,
    missing: float | None = None,
    categories: Any = None,
    device: str = "auto",
    n_jobs: int | None = None,
    memory_limit: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> RefitResult:
    """Run ``transferboost_gpu.refit`` on the workers that hold the rows.

    Parameters
    ----------
    client
        A synchronous ``distributed.Client``.
    X, y, sample_weight, base_margin, eval_set
        Dask arrays, frames or series, whose rows are matched by position. Their partitions need
        not line up.
    device, n_jobs, memory_limit
        For each worker. By default its own GPU if it has one, and else its own number of threads
        and what is left of its memory limit.

    Raises
    ------
    WorkerLostError
        If a worker that holds rows is lost. Any other error on a worker is raised as itself.
    """
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(
            f"client is {'asynchronous' if isinstance(client, Client) else f'a {type(client)}'}. "
            "Pass a synchronous distributed.Client first, and then the model."
        )
    options, source = Options.of(settings), load(model)
    _check_loss(source, options)
    check_memory_limit(memory_limit)
    sets = [
        (X, y, sample_weight, base_margin),
        *evaluation_entries(eval_set, early_stopping_rounds),
    ]
    check_collections(sets)
    resources = Resources(device, n_jobs, memory_limit)
    request = Request(source, options, early_stopping_rounds, missing, categories, resources)
    with frames_cleared(), losses_named():
        fitted, facts = _run(client, request, sets, progress)
    for message in facts.warnings:
        warn(message)
    # The workers' GPUs and limits say nothing of this machine, where the result predicts.
    here = Resources("auto" if device.startswith("cuda") else device)
    return RefitResult(source, fitted, Report(source, fitted, facts), here)


def _check_loss(source: Source, options: Options) -> None:
    objective = choose_objective(source, options)
    if callable(options.objective):
        return
    if builtin_loss(objective, source.schema.library, 1).quantile is not None:
        raise ValueError(
            f"The {objective.name} loss sets each leaf to a quantile of its rows, which workers "
            "cannot find from sums. Refit on one machine, passing X in batches, or pass another "
            "objective=, such as 'huber'."
        )


def _run(
    client: Client, request: Request, sets: list[Any], progress: bool | None
) -> tuple[Refit, Facts]:
    pickled = cloudpickle.dumps(request)
    placement = place(client, sets)
    addresses = tuple(placement.shares)
    identities = tuple(placement.identities[address] for address in addresses)
    roster = Roster(uuid.uuid4().hex, addresses, identities, shows_progress(progress))
    sent = client.scatter(pickled, hash=False)
    tasks = [
        client.submit(refit_share, roster, rank, sent, share, workers=[address], pure=False)
        for rank, (address, share) in enumerate(placement.shares.items())
    ]
    with progress_bar(request.source.ensemble.layout.n_rounds, progress) as advance:
        shown = 0

        def show_progress() -> None:
            nonlocal shown
            events = client.get_events(PROGRESS_TOPIC) if roster.shows_progress else ()
            for _, (name, n_rounds) in events:
                if name == roster.name and n_rounds > shown:
                    advance(n_rounds - shown)
                    shown = n_rounds

        outcome, *_ = collect(client, tasks, placement.identities, show_progress)
    if outcome is None:
        raise WorkerLostError.of(None, "gave up its task")
    fitted, facts = outcome
    workers = f"{len(addresses)} Dask worker{'s' * (len(addresses) > 1)}"
    return fitted, replace(facts, device=f"{workers}: {facts.device}")
