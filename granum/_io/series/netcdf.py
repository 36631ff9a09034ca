"""A series as a NetCDF file: a frame is a record, and the count of records in the header commits it."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...comms.transport.files import Region
from .. import cdf
from ..libraries import library
from .contents import ATTRIBUTE, TIME, Contents
from .store import SingleFile


class NetcdfStore(SingleFile):
    LIBRARY = "netCDF4"

    def __init__(self, path: Path, contents: Contents) -> None:
        super().__init__(path, contents)
        variables = [cdf.Variable(name, dims, shape, dtype, {}) for name, shape, dtype, dims in contents.constants]
        variables += [cdf.Variable(name, dims, shape, dtype, {}, True) for name, shape, dtype, dims in contents.fields]
        self._plan = cdf.Plan(variables, {ATTRIBUTE: contents.to_json()}, TIME)

    @staticmethod
    def description(path: Path) -> str | None:
        with library("netCDF4").Dataset(path) as file:
            return str(file.getncattr(ATTRIBUTE)) if ATTRIBUTE in file.ncattrs() else None

    def head(self) -> bytes:
        return self._plan.header

    def length(self, frames: int) -> int:
        return self._plan.length(frames)

    def region(self, name: str, number: int) -> Region:
        return self._plan.region(self.path, name, number)

    def times(self) -> list[float]:
        self.check(self.head(), [cdf.RECORDS_AT])
        with library("netCDF4").Dataset(self.path) as file:
            return list(file[TIME][:].data.tolist())

    def count(self) -> int:
        return int(cdf.COUNT.unpack(self.read(cdf.RECORDS_AT, cdf.COUNT.size))[0])

    def cut(self, times: Sequence[float]) -> None:
        self.change([(cdf.RECORDS_AT, cdf.COUNT.pack(len(times)))])
        os.truncate(self.path, self.length(len(times)))

    def commit(self, number: int) -> None:
        self.change([(cdf.RECORDS_AT, cdf.COUNT.pack(number + 1))])
