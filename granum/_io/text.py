"""Text files, through NumPy's own readers and writer."""

import inspect
import itertools
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from .._numpy.records.making import from_host
from ..runtime.algorithms import storage
from ..runtime.context import context
from .damage import as_value_error
from .sequence import Slabs, as_saved, write_in_sequence

_OF_DECOMPRESSORS = (EOFError, OSError, zlib.error, lzma.LZMAError)
_WAYS_OUT = "check `delimiter`, `skip_header`, `skip_footer` and `missing_values`"
_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_ONE_NUMBER = re.compile(rf"\s*(?:{_NUMBER}|nan|inf)\s*")
_NUMBERS = re.compile(rf"[\s\"']*{_NUMBER}(?:[\s\"',;|]+{_NUMBER})*[\s\"']*")
_UNSPLIT = re.compile(rf"[;\t]{_NUMBER}(?:[;\t]|$)")  # a whole line with another delimiter
_CELLS_JUDGED = 1000


def _options(reader: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """All by name. The default encoding drops a byte order mark, which would spoil the first cell."""
    given = {"encoding": "utf-8-sig"} | inspect.signature(reader).bind(*arguments, **options).arguments
    return given | {"fname": storage.to_read(given["fname"])} if isinstance(given["fname"], storage.NAME) else given


def _read(reader: Callable[..., Any], options: dict[str, Any]) -> Any:
    job = context().job
    with job.together("reading text"), as_value_error("the text cannot be read", _OF_DECOMPRESSORS):
        values = reader(**options)
    unpacked = isinstance(values, list)  # the fields of a structured dtype
    parts = values if unpacked else [values]
    if not all(part.dtype.isnative for part in parts):
        raise TypeError("Granum arrays have the machine's byte order: read the text with a native dtype")
    job.meet(f"a table of {[(part.shape, part.dtype) for part in parts]}")
    arrays = [part if isinstance(part, numpy.ma.MaskedArray) else from_host(part) for part in parts]
    return arrays if unpacked else arrays[0]


def loadtxt(*arguments: Any, **options: Any) -> Any:
    """`numpy.loadtxt`. Every rank parses the whole file, and keeps its part. A structured dtype gives records."""
    return _read(numpy.loadtxt, _options(numpy.loadtxt, arguments, options))


def _warn_of_numbers_as_text(values: NDArray[Any], label: str) -> None:
    """One stray cell, quotes or another delimiter make NumPy take a whole column of numbers for words."""
    for name in values.dtype.names or ():
        _warn_of_numbers_as_text(values[name], f"the column {name!r}")
    if values.dtype.kind == "c" and values.size and not values.imag.any():
        cause = "a number in brackets is read as complex, and as positive; `loose=True` accepts it"
        return warnings.warn(f"{label} is complex without imaginary parts: {cause}", UserWarning, stacklevel=5)
    if values.dtype.kind != "U":
        return
    for column in values.T if values.ndim == 2 else [values.ravel()]:
        cells = [cell for cell in column[:_CELLS_JUDGED].tolist() if cell.strip()]
        if 2 * sum(bool(_NUMBERS.fullmatch(cell) or _UNSPLIT.search(cell)) for cell in cells) <= len(cells):
            continue
        if odd := next((cell for cell in column.tolist() if cell.strip() and not _ONE_NUMBER.fullmatch(cell)), None):
            advice = f"{_WAYS_OUT}; `loose=True` accepts it"
            message = f"{label} is mostly numbers, but is read as text because of {odd!r}: {advice}"
            return warnings.warn(message, UserWarning, stacklevel=5)


def _guessing_dtypes(**options: Any) -> Any:
    try:
        values = numpy.genfromtxt(**options)
    except TypeError as error:
        if not isinstance(error.__context__, ValueError):  # NumPy trips when a word follows integers
            raise
        raise ValueError(f"{error.__context__} in a column of integers: {_WAYS_OUT}, or give `dtype`") from None
    if not options.get("loose"):
        for part in values if isinstance(values, list) else [values]:
            _warn_of_numbers_as_text(
                numpy.asarray(part).T if options.get("unpack") else numpy.asarray(part), "a column"
            )
    return values


def _naming_a_bad_cell(fname: Any, **options: Any) -> Any:
    """NumPy reads what is no number as NaN without a word, so a first, strict pass looks for such a cell."""
    first, second = itertools.tee(fname) if isinstance(fname, Iterator) else (fname, fname)
    try:
        return numpy.genfromtxt(first, **options, loose=False)
    except ValueError as error:
        if not str(error).startswith("Cannot convert"):
            raise
        advice = f"{_WAYS_OUT}; `loose=True` accepts it, and `loose=False` refuses it"
        warnings.warn(f"{error}, so it and any like it are read as missing: {advice}", UserWarning, stacklevel=4)
    return numpy.genfromtxt(second, **options)


def genfromtxt(*arguments: Any, **options: Any) -> Any:
    """`numpy.genfromtxt`. Every rank parses the whole file, and keeps its part. `names` gives records.

    A cell that is neither a number nor one of `missing_values` is read as missing or, with `dtype=None`, makes its
    column text. Both warn, unless `loose=True`.
    """
    given = _options(numpy.genfromtxt, arguments, options)
    usual = numpy.genfromtxt if "loose" in given else _naming_a_bad_cell
    with as_value_error("the text has no line of names, or too few columns", (IndexError,)):
        return _read(_guessing_dtypes if given.get("dtype", float) is None else usual, given)


def savetxt(
    fname: Any,
    X: Any,
    fmt: str | Sequence[str] = "%.18e",
    delimiter: str = " ",
    newline: str = "\n",
    header: str = "",
    footer: str = "",
    comments: str = "# ",
    encoding: str | None = None,
) -> None:
    """`numpy.savetxt`. The rows pass through rank 0, a slab at a time."""
    array = as_saved(X)
    if array.ndim not in (1, 2):
        raise ValueError(f"Expected 1D or 2D array, got {array.ndim}D array instead")
    no_rows = numpy.empty((0, *array.shape[1:]), array.dtype)

    def write(target: Any, slabs: list[Slabs]) -> None:
        opener = numpy.lib.npyio.DataSource(os.curdir).open  # compresses by the suffix
        with opener(str(target), "wt", encoding) if isinstance(target, Path) else nullcontext(target) as stream:
            emit = partial(numpy.savetxt, stream, fmt=fmt, delimiter=delimiter, newline=newline, encoding=encoding)
            emit(no_rows, header=header, comments=comments)
            for rows in slabs[0]:
                emit(rows)
            emit(no_rows, footer=footer, comments=comments)

    write_in_sequence(fname, [array], write, whole_rows=True)
