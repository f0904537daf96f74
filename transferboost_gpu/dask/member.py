"""The task that each worker runs: an ordinary refit of its own rows, as one of a team."""

import pickle
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil
from distributed import Worker, get_worker, secede

from ..arrays import Host
from ..backends import choose_backend
from ..budget import USABLE_SHARE
from ..errors import DeviceError
from ..fitting import fit, read_evaluation_sets
from ..inputs import to_host
from ..job import Resources, frames_cleared
from ..options import Options
from ..problem import pose
from ..report.facts import Facts
from ..rows import RowSource
from ..source import Refit, Source
from ..stopwatch import Stopwatch
from ..team import Team
from .crew import Crew, Dismissed, Roster
from .placement import argument_name


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of a refit that are the same for every worker."""

    source: Source
    options: Options
    patience: int | None
    missing: float | None
    categories: Any
    resources: Resources


def refit_share(
    roster: Roster, rank: int, pickled_request: bytes, share: list[list[Any]]
) -> tuple[Refit, Facts] | None:
    """Return the outcome from the first member, unless it was dismissed; else None."""
    # A member that held one of its worker's threads could keep another refit's from starting,
    # while that refit did the same to this one on another worker.
    secede()
    worker, stopwatch = get_worker(), Stopwatch()
    try:
        with closing(Crew(worker, roster, rank, stopwatch)) as crew, frames_cleared():
            with stopwatch.stage("read model"):
                request = pickle.loads(pickled_request)
            resources = _resources_on(worker, request.resources, crew)
            outcome = _refit(replace(request, resources=resources), share, crew, stopwatch)
    except Dismissed:
        return None
    except Exception as error:
        error.add_note(f"This is on the worker at {worker.address}, which counts its own rows.")
        raise
    return outcome if rank == 0 else None


def _refit(
    request: Request, share: list[list[Any]], crew: Crew, stopwatch: Stopwatch
) -> tuple[Refit, Facts]:
    source, reading = request.source, (request.missing, request.categories)
    with stopwatch.stage("check input"):
        (X, y, weight, base_margin), *eval_set = [
            (
                _batches(parts, crew),
                *(_join(v, argument_name(number, at), crew) for at, v in enumerate(vectors, 1)),
            )
            for number, (parts, *vectors) in enumerate(share)
        ]
        rows = RowSource(source, X, *reading, allow_empty=True)
        problem, sample = pose(source, y, weight, base_margin, request.options, crew)
        held_out = read_evaluation_sets(problem, sample, eval_set, request.patience, *reading, crew)
    sets = [(rows, sample), *held_out]
    result = fit(problem, sets, request.patience, request.resources, False, stopwatch, crew)
    return result.refit, result.report.facts


def _batches(parts: list[Any], crew: Crew) -> Iterator[Any]:
    for part in parts:
        crew.check()
        yield part


def _join(pieces: list[Any] | None, name: str, team: Team) -> Host | None:
    """Return a member's pieces as one array: of the same kind as the others', even if empty."""
    if pieces is None:
        return None
    arrays = [to_host(piece, name) for piece in pieces]
    own = {(array.dtype.kind in "OUT", array.shape[1:]) for array in arrays}
    kinds = set().union(*team.gather(own))
    if len(kinds) > 1:
        raise TypeError(
            f"The partitions of {name} differ in their columns, or hold text in some and numbers "
            "in others. Give them all one type and shape."
        )
    if not arrays:
        is_text, shape = kinds.pop()
        return np.empty((0, *shape), str if is_text else bool)
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _resources_on(worker: Worker, given: Resources, team: Team) -> Resources:
    """Fill in what the caller left open from the worker's own settings."""
    n_jobs = worker.state.nthreads if given.n_jobs is None else given.n_jobs
    backend = choose_backend(given.device, n_jobs)
    # Backends differ in the last bits of a leaf, and in how often they compare notes.
    if len(names := set(team.gather(backend.name))) > 1:
        raise DeviceError(
            f"Some workers would run on {' and some on '.join(sorted(names))}. Install the same "
            "packages on each, or pass a device that all of them have, such as 'numpy'."
        )
    memory_limit, allowed = given.memory_limit, worker.memory_manager.memory_limit
    if memory_limit is None and allowed and backend.place == "host":
        memory_limit = max(int(USABLE_SHARE * allowed) - psutil.Process().memory_info().rss, 1)
    return Resources(given.device, n_jobs, memory_limit)
