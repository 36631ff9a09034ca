"""What a temporal block is to a GPU: a pipeline of updates, and the cells that a warp takes through it."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from ..body import Body, Shape
from ..operations import DType

Box = tuple[range, ...]


class Use(NamedTuple):
    version: int
    shift: Shape


class Transfer(NamedTuple):
    """A version of a field comes from memory or goes there. Only a field with `long_rows` may have a hole."""

    version: int
    field: int
    long_rows: bool


class Update(NamedTuple):
    """A body, with one of `inputs` for each load. Outside its `box`, each of its `outputs` equals that in `olds`."""

    stage: int
    body: Body
    inputs: tuple[Use, ...]
    outputs: tuple[int, ...]
    olds: tuple[int | None, ...]
    box: int
    sweep: bool

    @property
    def selects(self) -> bool:
        return set(self.olds) != {None}

    @property
    def constants(self) -> list[str]:
        return [f"constant{self.stage}_{number}" for number in range(len(self.body.constants))]

    def uses(self) -> list[Use]:
        return [*self.inputs, *[Use(old, (0, 0, 0)) for old in self.olds if old is not None]]


class Pipeline(NamedTuple):
    """Each change of a field makes a new version of it, which is computed `lags` planes behind the front."""

    dtypes: tuple[DType, ...]
    lags: tuple[int, ...]
    loads: tuple[Transfer, ...]
    updates: tuple[Update, ...]
    stores: tuple[Transfer, ...]

    def age(self, update: Update, use: Use) -> int:
        return self.lags[update.outputs[0]] - use.shift[0] - self.lags[use.version]

    @property
    def longest(self) -> int:
        return max(self.lags, default=0)

    def oldest(self) -> dict[int, int]:
        ages: dict[int, int] = {}
        for update in self.updates:
            for use in update.uses():
                ages[use.version] = max(ages.get(use.version, 0), self.age(update, use))
        return ages


class Warp(NamedTuple):
    """Each lane has `rows` along the middle axis and `columns` along the last. The grid uses these `axes`.

    A tile is `stacked` warps, one behind the other along the middle axis. It stores its results but for the `halo`.
    """

    lanes: int
    stacked: int
    rows: int
    columns: int
    halo: Box
    axes: Shape
    periodic: Shape

    @property
    def threads(self) -> int:
        """Of a tile."""
        return self.lanes * self.stacked

    @property
    def cells(self) -> tuple[int, int]:
        """Of a tile, along the middle axis and the last."""
        return self.stacked * self.rows, self.lanes * self.columns

    @property
    def height(self) -> int:
        return self.cells[0] - len(self.halo[1]) + 1

    @property
    def width(self) -> int:
        return self.cells[1] - len(self.halo[2]) + 1

    def places(self) -> Iterable[tuple[int, int]]:
        """The row and the column of each of a lane's cells."""
        return product(range(self.rows), range(self.columns))
