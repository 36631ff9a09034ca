"""The written-out workunits that the start-up library has on OpenMP, so that no first run waits for them.

Nothing can stand in for these. An argument's kind is a dtype, which for a pointer stands in a tuple.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy

from ..build.kokkos import Generated
from ..language import SpanType
from ..operations import BOOL, FLOAT32, FLOAT64, INT64, UINT64
from ..translate import Source, loops, translate
from . import blocks, indexed, joins, ordering, pcg64

_PRELUDE = '#include "granum.hpp"\n#pragma GCC optimize("O2")'  # the rest of the library is built with less care
_INTEGERS, _MARKS, _FLOATS = (INT64,), (numpy.dtype("u1"),), (FLOAT64,)
_WORDS = [(numpy.dtype(code),) for code in ("u1", "u2", "u4", "i8", "c16")]
_CALLS = [
    (indexed.count_marks, (_INTEGERS, _MARKS, INT64, INT64)),
    (indexed.list_marked, (_INTEGERS, _INTEGERS, _MARKS, INT64, INT64, INT64)),
    (indexed.find_offsets, (_INTEGERS, _INTEGERS, _INTEGERS, INT64)),
    (indexed.find_owners, (_INTEGERS, _INTEGERS, _INTEGERS, INT64, INT64)),
    (indexed.count_owners, (_INTEGERS, INT64, _INTEGERS, INT64, INT64)),
    (indexed.owners_to_slots, (_INTEGERS, _INTEGERS, INT64, _INTEGERS, INT64, INT64)),
    *[(indexed.keep_marked, (word, _INTEGERS, _MARKS, INT64, INT64, word)) for word in _WORDS],
    *[(indexed.take, (word, word, _INTEGERS)) for word in _WORDS],
    *[(indexed.copy_rows, (word, word, _INTEGERS, _INTEGERS, *[INT64] * 6, BOOL)) for word in _WORDS],
    *[(indexed.depositor(None), (word, word, _INTEGERS, *[INT64] * 5)) for word in _WORDS],
    *[(indexed.updater(None), (word, word, _INTEGERS, _INTEGERS, *[INT64] * 6)) for word in _WORDS[2:]],
    *[(indexed.depositor("add"), (terms, terms, _INTEGERS, *[INT64] * 5)) for terms in (_INTEGERS, _FLOATS)],
    *[(ordering.tally, (sums, INT64, _INTEGERS, sums, BOOL, INT64, INT64)) for sums in (_INTEGERS, _FLOATS)],
    *[(ordering.add_tallies, (sums, sums, INT64, INT64)) for sums in (_INTEGERS, _FLOATS)],
    *[(blocks.copy_block, (values, values, *[INT64] * 14)) for values in (_FLOATS, _WORDS[-1])],
    (pcg64.fill_random, (_FLOATS, (FLOAT32,), _INTEGERS, INT64, (UINT64,), *[UINT64] * 9, *[INT64] * 8)),
]
SYMBOLS = {call: f"granum_workunit_{number}" for number, call in enumerate(_CALLS)}


def types_of(kinds: tuple[Any, ...]) -> list[Any]:
    return [SpanType(*kind) if type(kind) is tuple else kind for kind in kinds]


def _sources():
    texts = [_PRELUDE]
    for (workunit, kinds), symbol in SYMBOLS.items():
        kernel = translate(Source.of(workunit), (INT64, *types_of(kinds))).kernel
        texts.append(kernel.cpp.replace(kernel.symbol, symbol))
    return [*loops.LIBRARY.sources(), "\n".join(texts)]


_FILES = [Path(module.__file__) for module in (blocks, indexed, joins, ordering, pcg64)]
LIBRARY = Generated(_sources, [*loops.LIBRARY.inputs, Path(__file__), *_FILES])
