"""How many threads ``n_jobs`` stands for."""

import os


def count_threads(n_jobs: int | None = None) -> int:
    """None and -1 are all the cores that this process may use, -2 is all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(cores + 1 + int(n_jobs or -1), 1)
