"""What a GPU does around its own messages, so that the host need not wait for them.

`signs` are words of host memory. PASSED counts the beginnings and the ends of transfers, and so is odd during one.
VERDICT tells of the first reduction whose ranks had different seals: it is k + 1 if rank k ran other operations than
this one, and -k if rank k had other host values than rank 0. JUDGED is what PASSED was then.
"""

from __future__ import annotations

from .. import language

PASSED, JUDGED, VERDICT = SIGNS = range(3)
_VALUE_BITS = 32  # the low part of a seal


def _count(signs, kept):
    """`kept` is the device's own copy of the signs, which is quicker to read."""
    kept[PASSED] += 1
    signs[PASSED] = kept[PASSED]


@language.workunit
def mark(item, signs, kept):
    _count(signs, kept)


@language.workunit
def fill_in(item, signs, kept, parts, seals, own, nbytes, seal, rank, ranks):
    """An item is a byte of all ranks' parts. The sum of all ranks' tables has the part and the seal of each."""
    place = item - rank * nbytes
    parts[item] = own[place] if 0 <= place < nbytes else pk.uint8(0)
    if item < ranks:
        seals[item] = seal if item == rank else 0
    if item == 0:
        _count(signs, kept)


@language.workunit
def compare_seals(item, signs, kept, seals, rank, ranks):
    verdict = 0
    for other in range(ranks):
        if verdict == 0 and seals[other] != seals[0]:
            verdict = -other
    for other in range(ranks):
        if verdict <= 0 and seals[other] >> _VALUE_BITS != seals[rank] >> _VALUE_BITS:
            verdict = other + 1
    if verdict != 0 and signs[VERDICT] == 0:
        signs[JUDGED] = kept[PASSED]
        signs[VERDICT] = verdict
    _count(signs, kept)
