"""Decides which worker takes which rows: those of ``X`` that it holds, with their labels."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import dask
from distributed import Client, Future, futures_of, get_worker

from .links import accept_links
from .watching import WorkerLostError, collect, wait_until_computed

Share: TypeAlias = list[list[list[Future] | None]]
"""For each set of rows, a worker's pieces of X, y, the weights and the margins; None if absent."""


@dataclass(frozen=True)
class Placement:
    """Where a refit runs.

    Attributes
    ----------
    shares
        By address, in order of rank. The first has rows to fit.
    identities
        By address, for every worker that holds a partition.
    """

    shares: dict[str, Share]
    identities: dict[str, str]


def argument_name(number: int, position: int) -> str:
    """Name an entry of the sets, of which the first is fitted and the others are evaluated."""
    name = ("X", "y", "sample_weight", "base_margin")[position]
    return f"{name} of eval_set[{number - 1}]" if number else name


def check_collections(sets: Sequence[Sequence[Any]]) -> None:
    for number, entry in enumerate(sets):
        for position, value in enumerate(entry):
            if value is None and position >= 2:
                continue
            name = argument_name(number, position)
            if not (dask.is_dask_collection(value) and hasattr(value, "npartitions")):
                raise TypeError(
                    f"{name} is a {type(value).__name__}. Pass a Dask array, frame or series, "
                    "such as dask.array.from_array makes."
                )
            if (ndim := getattr(value, "ndim", 0)) not in ((1, 2) if position else (2,)):
                raise ValueError(
                    f"{name} has {ndim} dimensions. Pass a Dask "
                    f"{'array or series with an entry' if position else 'table with a row'} for "
                    "each row of data."
                )


def place(client: Client, sets: Sequence[Sequence[Any]]) -> Placement:
    """Compute the sets' collections on the cluster, and share out their partitions."""
    given = {
        (number, position): value
        for number, entry in enumerate(sets)
        for position, value in enumerate(entry)
        if value is not None
    }
    partitions = _persist(client, given)
    holder = _choose_holders(client, [part for parts in partitions.values() for part in parts])
    identities, length = _survey(client, holder)

    shares: dict[str, Share] = defaultdict(
        lambda: [[None if value is None else [] for value in entry] for entry in sets]
    )
    for (number, position), parts in partitions.items():
        rows = partitions[number, 0]
        starts, own_starts = ([0, *accumulate(length[p] for p in ps)] for ps in (rows, parts))
        _check_length(number, position, starts[-1], own_starts[-1])
        for row_part, start, stop in zip(rows, starts, starts[1:], strict=False):
            while start < stop:
                index = bisect_right(own_starts, start) - 1
                part, first = parts[index], start - own_starts[index]
                count = min(stop - start, length[part] - first)
                if count < length[part]:
                    # Cut where it lies, so that only the rows that are wanted travel.
                    part = client.submit(
                        _cut, part, first, first + count, workers=[holder[part]], pure=False
                    )
                pieces = shares[holder[row_part]][number][position]
                assert pieces is not None
                pieces.append(part)
                start += count
    return Placement(dict(shares), identities)


def _persist(client: Client, given: dict[Any, Any]) -> dict[Any, list[Future]]:
    """Return the partitions of each collection, in order, once all are in memory."""
    arrays = {
        key: value.rechunk({1: -1}) if value.ndim == 2 and value.numblocks[1] > 1 else value
        for key, value in given.items()
        if hasattr(value, "numblocks")
    }
    frames = {key: value for key, value in given.items() if key not in arrays}
    partitions = {}
    # Together, so that what they share is computed once and its rows come in one order.
    for group in filter(None, (arrays, frames)):
        for key, value in zip(group, client.persist(list(group.values())), strict=True):
            partitions[key] = sorted(futures_of(value), key=lambda part: part.key[1])
    wait_until_computed(client, (part for parts in partitions.values() for part in parts))
    return {key: partitions[key] for key in given}


def _choose_holders(client: Client, parts: list[Future]) -> dict[Future, str]:
    """Where several workers have a copy of a partition, take the one with the fewest so far."""
    who_has = client.who_has(parts)
    load: Counter[str] = Counter()
    holder = {}
    for part in dict.fromkeys(parts):
        if not who_has.get(part.key):
            raise WorkerLostError.of(None, "or its data was lost")
        holder[part] = min(sorted(who_has[part.key]), key=load.__getitem__)
        load[holder[part]] += 1
    return holder


def _survey(client: Client, holder: dict[Future, str]) -> tuple[dict[str, str], dict[Future, int]]:
    """Return each holder's identity and each partition's length, which Dask may not know."""
    held = defaultdict(list)
    for part, address in holder.items():
        held[address].append(part)
    tasks = [
        client.submit(_enrol, parts, workers=[address], pure=False)
        for address, parts in held.items()
    ]
    identities: dict[str, str] = {}
    length: dict[Future, int] = {}
    for address, (identity, lengths) in zip(held, collect(client, tasks, held), strict=True):
        identities[address] = identity
        length.update(zip(held[address], lengths, strict=True))
    return identities, length


def _enrol(parts: list[Any]) -> tuple[str, list[int]]:
    worker = get_worker()
    accept_links(worker)
    return worker.id, [part.shape[0] for part in parts]


def _cut(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]


def _check_length(number: int, position: int, n_rows: int, n_entries: int) -> None:
    rows = argument_name(number, 0)
    if not n_rows:
        raise ValueError(f"{rows} has no rows. Pass at least one.")
    if n_entries != n_rows:
        raise ValueError(
            f"{rows} has {n_rows:,} rows, but {argument_name(number, position)} has "
            f"{n_entries:,}. Pass one entry for each row, in order."
        )
