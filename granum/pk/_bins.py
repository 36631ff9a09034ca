"""Kokkos's sort into bins, on the arrays of one rank. NumPy does the sorting, or CuPy for its own arrays."""

import operator
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy

from ..runtime.context import context
from ..runtime.graph.foreign import wait_for_device
from ._host import fence
from ._views import View, array

__all__ = ["BinOp1D", "BinOp3D", "BinSort"]


def _module_of(data: Any) -> Any:
    return numpy if isinstance(data, numpy.ndarray) else context().space.xp


class _BinOp:
    """Along each axis, a key's bin is its distance from `low` times `scale`, rounded toward zero."""

    def __init__(self, counts: Sequence[int], lows: Sequence[float], scales: Sequence[float]) -> None:
        if min(counts) < 1 or prod(counts) >= 2**31:
            raise ValueError("there must be from 1 to 2**31 - 1 bins")
        self._counts, self._lows, self._scales = counts, lows, scales

    def _bins(self, keys: Any) -> Any:
        columns = keys[:, None] if keys.ndim == 1 else keys
        if columns.ndim != 2 or columns.shape[1] < len(self._counts):
            raise ValueError(f"keys of shape {keys.shape} do not fit {type(self).__name__}")
        bins: Any = 0
        for axis, (count, low, scale) in enumerate(zip(self._counts, self._lows, self._scales)):
            places = scale * (columns[:, axis].astype(float) - low)
            if (outside := ~((places > -1) & (places < count))).any():
                row = int(outside.argmax())
                raise IndexError(f"the key {keys[row]} in row {row} lies outside the bins")
            bins = bins * count + places.astype(numpy.int32)
        return bins


def _scale(count: int, low: float, high: float) -> float:
    if not low < high:
        raise ValueError(f"bins need a range from low to high, not from {low} to {high}")
    return count / (high - low)


class BinOp1D(_BinOp):
    """`max_bins` even bins from `min_value` on, and one more for `max_value` itself."""

    def __init__(self, keys: Any, max_bins: int, min_value: float, max_value: float) -> None:
        one_each = array(keys).dtype.kind in "iu" and 0 <= max_value - min_value <= max_bins
        scale = 1.0 if one_each else _scale(max_bins, min_value, max_value)
        super().__init__([operator.index(max_bins) + 1], [min_value], [scale])


class BinOp3D(_BinOp):
    """A grid of even bins in row-major order, for keys with three columns. Each option has a value for each."""

    def __init__(
        self, keys: Any, max_bins: Sequence[int], min_value: Sequence[float], max_value: Sequence[float]
    ) -> None:
        if not len(max_bins) == len(min_value) == len(max_value) == 3:
            raise ValueError("BinOp3D takes three counts, three lows and three highs")
        super().__init__(
            list(map(operator.index, max_bins)), list(min_value), list(map(_scale, max_bins, min_value, max_value))
        )


class BinSort:
    """Orders rows by the bins of their keys. Within a bin they keep their order, unless `sort_within_bins` is set."""

    def __init__(self, keys: Any, bin_op: _BinOp, sort_within_bins: bool = False) -> None:
        self._keys, self._operator, self._within = array(keys), bin_op, sort_within_bins
        self._order, self._counts, self._offsets = (View([0], numpy.int32) for _ in range(3))
        self._made = False

    def create_permute_vector(self) -> None:
        """Find the order, from the keys as they are now."""
        fence()
        keys, xp = self._keys.data, _module_of(self._keys.data)
        bins, count = self._operator._bins(keys), prod(self._operator._counts)
        if self._within:
            columns = keys.reshape(len(keys), -1)[:, : len(self._operator._counts)].T[::-1] if len(keys) else []
            order = xp.lexsort(xp.stack([*columns, bins]))
        else:
            order = xp.argsort(bins.astype(numpy.uint16) if count <= 2**16 else bins, kind="stable")  # by radix
        counts = xp.bincount(bins, minlength=count) if len(keys) else xp.zeros(count, int)
        self._order, self._counts, self._offsets = map(_as_view, (order, counts, counts.cumsum() - counts))
        self._made = True

    def get_permute_vector(self) -> View:
        """For each place in the order, the row that comes there."""
        return self._order

    def get_bin_count(self) -> View:
        """How many rows each bin has."""
        return self._counts

    def get_bin_offsets(self) -> View:
        """Where each bin starts in the order."""
        return self._offsets

    def sort(self, values: Any) -> None:
        """Put the first rows of `values`, one for each key, in that order."""
        if not self._made:
            self.create_permute_vector()
        fence()
        data, order = array(values).data, self._order.data
        if len(data) < len(order):
            raise ValueError(f"there are {len(order)} keys, but only {len(data)} rows to sort")
        data[: len(order)] = data[_module_of(data).asarray(order)]
        wait_for_device()


def _as_view(numbers: Any) -> View:
    view = View([len(numbers)], numpy.int32)
    view.data = numbers if isinstance(numbers, numpy.ndarray) else numbers.get()
    return view
