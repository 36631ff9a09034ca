"""The workunit of a scan along the middle axis of a dense (outer, length, inner) block of memory."""

from __future__ import annotations

from functools import cache

from .. import language
from .joins import joining


@language.function
def load(source, place, wide):
    """An element in the type of `wide`, which can hold it."""
    wide = source[place]
    return wide


@cache
def sweep_with(name):
    """The workunit for one associative operation. It needs no identity, and never swaps two operands."""
    join = joining(name.replace("logical", "bitwise"))  # its operands are booleans by now

    @language.workunit
    def scan(item, source, target, totals, carries, seeds, wide, length, inner, run, runs, width, tiles, seeded, down):
        """An item takes `run` steps along the axis, in `width` neighbouring columns.

        On the way up it leaves their totals. On the way `down` it writes the running values, which start from the
        carry of the run before, or from the seeds that other ranks have sent.
        """
        slot = pk.quotient(item, tiles)
        column = (item - slot * tiles) * width
        line = pk.quotient(slot, runs)
        number = slot - line * runs
        steps = min(run, length - number * run)
        place = (line * length + number * run) * inner + column
        own = slot * inner + column
        columns = min(width, inner - column)
        for lane in range(columns):
            wide = load(source, place + lane, wide)
            if down:
                if number > 0:
                    wide = join(carries[own - inner + lane], wide)
                elif seeded:
                    wide = join(seeds[line * inner + column + lane], wide)
                target[place + lane] = wide
            if width > 1:
                totals[own + lane] = wide
        if width > 1:
            for _ in range(1, steps):
                place += inner
                if down:
                    for lane in pk.simd(columns):
                        value = join(totals[own + lane], load(source, place + lane, wide))
                        totals[own + lane] = value
                        target[place + lane] = value
                else:
                    for lane in pk.simd(columns):
                        totals[own + lane] = join(totals[own + lane], load(source, place + lane, wide))
            return
        # Four loads are in flight together, and on the way up only one join in four waits for the one before.
        for _ in range((steps - 1) >> 2):
            a = load(source, place + inner, wide)
            b = load(source, place + 2 * inner, wide)
            c = load(source, place + 3 * inner, wide)
            d = load(source, place + 4 * inner, wide)
            if down:
                a = join(wide, a)
                b = join(a, b)
                c = join(b, c)
                wide = join(c, d)
                target[place + inner] = a
                target[place + 2 * inner] = b
                target[place + 3 * inner] = c
                target[place + 4 * inner] = wide
            else:
                wide = join(wide, join(join(a, b), join(c, d)))
            place += 4 * inner
        for _ in range((steps - 1) & 3):
            place += inner
            wide = join(wide, load(source, place, wide))
            if down:
                target[place] = wide
        if not down:
            totals[own] = wide

    return scan
