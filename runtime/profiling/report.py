"""A profile as text."""

import linecache
import os

from .accounts import ALL_LINES, PHASES, Row, Summary
from .advice import advice, stops, times

_MOST_ROWS, _MOST_SENTENCES, _LINES_IN_BRIEF = 20, 10, 3


def _place(line: str) -> str:
    return "all lines" if line == ALL_LINES else os.path.basename(line)


def _source(line: str) -> str:
    path, _, number = line.rpartition(":")
    return linecache.getline(path, int(number)).strip()[:80] if number.isdecimal() else ""


def _row(line: str, row: Row, ranks: int) -> str:
    account = row.summed
    cells = [f"{1e3 * seconds / ranks:.1f}" for seconds in (account.total, *account.seconds.values())]
    cells += [f"{1e3 * row.least:.1f}", f"{1e3 * row.most:.1f}", str(row.slowest)] if ranks > 1 else []
    cells += [str(count // ranks) for count in (stops(row), account.sent, account.gathered)]
    return f"{''.join(f' {cell:>9}' for cell in cells)}  {_place(line)}  {_source(line)}".rstrip()


def in_full(summary: Summary, whose: str) -> str:
    ranks, rows = summary.ranks, summary.costliest()
    headings = ["ms", *PHASES, *["least", "most", "on rank"] * (ranks > 1), "stops", "sent", "gathered"]
    lines = [f"granum: profile of {whose} over {summary.seconds:.3f} s"]
    lines.append(f"{''.join(f'{heading:>10}' for heading in headings)}  line")
    lines += [_row(line, row, ranks) for line, row in [*rows[:_MOST_ROWS], (ALL_LINES, summary.rows[ALL_LINES])]]
    lines += [f"granum: {_place(line)}: {text}" for line, text in advice(summary)[:_MOST_SENTENCES]]
    remarks = [(line, text, -(-count // ranks)) for line, row in rows for text, count in row.summed.remarks.items()]
    lines += [f"granum: {_place(line)}, {times(count)}: {text}" for line, text, count in remarks[:_MOST_SENTENCES]]
    return "\n".join(lines) + "\n"


def in_brief(summary: Summary, whose: str) -> str:
    """One line, so that those of many ranks can be compared."""
    whole = summary.rows[ALL_LINES].summed
    costliest = sorted(summary.costliest(), key=lambda item: -item[1].most)[:_LINES_IN_BRIEF]
    places = ", ".join(f"{_place(line)} ({row.most:.3f} s)" for line, row in costliest) or "no line"
    return f"granum: {whose}: busy {whole.busy:.3f} s, waiting {whole.seconds['waiting']:.3f} s; most at {places}\n"
