"""Bins blocks of rows, as they come, into pages of codes."""

from .arrays import Array
from .backends.base import Backend
from .binning import TILE, Binning
from .budget import Budget
from .inputs.blocks import Columns, DenseBlock, SparseBlock
from .memory import LARGEST_PAGE, MemoryPlan


class PageWriter:
    """Fills one page if ``expected`` rows are known to fit on the device, and else several."""

    def __init__(
        self, backend: Backend, binning: Binning, budget: Budget, expected: int | None
    ) -> None:
        self._backend, self._binning, self._budget = backend, binning, budget
        self._expected, self._bin = expected, backend.binner(binning)
        self._parked: list[Array] = []
        self._pages: list[Array] = []
        self._room = self.n_rows = 0

    def write(self, block: DenseBlock | SparseBlock) -> None:
        done = 0
        while done < block.n_rows:
            if not self._room:
                self._open_page()
            page, count = self._pages[-1], min(self._room, block.n_rows - done)
            for part in _parts(block, slice(done, done + count)):
                self._bin(part, page, len(page) * TILE - self._room)
            del page  # It may be parked next.
            done, self._room, self.n_rows = done + count, self._room - count, self.n_rows + count

    def finish(self) -> list[Array]:
        if unused_tiles := self._room // TILE:
            # A copy, since a view would keep the whole page's memory.
            self._pages[-1] = self._pages[-1][:-unused_tiles].copy()
        self._settle()
        return self._parked + self._pages

    def _open_page(self) -> None:
        plan, binning = self._settle(), self._binning
        size = plan.page_rows
        if self._expected is not None:
            left = self._expected - self.n_rows
            size = left if plan.resident else min(size, left)
        elif plan.resident:
            # Each page costs a call for each window, so they are large while memory is plentiful.
            spare = min((self._budget.bytes - plan.n_bytes) // 2, LARGEST_PAGE)
            size = max(size, spare // max(self._budget.demand.code_bytes, 1))
        shape = (-(-size // TILE), binning.n_planes, TILE)
        self._pages.append(self._backend.xp.zeros(shape, binning.dtype))
        self._room = shape[0] * TILE

    def _settle(self) -> MemoryPlan:
        """Plan for the rows so far, and move their pages off the device if they cannot stay."""
        plan = self._budget.plan(self.n_rows)
        step = plan.page_rows // TILE
        while self._pages and not plan.resident:
            page = self._pages.pop(0)
            for tile in range(0, len(page), step):
                self._parked.append(self._backend.park(page[tile : tile + step]))
        return plan


def _parts(block: DenseBlock | SparseBlock, rows: slice) -> list[Columns] | list[SparseBlock]:
    count = rows.stop - rows.start
    if isinstance(block, SparseBlock):
        whole = count == block.n_rows
        return [block if whole else SparseBlock(count, block.matrix[rows], block.absent)]
    return [Columns(part.values[rows], part.features) for part in block.parts]
