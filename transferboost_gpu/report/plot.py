"""The report's figure."""

from itertools import islice
from typing import Any

import numpy as np

from ..errors import require
from .leaves import THIN
from .report import Report
from .tables import printable

_MOST_POINTS = 5000
_MOST_COLUMNS = 10
_LONGEST_NAME = 28
_GREY = "0.45"


def draw(report: Report) -> Any:
    pyplot = require("matplotlib.pyplot", "plot")
    panels = [_draw_leaves, _draw_columns]
    if report.training_loss is not None or report.held_out:
        panels.insert(0, _draw_losses)
    size = (4.2 * len(panels), 3.8)
    figure, axes = pyplot.subplots(1, len(panels), figsize=size, layout="constrained")
    for panel, ax in zip(panels, axes, strict=True):
        ax.spines[["top", "right"]].set_visible(False)
        panel(ax, report)
    return figure


def _draw_losses(ax: Any, report: Report) -> None:
    loss, exact = report.training_loss, report.training_loss_is_exact
    if loss is not None and exact is not None:
        label = "training" if exact.all() else "training (estimate; dots exact)"
        dots = {} if exact.all() else {"marker": "o", "markersize": 4, "markevery": exact.tolist()}
        ax.plot(loss, color="C0", label=label, **dots)
    for number, entry in enumerate(report.held_out):
        name, color = f"eval_set[{number}]", f"C{number + 1}"
        ax.plot(entry.loss, color=color, label=name)
        if entry.before is not None and np.isfinite(entry.before):
            # A source that is far off would flatten the curves, so it is only named.
            drawn = np.concatenate([line.get_ydata() for line in ax.lines])
            drawn = drawn[np.isfinite(drawn)]
            near = len(drawn) and entry.before <= drawn.max() + 2 * np.ptp(drawn)
            height = np.full(len(entry.loss), entry.before if near else np.nan)
            label = f"source on {name}: {entry.before:.3g}{'' if near else ', off the scale'}"
            ax.plot(height, color=color, linestyle="--", linewidth=1, label=label)
    if report.held_out and report.n_rounds < report.n_source_rounds:
        label = f"kept {report.n_rounds} rounds"
        ax.axvline(report.n_rounds, color=_GREY, linestyle=":", label=label)
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set(title="Loss", xlabel="round", ylabel="mean loss")
    ax.legend(fontsize="small", frameon=False)


def _draw_leaves(ax: Any, report: Report) -> None:
    refit = report.refit
    old = report.source.leaves_behind(refit.ensemble.layout)
    new, n_rows = refit.ensemble.leaf_value, refit.sums[2]
    shown = np.random.default_rng(0).permutation(len(new))[:_MOST_POINTS]
    old, new, n_rows = old[shown], new[shown], n_rows[shown]
    for chosen, color, label in [
        (n_rows >= THIN, "C0", f"{THIN} rows or more"),
        ((n_rows > 0) & (n_rows < THIN), "C1", "thin"),
        (n_rows == 0, _GREY, "empty"),
    ]:
        if chosen.any():
            ax.scatter(old[chosen], new[chosen], 7, color, alpha=0.5, linewidths=0, label=label)
    if report.facts.shares_scale:
        ax.axline((0, 0), slope=1, color=_GREY, linewidth=0.8, label="unchanged")
    sample = f" ({len(shown):,} of {report.leaves.count:,})" * (len(shown) < report.leaves.count)
    ax.set(title=f"Leaf values{sample}", xlabel="source", ylabel="refit")
    ax.legend(fontsize="small", framealpha=0.9, markerscale=2, loc="upper left")


def _draw_columns(ax: Any, report: Report) -> None:
    moved = dict(islice(report.moved.items(), _MOST_COLUMNS))
    names = [printable(name) for name in moved]
    names = [n if len(n) <= _LONGEST_NAME else n[: _LONGEST_NAME - 1] + "…" for n in names]
    ax.barh(range(len(moved)), [100 * share for share in moved.values()], color="C0")
    ax.set_yticks(range(len(moved)), names, parse_math=False, usetex=False)
    ax.invert_yaxis()
    title = "Columns whose splits moved most" if moved else "No split moved"
    ax.set(title=title, xlabel="percent of the change")
