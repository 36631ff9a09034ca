"""`series`: which frames are taken, and which give way to them after a restart."""

import errno
import math
import os
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import numpy
from numpy.typing import NDArray

from ..._core.namespace import public
from ..._core.scalars import scalar
from ..._numpy.records.array import Column
from ..._numpy.records.fields import is_numeric
from ...runtime.algorithms import storage
from ...runtime.context import context
from ..damage import as_value_error
from ..libraries import library
from ..sequence import as_saved, require_alike
from . import contents as described
from .contents import CELLS, POINTS, TIME, Contents, Geometry, Variable
from .hdf5 import Hdf5Store
from .netcdf import NetcdfStore
from .store import Store, Values
from .zarr import ZarrStore

__all__ = ["series"]

_FORMATS: dict[str, type[Store]] = {".h5": Hdf5Store, ".hdf5": Hdf5Store, ".nc": NetcdfStore, ".zarr": ZarrStore}
# After a restart on other ranks a time may be rounded otherwise. It may be off by these parts.
_OF_THE_TIME, _OF_A_STEP = 1e-6, 1e-3


def _numbers(name: str, option: Any) -> tuple[float, ...] | float | None:
    if option is None:
        return None
    numbers = tuple(map(float, option)) if numpy.iterable(option) else float(option)
    if not numpy.isfinite(numbers).all() or (name == "spacing" and not numpy.all(numbers)):
        raise ValueError(f"{option!r} cannot be the {name} of a grid")
    return numbers


def _names(dims: Sequence[str] | None) -> tuple[str, ...] | None:
    names = None if dims is None else (dims,) if isinstance(dims, str) else tuple(dims)
    for name in names or ():
        described.check_name(name)
    if names and len({TIME, "complex", *names}) != len(names) + 2:
        raise ValueError(f"the axes of the grid need names of their own, unlike {names}")
    return names


def _mesh(points: Any, cells: Any) -> dict[str, Column]:
    """Copies, since they are written with the first frame."""
    if points is None:
        if cells is not None:
            raise ValueError("`cells` need `points`")
        return {}
    mesh = {POINTS: public.array(points)} | ({} if cells is None else {CELLS: public.array(cells)})
    points, cells = mesh[POINTS], mesh.get(CELLS)
    if points.shape[1:] not in ((2,), (3,)) or not points.size or points.dtype.kind not in "iuf":
        raise ValueError(f"`points` has a row of 2 or 3 coordinates for each point, not the shape {points.shape}")
    if cells is not None:
        if (points.shape[1], *cells.shape[1:]) not in described.CELL_KINDS or not cells.size:
            raise ValueError(f"`cells` has a row of 2, 3, 4 or in space 8 points for each, not the shape {cells.shape}")
        if cells.dtype.kind not in "iu" or cells.min() < 0 or cells.max() >= len(points):
            raise ValueError(f"`cells` holds the numbers of points, from 0 to {len(points) - 1}")
    require_alike(mesh.values())
    return mesh


def _variables(arrays: Values) -> list[Variable]:
    return [Variable(name, array.shape, array.dtype) for name, array in arrays.items()]


def _as_field(value: Any) -> Column:
    """A number stays on the host."""
    array = value if isinstance(value, scalar | numpy.generic | int | float | complex) else as_saved(value)
    return array if getattr(array, "ndim", 0) else numpy.asarray(array)


def _check_field(name: str, array: Column) -> None:
    described.check_name(name)
    if not is_numeric(array.dtype):
        raise TypeError(f"a series holds numbers, but {name!r} has the dtype {array.dtype}")
    if not array.size or array.ndim > described.MOST_AXES:
        raise ValueError(f"a field has elements and at most {described.MOST_AXES} axes, unlike {name!r}: {array.shape}")


def _check_fit(frame: Values, fields: Sequence[Variable]) -> None:
    if set(frame) != {field.name for field in fields}:
        raise ValueError(f"the series has the fields {[field.name for field in fields]}, not {list(frame)}")
    for name, shape, dtype, _ in fields:
        if frame[name].shape != shape:
            raise ValueError(f"{name!r} has the shape {shape} in the series, not {frame[name].shape}")
        if not numpy.can_cast(frame[name].dtype, dtype):
            raise TypeError(f"{name!r} is {dtype} in the series, as in its first frame, not {frame[name].dtype}")


def _check_geometry(asked: Geometry, stored: Contents) -> None:
    if stored.geometry.mesh and (asked.spacing, asked.origin) != (None, None):
        raise ValueError("it lies on a mesh, not on a regular grid")
    for name in ("spacing", "origin"):
        given, there = getattr(asked, name), getattr(stored, name)
        fits = given is None or (numpy.shape(given) in ((), (len(there),)) and numpy.allclose(given, there, 1e-9, 0))
        if not fits:
            raise ValueError(f"its {name} is {there}, not {given}")
    if asked.dims not in (None, stored.dims):
        raise ValueError(f"its axes are {stored.dims}, not {asked.dims}")
    if asked.mesh and [part.shape for part in asked.mesh] != [part.shape for part in stored.geometry.mesh]:
        raise ValueError("it has another mesh")


def _is_same_part(given: Any, stored: Any) -> bool:
    """Of a mesh. Points that are computed anew may be rounded otherwise."""
    roundings = [4 * float(numpy.finfo(part.dtype).eps) for part in (given, stored) if part.dtype.kind == "f"]
    if not roundings:
        return bool((given == stored).all())
    return bool(abs(given - stored).max() <= max(1e-12, *roundings) * abs(stored).max())


def _frames_before(times: Sequence[float], time: float) -> int:
    """How many stay, if a run goes on at this time."""
    kept = bisect_left(times, time)
    if kept:
        near = times[max(kept - 2, 0) : kept + 1]
        step = min(numpy.diff(near), default=_OF_THE_TIME * abs(time))
        kept -= bool(time - times[kept - 1] <= min(_OF_THE_TIME * abs(time), _OF_A_STEP * step))
    return kept


class Series:
    """An open series, as `granum.series` gives it. Its length is the count of its frames."""

    def __init__(self, path: storage.Name, geometry: Geometry, mesh: Values, resume: bool) -> None:
        job, suffix = context().job, os.path.splitext(os.fsdecode(path).rstrip("/"))[1].lower()
        self._path, self._geometry, self._mesh = storage.common_path(path), geometry, mesh
        if suffix not in _FORMATS:
            raise ValueError(f"the name of a series ends in one of {', '.join(_FORMATS)}, unlike {os.fsdecode(path)!r}")
        self._format = _FORMATS[suffix]
        self._store: Store | None = None
        self._closed = self._begun = self._failed = False
        storage.require_same("an option of a series", repr((geometry, resume)))
        with job.together("opening a series"):
            found = self._look(resume) if job.rank == 0 else None
        text, self._times = storage.from_first(found) or ("", [])
        if text:
            self._store, self._mesh = self._format(self._path, Contents.from_json(text)), {}
            for name, given in mesh.items():
                if not _is_same_part(given, self._store.constant(name)):
                    raise ValueError(f"{self._path} cannot be resumed: it has another mesh, with other {name}")

    def _exists(self) -> bool:
        return self._path.exists() and not (
            self._format is ZarrStore and self._path.is_dir() and not os.listdir(self._path)
        )

    def _look(self, resume: bool) -> tuple[str, list[float]] | None:
        """On rank 0. A job should learn of any trouble now, and not hours later at its first frame or its restart."""
        library(self._format.LIBRARY)
        self._format.check_place(self._path)
        os.listdir(self._path.parent)
        if not self._exists():
            return None
        if not resume:
            raise FileExistsError(errno.EEXIST, "Pass resume=True to go on with it, or remove it", str(self._path))
        with as_value_error(f"{self._path} cannot be resumed"):
            if (text := self._format.description(self._path)) is None:
                raise ValueError("it is not a series")
            _check_geometry(self._geometry, contents := Contents.from_json(text))
            times = self._format(self._path, contents).times()
            if not (numpy.diff(times) > 0).all():
                raise ValueError("its times do not increase")
        return text, times

    @property
    def times(self) -> NDArray[numpy.float64]:
        """The time of each frame, on every rank."""
        return numpy.array(self._times, float)

    def __len__(self) -> int:
        return len(self._times)

    def _checked(self, time: float, frame: Values) -> Contents:
        if self._closed:
            raise ValueError(f"the series {self._path} has been closed")
        if not math.isfinite(time) or (self._begun and time <= self._times[-1]):
            after = f" after {self._times[-1]!r}" if self._times else ""
            raise ValueError(f"the times of a series are finite and increase, unlike {time!r}{after}")
        for name, array in frame.items():
            _check_field(name, array)
        if self._store is not None:
            _check_fit(frame, self._store.contents.fields[:-1])
            return self._store.contents
        if not 0 < len(frame) <= described.MOST_FIELDS:
            raise ValueError(f"a frame has 1 to {described.MOST_FIELDS} fields, given by name as in append(t, u=u)")
        return Contents(self._geometry, _variables(frame))

    def _create(self, contents: Contents, frame: Values) -> Store:
        job, constants = context().job, dict(self._mesh)
        with job.together("starting a series"):
            if job.rank == 0 and self._exists():
                raise FileExistsError(errno.EEXIST, "Another job has made the series meanwhile", str(self._path))
        for axis, start, step in zip(contents.coordinates, contents.origin, contents.spacing):
            constants[axis.name] = start + step * public.arange(axis.shape[0], dtype=float)
        store = self._format(self._path, contents)
        store.create(constants, frame)
        self._mesh = {}
        return store

    def append(self, time: float, /, **fields: Any) -> None:
        """Add a frame, which is on the disk when this returns. Collective.

        The first frame fixes the names, shapes and dtypes of the fields. In a series that was resumed, the first call
        drops the frames from `time` on.
        """
        job, frame = context().job, {name: _as_field(value) for name, value in fields.items()}
        time = float(time)
        with job.together("checking a frame"):
            contents = self._checked(time, frame)
        storage.require_same("the time or a shape of a frame", repr((time, _variables(frame))))
        require_alike(frame.values())
        frame[TIME] = numpy.asarray(time)
        frame = {field.name: frame[field.name].astype(field.dtype, copy=False) for field in contents.fields}
        store = self._store = self._store or self._create(contents, frame)
        with job.together("looking at a series"):
            if job.rank == 0 and not self._failed and store.count() != len(self._times):
                raise OSError(errno.EBUSY, "Another job has written to the series", str(self._path))
        if not self._begun:
            del self._times[_frames_before(self._times, time) :]
        self._add(store, time, frame)

    def _add(self, store: Store, time: float, frame: Values) -> None:
        job, number = context().job, len(self._times)
        tidy, self._failed = self._begun and not self._failed, True  # until the end, whatever cuts this short
        try:
            if not tidy:
                with job.together("cutting a series"):
                    if job.rank == 0:
                        store.cut(self._times)
            store.write(number, time, frame)
            with job.together("committing a frame"):
                if job.rank == 0:
                    store.commit(number)
        except OSError as error:
            error.filename = error.filename or str(self._path)
            with suppress(OSError):
                if job.rank == 0:
                    store.cut(self._times)  # gives the room back, perhaps for a last checkpoint
            raise
        self._times.append(time)
        self._begun, self._failed = True, False

    def close(self) -> None:
        """Take no more frames. No file stays open between frames, so nothing is lost without this."""
        self._closed = True
        if self._store is not None:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<series {self._path} of {len(self)} frames>"


def series(
    path: storage.Name,
    *,
    spacing: Sequence[float] | float | None = None,
    origin: Sequence[float] | float | None = None,
    dims: Sequence[str] | None = None,
    points: Any = None,
    cells: Any = None,
    resume: bool = False,
) -> Series:
    """Open a file for output in time, to which `append(t, u=u, ...)` adds frames. Collective.

    The suffix chooses the format: `.h5` with an `.xdmf` beside it, for ParaView and VisIt; `.zarr` or `.nc`, for
    xarray. `spacing`, `origin` and `dims` describe the axes of a regular grid, or `points` and `cells` a mesh.
    A kill at any moment leaves the earlier frames readable. A series that exists is an error without `resume`.
    """
    mesh = _mesh(points, cells)
    with context().job.together("the options of a series"):
        grid = _numbers("spacing", spacing), _numbers("origin", origin), _names(dims)
        geometry = Geometry(*grid, described.as_mesh(_variables(mesh)))
        geometry.ndim()
        if mesh and grid != (None, None, None):
            raise ValueError("a series lies on a mesh or on a regular grid: give `points` or `spacing`, not both")
    return Series(path, geometry, mesh, bool(resume))
