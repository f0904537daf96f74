"""Bins blocks of rows, as they come, into pages of codes."""

from .arrays import Array
from .backends.base import Backend
from .binning import TILE, Binning
from .budget import Budget
from .inputs.blocks import Columns, DenseBlock, SparseBlock


class PageWriter:
    """Fills one page if ``expected`` rows are known to fit on the device, and else several."""

    def __init__(
        self, backend: Backend, binning: Binning, budget: Budget, expected: int | None
    ) -> None:
        self._backend, self._binning, self._budget = backend, binning, budget
        self._expected, self._bin = expected, backend.binner(binning)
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
        self._park_unless_resident()
        return self._pages

    def _open_page(self) -> None:
        self._park_unless_resident()
        plan = self._budget.plan(self.n_rows)
        size = plan.page_rows
        if self._expected is not None:
            left = self._expected - self.n_rows
            size = left if plan.resident else min(size, left)
        shape = (-(-size // TILE), self._binning.n_planes, TILE)
        self._pages.append(self._backend.xp.zeros(shape, self._binning.dtype))
        self._room = shape[0] * TILE

    def _park_unless_resident(self) -> None:
        # Rows of unknown number may outgrow the device late, so earlier pages leave it too.
        if not self._budget.plan(self.n_rows).resident:
            for number in range(len(self._pages)):
                self._pages[number] = self._backend.park(self._pages[number])


def _parts(block: DenseBlock | SparseBlock, rows: slice) -> list[Columns] | list[SparseBlock]:
    count = rows.stop - rows.start
    if isinstance(block, SparseBlock):
        whole = count == block.n_rows
        return [block if whole else SparseBlock(count, block.matrix[rows], block.absent)]
    return [Columns(part.values[rows], part.features) for part in block.parts]
