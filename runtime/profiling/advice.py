"""What the numbers of a profile suggest, in the words of a script's author."""

from collections.abc import Iterator

from .accounts import ALL_LINES, Row, Summary

_WORTH_A_WORD = 0.1  # of the whole time
_OFTEN = 20
_SHORT_OPERATION = 50e-6  # seconds; in shorter ones the time goes to Python, and not to the elements
_MANY_BYTES = 1 << 20  # for a rank to send or gather
_LESS_OFTEN = "reads a result {times}, and each time all earlier work must finish: read it every tenth step or so"
# By the reason of a flush. The others are Granum's own affair.
_BY_REASON = {
    "a reduction to a scalar": _LESS_OFTEN,
    "a value is needed": _LESS_OFTEN,
    "small work needs a value": "works on a few elements between large operations {times}: use whole slices",
    "memory is shared with another library": "shares memory with another library, so {times} it cannot be fused with "
    "the next line: drop what refers to `.local` when you are done with it",
    "an array changes its layout": "makes an array change its layout {times}: keep work on single elements together",
}


def times(count: int) -> str:
    return f"{count:,} time{'s' * (count != 1)}"


def stops(row: Row) -> int:
    """How often the line has made pending work run, on all ranks."""
    return sum(count for reason, count in row.summed.flushes.items() if reason in _BY_REASON)


def _for_line(row: Row, ranks: int, whole: float) -> Iterator[str]:
    """`whole` is the time of all lines on all ranks."""
    account, seconds, much = row.summed, row.summed.seconds, _WORTH_A_WORD * whole
    for text in dict.fromkeys(_BY_REASON.values()):
        count = sum(count for reason, count in account.flushes.items() if _BY_REASON.get(reason) == text) // ranks
        if count >= _OFTEN:
            yield text.format(times=times(count))
    if account.total > much and account.total < account.operations * _SHORT_OPERATION:
        count = account.operations // ranks
        yield f"makes {count:,} short operations: work on larger arrays, or put the loop's body under granum.fuse"
    elif seconds["python"] > much:
        yield "spends its time outside array operations: in Python, in another library or on files"
    if ranks > 1 and (late := row.most - account.busy / ranks) * ranks > much:
        yield f"takes rank {row.slowest} {late:.3g} s longer than the mean, and the others wait: share this work evenly"
    if seconds["waiting"] > much and account.sent >= _MANY_BYTES * ranks:
        sent = f"{account.sent / ranks / 1e6:.3g} MB"
        yield f"waits for other ranks, and each sends {sent}: use fewer ranks, or cut the arrays along other axes"
    if account.gathered >= _MANY_BYTES * ranks:
        yield f"copies {account.gathered / ranks / 1e6:.3g} MB of whole arrays to a rank: reduce or slice them first"


def advice(summary: Summary) -> list[tuple[str, str]]:
    """Each with its line, the costliest first. What concerns no single line has `ALL_LINES`."""
    whole = summary.rows[ALL_LINES].summed
    found = [(line, text) for line, row in summary.costliest() for text in _for_line(row, summary.ranks, whole.total)]
    for phase, remedy in [
        ("compiling", "a later run skips that, if GRANUM_CACHE_DIR is kept between jobs"),
        ("planning", "that shrinks in a longer run, if each turn of a loop makes the same calls on the same shapes"),
    ]:
        if whole.seconds[phase] > 2 * _WORTH_A_WORD * whole.total:
            found.append((ALL_LINES, f"{whole.seconds[phase] / whole.total:.0%} of the time goes to {phase}: {remedy}"))
    return found
