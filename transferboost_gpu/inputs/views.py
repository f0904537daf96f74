"""Joins columns that lie side by side in memory, so that binning makes one pass over them."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..arrays import Host
from .blocks import Columns


def join_views(views: Mapping[int, Host]) -> list[Columns]:
    """Turn 1-D arrays, by feature, into few 2-D ones without copying."""
    groups = defaultdict(list)
    for feature, view in views.items():
        # Only views of one owner may join: the joined array keeps just that owner alive.
        owner = view if view.base is None else view.base
        groups[id(owner), view.dtype, view.strides].append((view.ctypes.data, feature))

    parts = []
    for group in groups.values():
        addresses, features = zip(*sorted(group), strict=True)
        gaps = [after - before for before, after in pairwise(addresses)]
        start = 0
        while start < len(group):
            stop = start + 1
            while stop < len(group) and gaps[stop - 1] == gaps[start]:
                stop += 1
            first = views[features[start]]
            if stop == start + 1:
                values = first[:, None]
            else:
                shape, strides = (len(first), stop - start), (first.strides[0], gaps[start])
                values = as_strided(first, shape, strides, writeable=False)
            parts.append(Columns(values, np.array(features[start:stop])))
            start = stop
    return parts
