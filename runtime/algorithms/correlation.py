"""Correlation of long lines: each rank fetches the stretch of the signal that its own sums read."""

from itertools import accumulate, pairwise

from ...comms.geometry.layouts import REPLICATED, Layout, make_layout
from ...comms.geometry.views import View, select, whole
from ...kernels.emit.writer import ceil_divide
from ...kernels.workunits import correlation
from ..context import context
from ..graph import record
from ..graph.bases import Base, allocate
from ..graph.calls import LIBRARY, Algorithm
from ..graph.record import laid_out
from .scratch import pointer, run, run_length

MOST_TAPS = 1 << 16  # that every rank holds at one time

Line = tuple[Base, View]


def _cut(view: View, span: range) -> View:
    return select(view, [slice(span.start, span.stop)])


def _fetched(signal: Line, layout: Layout, spans: list[range]) -> Base:
    """A computed base in which each owner of `layout` holds its span of the signal. Spans may overlap."""
    base, view = signal
    if layout is REPLICATED:
        return laid_out(base, _cut(view, spans[0]), REPLICATED)
    ends = [0, *accumulate(map(len, spans))]
    stretches = record.new_base((ends[-1],), base.dtype, make_layout([ends], layout.owners, layout.origin))
    for span, place in zip(spans, pairwise(ends)):
        record.write(stretches, _cut(whole(stretches.shape), range(*place)), (base, _cut(view, span)))
    record.compute(stretches)
    return stretches


def correlate(signal: Line, taps: Line, shift: int, count: int) -> Base:
    """`count` sums of `signal[i + shift + j] * taps[j]` over j. Both have one dtype, and every tap meets the signal."""
    state, length = context(), signal[1].size
    layout = state.default_layout((count,))
    sums, width = allocate((count,), signal[0].dtype, layout), run_length(1024)
    boxes = {state.rank: (range(count),)} if layout is REPLICATED else layout.boxes
    for start in range(0, taps[1].size, MOST_TAPS):
        piece = laid_out(taps[0], _cut(taps[1], range(start, start + MOST_TAPS)), REPLICATED)
        lead, (tap_count,) = shift + start, piece.shape
        spans = {
            rank: range(length)[max(own.start + lead, 0) : max(own.stop + lead + tap_count - 1, 0)]
            for rank, (own,) in boxes.items()
        }
        stretch = _fetched(signal, layout, list(spans.values()))
        if state.rank in boxes:
            (own,), held = boxes[state.rank], spans[state.rank]
            numbers = len(own), width, own.start + lead - held.start, len(held), tap_count, start == 0
            run(correlation.correlate, ceil_divide(len(own), width), *map(pointer, (sums, stretch, piece)), *numbers)
    return sums


CORRELATE = Algorithm(LIBRARY, correlate)
