"""GRANUM_ENGINE=pykokkos: hands to the upstream package the generated workunits that its language can express.

Those are maps and total sums of double-precision arithmetic on OpenMP. Its ranges and loops have 32 bits, its
`/` is always in double precision, and its views ignore strides, so arrays go in flat.
"""

import fcntl
import os
import runpy
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy

from .body import Block, Body
from .build.store import writable
from .build.toolchain import digest
from .errors import SetupError
from .launch import Task
from .monitor import counters
from .operations import FLOAT64, TABLE
from .settings import choice, settings
from .spaces.host import Stream, host_array

ENABLED = choice("GRANUM_ENGINE", ("granum", "pykokkos")) == "pykokkos"
_SPELLINGS = {"copy": "{0}", "negative": "-{0}", "square": "{0} * {0}", "absolute": "fabs({0})", "sqrt": "sqrt({0})"}
_SPELLINGS |= {name: f"{{0}} {TABLE[name].symbol} {{1}}" for name in ("add", "subtract", "multiply", "divide")}


@contextmanager
def _own_kokkos() -> Iterator[None]:
    """Upstream's libraries must find its Kokkos, not the one that Granum has loaded."""
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        yield
    finally:
        sys.setdlopenflags(flags)


@cache
def package() -> Any:
    if settings().backend != "openmp":
        raise SetupError("GRANUM_ENGINE=pykokkos works with GRANUM_BACKEND=openmp only")
    try:
        with _own_kokkos():
            import pykokkos.core.module_setup
    except ImportError as error:
        raise SetupError(
            f"GRANUM_ENGINE=pykokkos needs the pykokkos package ({error}): install it, or unset it"
        ) from None
    pykokkos.core.module_setup.BASE_DIR = str(settings().cache_dir / "pykokkos" / "built")
    return pykokkos


def _expressible(body: Body, block: Block, whole_sum: bool) -> bool:
    dtypes = [*body.arrays, *body.constants, *(d for op, _ in body.steps for d in (*op.inputs, op.output))]
    return (
        all(dtype is not None and dtype == FLOAT64 for dtype in dtypes)
        and all(operator.name in _SPELLINGS for operator, _ in body.steps)
        and [operator.name for _, operator, _ in body.reductions] in ([], ["add"] * whole_sum)
        and 0 < prod(block.shape) < 2**31
    )


def _source(body: Body, rank: int) -> str:
    """A work item is a row; with one axis, an element."""
    arrays = [k for k in range(len(body.arrays)) if k not in [array for array, _, _ in body.reductions]]
    numbers = [f"n{axis}" for axis in range(rank)] + [f"s{k}_{a}" for k in arrays for a in ("first", *range(rank))]
    parameters = ["row: int", *["total: pk.Acc[pk.double]"] * len(body.reductions)]
    parameters += [f"a{k}: pk.View1D[pk.double]" for k in arrays] + [f"{name}: pk.int64" for name in numbers]
    parameters += [f"c{number}: float" for number in range(len(body.constants))]
    outer = range(max(rank - 1, 1))
    lines = [f"i{axis}: int = row{''.join(f' // n{k}' for k in outer[axis + 1 :])} % n{axis}" for axis in outer]
    element = {k: f"a{k}[s{k}_first{''.join(f' + i{axis} * s{k}_{axis}' for axis in range(rank))}]" for k in arrays}
    point = [f"x{k}: float = {element[k]}" for k in body.loads()]
    point += [f"t{k}: float = {_SPELLINGS[op.name].format(*names)}" for k, (op, names) in enumerate(body.steps)]
    point += [f"{element[k]} = {name}" for k, name in body.stores] + [f"total += {r[2]}" for r in body.reductions]
    lines += [f"for i{rank - 1} in range(n{rank - 1}):", *(f"    {line}" for line in point)] if rank > 1 else point
    header = f"import pykokkos as pk\n\n@pk.workunit\ndef fused({', '.join(parameters)}):"
    return "\n    ".join([header, *lines]) + "\n"


class Workunit:
    def __init__(self, text: str) -> None:
        # Upstream reads workunits from files, and would run old code if one changed under the same name.
        self._path, self._text = settings().cache_dir / "pykokkos" / f"w{digest(text)}.py", text
        self._function: Any = None

    def launch(self, pattern: Any, rows: int, values: dict[str, Any]) -> Any:
        if self._function is not None:
            return pattern(rows, self._function, **values)
        # The first launch compiles, and upstream takes no lock of its own.
        with (writable(self._path.parent) / "build.lock").open("a") as lock, _own_kokkos():
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._path.write_text(self._text)
            function = runpy.run_path(str(self._path))["fused"]
            result = pattern(rows, function, **values)
        self._function = function
        return result


_workunit = lru_cache(maxsize=4096)(Workunit)


class _Upstream(Task):
    way = "upstream"

    def __init__(self, body: Body, block: Block, constants: Sequence[int]) -> None:
        self._body, self._block, self._constants = body, block, constants
        self._axes = [axis for axis, extent in enumerate(block.shape) if extent > 1] or [0]
        self._workunit = _workunit(_source(body, len(self._axes)))

    def run(self, table: bytes, stream: Stream) -> None:
        counters.upstream_launches += 1
        shape, total = [self._block.shape[axis] for axis in self._axes], None
        values: dict[str, Any] = {f"n{axis}": numpy.int64(extent) for axis, extent in enumerate(shape)}
        values |= {f"c{k}": struct.unpack_from("=d", table, 8 * entry)[0] for k, entry in enumerate(self._constants)}
        for k, (entry, offset, every) in enumerate(self._block.accesses[: len(self._body.arrays)]):
            strides = [every[axis] for axis in self._axes]
            reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides)]
            first = -sum(reach for reach in reaches if reach < 0)
            address = struct.unpack_from("=q", table, 8 * entry)[0] + offset - 8 * first
            flat = host_array(address, FLOAT64, (sum(map(abs, reaches)) + 1,), None, None)
            if self._body.reductions and k == self._body.reductions[0][0]:
                total = flat
                continue
            values |= {f"a{k}": flat, f"s{k}_first": numpy.int64(first)}
            values |= {f"s{k}_{axis}": numpy.int64(stride) for axis, stride in enumerate(strides)}
        pattern = package().parallel_for if total is None else package().parallel_reduce
        result = self._workunit.launch(pattern, prod(shape[:-1] or shape), values)
        if total is not None:
            total[0] = result if self._block.fresh else total[0] + result


def tasks(body: Body, blocks: Sequence[Block], constants: Sequence[int], whole_sum: bool) -> list[list[Task]] | None:
    """The tasks of each block, or None if this work stays with Granum. `whole_sum` allows a sum of all points."""
    package()
    if not all(_expressible(body, block, whole_sum) for block in blocks):
        return None
    return [[_Upstream(body, block, constants)] for block in blocks]
