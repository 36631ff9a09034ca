"""The header of a NetCDF file in the 64-bit classic format, CDF-5, and where it puts each variable.

Values lie in row-major order at offsets that the header fixes, so all ranks can write them. The library is of no use
for that: it moves all values, written or not, whenever a definition makes the header grow.
"""

import re
import struct
import unicodedata
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from ..comms.geometry.views import Shape
from ..comms.transport.files import Region
from ..kernels.operations import DType

COUNT = struct.Struct(">q")
RECORDS_AT = 4  # the offset of the count of records
_TYPES = {code: n for n, code in enumerate(("i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"), 1)}
_HELD_AS = {"b1": "i1", "f2": "f4"}
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12
_NAME = re.compile(r"(?:\w|[^\x00-\x7f])[^/\x00-\x1f\x7f]*(?<! )")
_LONGEST_NAME = 256


class Variable(NamedTuple):
    """One that is `recorded` also has the unlimited dimension, before its own."""

    name: str
    dims: tuple[str, ...]
    shape: Shape
    dtype: DType
    attributes: Mapping[str, Any]
    recorded: bool = False

    @property
    def stored(self) -> DType:
        code = self.dtype.str[1:]
        return numpy.dtype(f">{_HELD_AS.get(code, code)}")

    @property
    def nbytes(self) -> int:
        return -(-prod(self.shape) * self.stored.itemsize // 4) * 4

    @property
    def lengths(self) -> list[tuple[str, int]]:
        """A complex number is a pair along one more dimension."""
        return [*zip(self.dims, self.shape), *[("complex", 2)] * (self.dtype.kind == "c")]


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _name(name: str) -> bytes:
    text = unicodedata.normalize("NFC", name).encode()
    if not _NAME.fullmatch(name) or len(text) > _LONGEST_NAME:
        raise ValueError(f"{name!r} cannot be a name in a NetCDF file")
    return COUNT.pack(len(text)) + _padded(text)


def _list(tag: int, items: Sequence[bytes]) -> bytes:
    return struct.pack(">iq", tag if items else 0, len(items)) + b"".join(items)


def _type(name: str, dtype: DType) -> bytes:
    if dtype.str[1:] not in _TYPES:
        raise TypeError(f"NetCDF cannot hold {name!r}, whose dtype is {dtype}")
    return struct.pack(">i", _TYPES[dtype.str[1:]])


def _attribute(name: str, value: Any) -> bytes:
    text = value.encode() if isinstance(value, str) else value
    values = numpy.frombuffer(text, "S1") if isinstance(text, bytes) else numpy.asarray(value)
    kind = _type(name, stored := numpy.dtype(_HELD_AS.get(values.dtype.str[1:], values.dtype)))
    if values.ndim > 1:
        raise TypeError(f"NetCDF cannot hold the attribute {name!r}, which has {values.ndim} axes")
    return _name(name) + kind + COUNT.pack(values.size) + _padded(values.astype(stored.newbyteorder(">")).tobytes())


def _attributes(attributes: Mapping[str, Any]) -> bytes:
    return _list(_ATTRIBUTES, [_attribute(name, value) for name, value in attributes.items()])


class Plan:
    """The `header`, then the variables without records, and then one record after another."""

    def __init__(self, variables: Sequence[Variable], attributes: Mapping[str, Any], unlimited: str = "") -> None:
        self._variables, self._unlimited = {variable.name: variable for variable in variables}, unlimited
        self._lengths = {unlimited: 0} if unlimited else {}
        for variable in variables:
            for dim, length in variable.lengths:
                if not length or self._lengths.setdefault(dim, length) != length:
                    raise ValueError(f"NetCDF cannot hold {variable.name!r}, with {length} elements along {dim!r}")
        self._begins = dict.fromkeys(self._variables, 0)
        end = len(self._header(attributes))
        for variable in sorted(variables, key=lambda variable: variable.recorded):
            self._begins[variable.name], end = end, end + variable.nbytes
        self.record_bytes = sum(variable.nbytes for variable in variables if variable.recorded)
        self._records_begin = end - self.record_bytes
        self.header = self._header(attributes)

    def _header(self, attributes: Mapping[str, Any]) -> bytes:
        dimensions = [_name(name) + COUNT.pack(length) for name, length in self._lengths.items()]
        variables = [self._entry(variable) for variable in self._variables.values()]
        lists = _list(_DIMENSIONS, dimensions) + _attributes(attributes) + _list(_VARIABLES, variables)
        return b"CDF\5" + COUNT.pack(0) + lists

    def _entry(self, variable: Variable) -> bytes:
        dims = [self._unlimited] * variable.recorded + [dim for dim, _ in variable.lengths]
        numbers = [len(dims), *map(list(self._lengths).index, dims)]
        element = numpy.zeros((), variable.stored).real.dtype
        attributes = dict(variable.attributes) | ({"dtype": "bool"} if variable.dtype == bool else {})  # for xarray
        if "_FillValue" in attributes:
            attributes["_FillValue"] = numpy.asarray(attributes["_FillValue"]).real.astype(element)
        start = _name(variable.name) + b"".join(map(COUNT.pack, numbers)) + _attributes(attributes)
        return start + _type(variable.name, element) + struct.pack(">qq", variable.nbytes, self._begins[variable.name])

    def length(self, records: int = 0) -> int:
        return self._records_begin + records * self.record_bytes

    def region(self, path: Path, name: str, record: int = 0) -> Region:
        variable = self._variables[name]
        return Region(path, self._begins[name] + record * self.record_bytes, variable.shape, variable.stored)
