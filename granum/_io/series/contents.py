"""What a series holds: its grid or mesh, and the shape and dtype of each field. All formats keep this as JSON."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy

from ...comms.geometry.views import Shape
from ...kernels.operations import DType

ATTRIBUTE = "granum_series"
TIME, POINTS, CELLS = "time", "points", "cells"
MOST_FIELDS, MOST_AXES, LONGEST_NAME = 256, 8, 64  # so that the description fits into an attribute of HDF5
CELL_KINDS = {
    (2, 2): "Polyline", (3, 2): "Polyline", (2, 3): "Triangle", (3, 3): "Triangle",
    (2, 4): "Quadrilateral", (3, 4): "Tetrahedron", (3, 8): "Hexahedron",
}  # by the coordinates of a point and the points of a cell  # fmt: skip
_VERSION = 1
_NAME = re.compile(r"(?!__)[^\W\d]\w*")


class Variable(NamedTuple):
    """A constant, or one frame of a field."""

    name: str
    shape: Shape
    dtype: DType
    dims: tuple[str, ...] = ()

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Geometry(NamedTuple):
    """As the caller gave it. A single number stands for all axes."""

    spacing: tuple[float, ...] | float | None
    origin: tuple[float, ...] | float | None
    dims: tuple[str, ...] | None
    mesh: tuple[Variable, ...]  # the points, and the cells if there are any

    def ndim(self) -> int | None:
        counts = {len(option) for option in (self.spacing, self.origin, self.dims) if isinstance(option, tuple)}
        if len(counts) > 1 or not counts <= set(range(1, MOST_AXES + 1)):
            raise ValueError("`spacing`, `origin` and `dims` have one entry for each axis of the grid")
        return counts.pop() if counts else None


def check_name(name: Any) -> None:
    """All three formats take these, and none of them is special in XML or in a path."""
    fits = isinstance(name, str) and _NAME.fullmatch(name) and len(name.encode()) <= LONGEST_NAME
    if not fits or not unicodedata.is_normalized("NFC", name):
        raise ValueError(f"a name in a series is an identifier of at most {LONGEST_NAME} bytes, unlike {name!r}")


def _each(option: tuple[float, ...] | float | None, ndim: int, default: float) -> tuple[float, ...]:
    return option if isinstance(option, tuple) else (default if option is None else option,) * ndim


def _default_dims(ndim: int, fields: Sequence[Variable]) -> tuple[str, ...]:
    letters = ("x", "y", "z")[:ndim]
    free = ndim <= 3 and not any(field.name in letters for field in fields)
    return letters if free else tuple(f"x{axis}" for axis in range(ndim))


class Contents:
    """`fields` end with the time. The grid has the shape of the first field that has as many axes as it."""

    def __init__(self, geometry: Geometry, fields: Sequence[Variable]) -> None:
        self.geometry, self._given = geometry, tuple(fields)
        self.grid = () if geometry.mesh else self._grid_shape()
        ndim = len(self.grid)
        self.dims = geometry.dims or _default_dims(ndim, fields)
        self.spacing, self.origin = _each(geometry.spacing, ndim, 1.0), _each(geometry.origin, ndim, 0.0)
        placed = geometry.spacing is not None or geometry.origin is not None
        self.coordinates = [Variable(d, (n,), numpy.dtype(float), (d,)) for d, n in zip(self.dims, self.grid) if placed]
        self.constants = [*self.coordinates, *geometry.mesh]
        self.fields = [field._replace(dims=self._dims_of(field)) for field in fields]
        taken = {TIME, "complex", *(name for known in self.constants for name in (known.name, *known.dims))}
        taken |= {dim for field in self.fields for dim in field.dims}
        if clashes := [field.name for field in fields if field.name in taken]:
            raise ValueError(f"{clashes[0]!r} cannot name a field, since it names an axis or the mesh of the series")
        self.fields.append(Variable(TIME, (), numpy.dtype(float)))

    def _grid_shape(self) -> Shape:
        shapes = [field.shape for field in self._given]
        ndim = self.geometry.ndim() or max(map(len, shapes), default=0)
        found = [shape for shape in shapes if len(shape) == ndim] or [s[:ndim] for s in shapes if len(s) > ndim]
        if ndim and not found:
            raise ValueError(f"the grid has {ndim} axes, but the fields have the shapes {shapes}")
        return found[0] if found else ()

    def _dims_of(self, field: Variable) -> tuple[str, ...]:
        """Axes that are not the grid's or the mesh's belong to the field alone."""
        own, ndim = tuple(f"{field.name}_{axis}" for axis in range(len(field.shape))), len(self.grid)
        for part in self.geometry.mesh:
            if field.shape[:1] == part.shape[:1]:
                return (part.dims[0], *own[1:])
        if ndim and field.shape[:ndim] == self.grid:
            return (*self.dims, *own[ndim:])
        if ndim and field.shape[-ndim:] == self.grid:
            return (*own[:-ndim], *self.dims)
        return own

    def to_json(self) -> str:
        spacing, origin, dims, mesh = self.geometry
        described = {"version": _VERSION, "spacing": spacing, "origin": origin, "dims": dims}
        listed = {"mesh": _listed(mesh), "fields": _listed(self._given)}
        return json.dumps(described | listed, ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Contents":
        described = json.loads(text)
        if described["version"] != _VERSION:
            raise ValueError(f"it has version {described['version']} of the format; this Granum writes {_VERSION}")
        spacing, origin, dims = (_tupled(described[key]) for key in ("spacing", "origin", "dims"))
        mesh, fields = (
            [Variable(name, tuple(shape), numpy.dtype(dtype)) for name, shape, dtype in described[key]]
            for key in ("mesh", "fields")
        )
        for name in (*(dims or ()), *(variable.name for variable in mesh + fields)):
            check_name(name)
        return cls(Geometry(spacing, origin, dims, as_mesh(mesh)), fields)


def as_mesh(parts: Sequence[Variable]) -> tuple[Variable, ...]:
    return tuple(part._replace(dims=dims) for part, dims in zip(parts, [("point", "axis"), ("cell", "corner")]))


def _listed(variables: Sequence[Variable]) -> list[Any]:
    return [[variable.name, variable.shape, variable.dtype.name] for variable in variables]


def _tupled(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
