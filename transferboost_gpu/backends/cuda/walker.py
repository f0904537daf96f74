"""Launches the kernel that finds each row's leaves."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Array
from ...binning import TILE, Binning
from ..base import Window
from .nodes import NodeFormat, pack_nodes
from .runtime import Card, Runtime
from .shapes import LaunchShapes, ceil_divide, floor_power_of_two
from .sources import Source, assemble
from .staging import Stager

_TEAM = TILE // 4


@dataclass(frozen=True)
class WalkPlan:
    """What a block of the walk keeps in shared memory."""

    shared_codes: bool
    shared_nodes: bool
    tiles_per_block: int
    trees_per_stage: int
    shared_bytes: int


def plan_walk(card: Card, shapes: LaunchShapes, tile_bytes: int, tree_bytes: int) -> WalkPlan:
    n_teams = shapes.walk_threads // _TEAM
    # Leaving room for a second block lets a processor walk while the first waits for its trees.
    room = card.shared_bytes_per_block // 2 - 1024
    shared_nodes = shapes.shared_nodes and tree_bytes <= room // 2
    trees = max(min(shapes.walk_stage_bytes, room // 2) // tree_bytes, 1)
    stage_bytes = trees * tree_bytes * shared_nodes
    shared_codes = shapes.shared_codes and tile_bytes <= room - stage_bytes
    tiles = n_teams
    if shared_codes:
        tiles = min(floor_power_of_two((room - stage_bytes) // max(tile_bytes, 1)), n_teams)
        # Teams that share a tile need a tree each; where those do not fit, they stay global.
        teams_per_tile = n_teams // tiles
        if shared_nodes and trees >= teams_per_tile:
            trees -= trees % teams_per_tile
        elif shared_nodes:
            shared_nodes = False
    shared_bytes = tiles * tile_bytes * shared_codes + trees * tree_bytes * shared_nodes
    return WalkPlan(shared_codes, shared_nodes, tiles, trees, shared_bytes)


def walk_source(
    code: np.dtype,
    leaf: np.dtype,
    node: NodeFormat,
    categorical: bool,
    shared_codes: bool,
    shared_nodes: bool,
    threads: int,
) -> Source:
    switches = {
        "TILE": TILE,
        "THREADS": threads,
        "CUT_BITS": node.cut_bits,
        "PLANE_BITS": node.plane_bits,
        "CATEGORICAL": categorical,
        "SHARED_CODES": shared_codes,
        "SHARED_NODES": shared_nodes,
    }
    return assemble("walk", {"Code": code, "Leaf": leaf, "Node": f"i{node.n_bytes}"}, switches)


class CudaWalker:
    def __init__(
        self, runtime: Runtime, stager: Stager, shapes: LaunchShapes, binning: Binning
    ) -> None:
        self._runtime, self._stager, self._shapes = runtime, stager, shapes
        nodes = pack_nodes(binning, shapes.compact_nodes)
        self._tile_bytes = TILE * binning.row_bytes
        tree_bytes = (2 * binning.shape.most_leaves - 1) * nodes.format.n_bytes
        self._plan = plan = plan_walk(runtime.card, shapes, self._tile_bytes, tree_bytes)
        categorical = nodes.first_set_plane < binning.n_planes
        source = walk_source(
            binning.dtype,
            binning.leaf_dtype,
            nodes.format,
            categorical,
            plan.shared_codes,
            plan.shared_nodes,
            shapes.walk_threads,
        )
        strides = TILE * binning.dtype.itemsize, nodes.format.n_bytes
        self._kernel = runtime.kernel(
            source,
            n_planes=binning.n_planes,
            nodes=runtime.upload(nodes.words),
            node_start=runtime.upload(nodes.start),
            set_start=runtime.upload(binning.set_start[: None if categorical else 0]),
            set_words=runtime.upload(binning.set_words),
            first_set_plane=nodes.first_set_plane,
            tiles_per_block=plan.tiles_per_block,
            stride_bytes=runtime.upload(np.array(strides, np.uint32)),
        )

    def __call__(self, page: Array, window: Window, first_row: int) -> None:
        n_tiles, (n_trees, n_rows) = page.shape[0], window.leaves.shape
        if first_row + n_tiles * TILE > n_rows or len(window.trees) > n_trees:
            raise ValueError(f"{n_tiles} tiles from row {first_row} do not fit in the window.")
        if not n_tiles or not window.trees:
            return
        if not isinstance(page, np.ndarray):
            self._walk(page, n_tiles, window, first_row)
            return
        step = max(self._shapes.chunk_bytes // max(self._tile_bytes, 1), 1)
        for tile in range(0, n_tiles, step):
            run = page[tile : tile + step]
            with self._stager.copy_of_pinned(run) as tiles:
                self._walk(tiles, len(run), window, first_row + tile * TILE)

    def _walk(self, tiles: Array, n_tiles: int, window: Window, first_row: int) -> None:
        plan, n_trees = self._plan, len(window.trees)
        row_blocks = ceil_divide(n_tiles, plan.tiles_per_block)
        wanted_blocks = self._runtime.card.n_processors * self._shapes.walk_blocks_per_processor
        trees_per_block = ceil_divide(n_trees, ceil_divide(wanted_blocks, row_blocks))
        self._kernel(
            row_blocks * ceil_divide(n_trees, trees_per_block),
            self._shapes.walk_threads,
            plan.shared_bytes,
            page=tiles,
            n_tiles=n_tiles,
            first_tree=window.trees.start,
            n_trees=n_trees,
            leaves=window.leaves,
            leaves_stride=window.leaves.shape[1],
            first_row=first_row,
            trees_per_block=trees_per_block,
            trees_per_stage=plan.trees_per_stage if plan.shared_nodes else trees_per_block,
        )
        self._kernel.forget("page", "leaves")
