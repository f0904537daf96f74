"""A report as a few small tables, set as plain text or as HTML."""

import html
import textwrap
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..settings import GIVEN
from .leaves import THIN
from .report import Report
from .settings import is_neutral

_MOST_ITEMS = 5
_WIDTH = 100


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def as_text(report: Report) -> str:
    blocks = [_title(report)]
    for header, rows in _tables(report):
        lines = [header, *(["  " + first, *others] for first, *others in rows)]
        widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
        blocks.append("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
    notices = (f"Note: {printable(notice)}" for notice in report.notices)
    return "\n\n".join([*blocks, *(textwrap.fill(notice, _WIDTH) for notice in notices)])


def as_html(report: Report) -> str:
    def row(tag: str, cells: list[str]) -> str:
        joined = "".join(f'<{tag} style="text-align:left">{_escape(c)}</{tag}>' for c in cells)
        return f"<tr>{joined}</tr>"

    tables = (
        f"<table><thead>{row('th', header)}</thead>"
        f"<tbody>{''.join(row('td', cells) for cells in rows)}</tbody></table>"
        for header, rows in _tables(report)
    )
    notices = (f"<p><b>Note:</b> {_escape(printable(notice))}</p>" for notice in report.notices)
    body = "".join([f"<p><b>{_escape(_title(report))}</b></p>", *tables, *notices])
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal or break a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _escape(text: str) -> str:
    # A notebook sets what lies between two dollar signs of one element as a formula.
    return html.escape(text).replace("$", "<span>$</span>")


def _title(report: Report) -> str:
    rounds, total = report.n_rounds, report.n_source_rounds
    kept = f"{rounds:,} of {total:,}" if rounds < total else f"{total:,}"
    return (
        f"Refit of {kept} round{'s' * (total > 1)} on {report.n_rows:,} "
        f"row{'s' * (report.n_rows > 1)} in "
        f"{sum(report.seconds.values()):.3g} s ({printable(report.device)})"
    )


def _tables(report: Report) -> list[Table]:
    settings = [
        [name, _cell(setting.value), printable(setting.origin)]
        for name, setting in report.settings.items()
        if setting.origin == GIVEN or not is_neutral(name, setting)
    ]
    selection = report.selection or {}
    chosen = [
        [printable(name), _cell(value)]
        for name, value in selection.items()
        if not _is_records(value)
    ]
    tables = [
        Table(["Setting", "Value", "From"], settings),
        Table(["Cross-validation", ""], chosen),
        *(_records(name, value) for name, value in selection.items() if _is_records(value)),
        Table(["Mean loss", "Source", "Start", "Refit"], _losses(report)),
        Table(["Details", ""], _details(report)),
    ]
    return [table for table in tables if table.rows]


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def _records(name: str, records: list[Mapping[str, Any]]) -> Table:
    shown = list(enumerate(records[:_MOST_ITEMS], 1))
    rows = [[f"{n} of {len(records)}", *map(_cell, record.values())] for n, record in shown]
    return Table([_cell(name).capitalize(), *map(_cell, records[0])], rows)


def _losses(report: Report) -> list[list[str]]:
    rows, end = [], report.n_rounds
    loss, exact = report.training_loss, report.training_loss_is_exact
    if loss is not None and exact is not None:
        after = _cell(loss[end]) + ("" if exact[end] else " (estimated)")
        rows.append(["training", "-", _cell(loss[0]), after])
    for number, entry in enumerate(report.held_out):
        rows.append(
            [f"eval_set[{number}]", *map(_cell, [entry.before, entry.loss[0], entry.after])]
        )
    return rows


def _details(report: Report) -> list[list[str]]:
    leaves = report.leaves
    coverage = (
        f"{leaves.count:,}: {leaves.empty:.1%} empty, {leaves.thin:.1%} thin (under {THIN} rows)"
    )
    rows = [["leaves", coverage]]
    if report.moved:
        largest = islice(report.moved.items(), 3)
        rows.append(["moved most", ", ".join(f"{printable(c)} {s:.0%}" for c, s in largest)])
    unseen = {"unseen categories": report.unseen}
    unseen |= {f"unseen in eval_set[{n}]": e.unseen for n, e in enumerate(report.held_out)}
    for title, counts in unseen.items():
        if counts:
            most = sorted(counts.items(), key=lambda item: -item[1])
            rows.append([title, _listed([f"{printable(c)} in {n:,} rows" for c, n in most])])
    stages = ", ".join(f"{stage} {seconds:.2g}" for stage, seconds in report.seconds.items())
    return [*rows, ["seconds", stages]]


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, Mapping):
        return _listed([f"{_cell(key)}: {_cell(item)}" for key, item in value.items()])
    if isinstance(value, list):
        return _listed([_cell(item) for item in value])
    return f"{value:.5g}" if isinstance(value, float | np.floating) else printable(str(value))


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_ITEMS
    return ", ".join(items[:_MOST_ITEMS]) + (f" and {more:,} more" if more > 0 else "")
