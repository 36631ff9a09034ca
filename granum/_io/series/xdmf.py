"""The XDMF file by which ParaView and VisIt find the frames in an HDF5 file. It is whole XML at every moment.

Its frames are followed by free room inside a processing instruction, which readers skip. A new frame is written into
that room, and counts once the four bytes that begin the instruction have been blanked:

    <Grid>0</Grid> <?r                            ?> </Grid></Domain></Xdmf>
    <Grid>0</Grid> <?r <Grid>1</Grid> <?r         ?> </Grid></Domain></Xdmf>
    <Grid>0</Grid>     <Grid>1</Grid> <?r         ?> </Grid></Domain></Xdmf>
"""

import errno
import os
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from ...comms.geometry.views import Shape
from ...runtime.algorithms import storage
from .contents import CELL_KINDS, Contents, Variable
from .store import staged

_START = b"""<?xml version="1.0" encoding="UTF-8"?>
<!-- Granum writes this file anew when it resumes the series. -->
<Xdmf Version="2.0"><Domain><Grid Name="series" GridType="Collection" CollectionType="Temporal">
"""
_ROOM, _END = b"<?r ", b"?>\n</Grid></Domain></Xdmf>\n"
_FRAMES_AHEAD = 8
_MOST_ROOM = 4 << 20  # libxml2 refuses an instruction of 10 MB
_MOST_COMPONENTS = 32


class _Place(NamedTuple):
    """Where a field lies, the shape that XDMF has for that, and the field's axis of components if it has one."""

    center: str
    shape: Shape
    components: int | None = None


def check_place(data: Path) -> None:
    if ":" in data.name or not data.name.isprintable() or data.name != data.name.strip():
        raise ValueError(f"XDMF cannot refer to a file named {data.name!r}")
    if (index := data.with_suffix(".xdmf")).exists() and not data.exists():
        with index.open("rb") as stream:
            if stream.read(len(_START)) != _START:
                raise FileExistsError(errno.EEXIST, "The series would replace another program's file", str(index))


def _spaced(numbers: Sequence[float]) -> str:
    return " ".join(map(repr, numbers))


def _numbers(variable: Variable) -> str:
    """A type that holds the values and that VTK has. It would cut unsigned integers to 32 bits."""
    kind, size = variable.dtype.kind, variable.dtype.itemsize
    precision = min(max(2 * size if kind == "u" else size, 4), 8)
    return f'NumberType="{"Float" if kind == "f" else "Int"}" Precision="{precision}"'


class Index:
    def __init__(self, data: Path, contents: Contents) -> None:
        self._path, self._data, self._contents = data.with_suffix(".xdmf"), escape(data.name), contents
        self._room_at = self._room_end = self._prepared = 0

    def _stored(self, variable: Variable, shape: Shape) -> str:
        item = f'<DataItem Format="HDF" {_numbers(variable)} Dimensions="{_spaced(shape)}">'
        return f"{item}{self._data}:/{variable.name}</DataItem>"

    def _points(self) -> Shape:
        """Readers agree on the order of the spacings only with three axes."""
        return (1, 1, 1, *self._contents.grid)[-3:] if len(self._contents.grid) <= 3 else (1, 1, 1)

    def _grid(self) -> str:
        origin, spacing = (0.0, 0.0, 0.0, *self._contents.origin)[-3:], (1.0, 1.0, 1.0, *self._contents.spacing)[-3:]
        item = '<DataItem Format="XML" NumberType="Float" Precision="8" Dimensions="3">{}</DataItem>'
        return (
            f'<Topology TopologyType="3DCoRectMesh" Dimensions="{_spaced(self._points())}"/>\n'
            f'<Geometry GeometryType="ORIGIN_DXDYDZ">{item.format(_spaced(origin))}{item.format(_spaced(spacing))}'
            "</Geometry>\n"
        )

    def _mesh(self, points: Variable, cells: Variable | None = None) -> str:
        count, corners = (points.shape[0], 1) if cells is None else cells.shape
        kind = "Polyvertex" if cells is None else CELL_KINDS[points.shape[1], corners]
        return (
            f'<Topology TopologyType="{kind}" NumberOfElements="{count}" NodesPerElement="{corners}">'
            f"{'' if cells is None else self._stored(cells, cells.shape)}</Topology>\n"
            f'<Geometry GeometryType="{"XYZ"[: points.shape[1]]}">{self._stored(points, points.shape)}</Geometry>\n'
        )

    def _attribute(self, field: Variable, number: int, place: _Place, part: int | None = None) -> str:
        """All of a frame, or else its component `part`."""
        start, count = [number, *[0] * len(field.shape)], [1, *field.shape]
        name, kind, shown = field.name, "Scalar", place.shape
        if place.components is not None and part is not None:
            name, start[1 + place.components], count[1 + place.components] = f"{name}[{part}]", part, 1
        elif place.components is not None:
            kind, shown = "Vector", (*shown, field.shape[-1])
        slab = _spaced([*start, *[1] * len(start), *count])
        return (
            f'<Attribute Name="{name}" Center="{place.center}" AttributeType="{kind}">'
            f'<DataItem ItemType="HyperSlab" {_numbers(field)} Dimensions="{_spaced(shown)}">'
            f'<DataItem Format="XML" NumberType="Int" Dimensions="3 {len(start)}">{slab}</DataItem>'
            f"{self._stored(field, (number + 1, *field.shape))}</DataItem></Attribute>\n"
        )

    def _place(self, shape: Shape) -> _Place | None:
        """None for a field that lies neither on the points nor on the cells."""
        grid, mesh = self._contents.grid, self._contents.geometry.mesh
        if not shape:
            return _Place("Grid", (1,))
        places = [(part.shape[:1], _Place(center, part.shape[:1])) for center, part in zip(("Node", "Cell"), mesh)]
        if 0 < len(grid) <= 3:
            places.append((grid, _Place("Node", self._points())))
        if len(grid) == 3:  # VTK finds no cells in a flat grid
            places.append((cells := tuple(extent - 1 for extent in grid), _Place("Cell", cells)))
        for wanted, place in places:
            if shape == wanted:
                return place
            if shape[:-1] == wanted and shape[-1] <= _MOST_COMPONENTS:
                return place._replace(components=len(wanted))
            if shape[1:] == wanted and shape[0] <= _MOST_COMPONENTS:
                return place._replace(components=0)
        return None

    def _attributes(self, field: Variable, number: int) -> list[str]:
        if (place := self._place(field.shape)) is None:
            return []
        if place.components is None or (place.components and field.shape[-1] in (2, 3)):
            return [self._attribute(field, number, place)]
        return [self._attribute(field, number, place, part) for part in range(field.shape[place.components])]

    def _frame(self, number: int, time: float) -> bytes:
        """Its length is a multiple of the marker's, so that no marker lies across two sectors."""
        mesh, fields = self._contents.geometry.mesh, self._contents.fields[:-1]
        attributes = [text for field in fields if field.dtype.kind != "c" for text in self._attributes(field, number)]
        start = f'<Grid Name="frame" GridType="Uniform"><Time Value="{time!r}"/>\n'
        text = f"{start}{self._mesh(*mesh) if mesh else self._grid()}{''.join(attributes)}</Grid>\n".encode()
        return text + b" " * (-len(text) % len(_ROOM))

    def _replace(self, start: bytes, room: int) -> None:
        start += b" " * (-len(start) % len(_ROOM))
        draft = staged(self._path, start + _ROOM.ljust(room) + _END)
        storage.persist(draft)
        os.replace(draft, self._path)
        storage.persist(self._path.parent)
        self._room_at, self._room_end = len(start), len(start) + room

    def rewrite(self, times: Sequence[float]) -> None:
        frames = b"".join(self._frame(number, time) for number, time in enumerate(times))
        self._replace(_START + frames, _FRAMES_AHEAD * len(self._frame(len(times), 0.0)))

    def prepare(self, number: int, time: float) -> None:
        text = self._frame(number, time) + _ROOM
        if self._room_at + len(_ROOM) + len(text) > self._room_end:  # the room doubles, so copies are rare
            self._replace(self._path.read_bytes()[: self._room_at], min(self._room_at, _MOST_ROOM) + 2 * len(text))
        storage.patch(self._path, [(self._room_at + len(_ROOM), text)])
        storage.persist(self._path, data_only=True)
        self._prepared = len(text)

    def commit(self) -> None:
        """This need not wait for the disk, since a restart writes the file anew."""
        storage.patch(self._path, [(self._room_at, b" " * len(_ROOM))])
        self._room_at += self._prepared
