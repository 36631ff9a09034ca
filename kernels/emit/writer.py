"""The parts of a generated workunit that both spaces share."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ..body import Body
from ..operations import BOOL, DType, Operator, identity

UNIT, BROADCAST, STRIDED = "unit", "broadcast", "strided"


class Loops(NamedTuple):
    """The shape of a loop nest, without its extents.

    Kept axes come first, then reduced ones. `inner` is the axis that runs fastest in memory, and `kinds` has each
    array's stride along it.
    """

    kept: int
    reduced: int
    inner: int
    kinds: tuple[str, ...]
    streamed: tuple[int, ...] = ()  # results that are written past the cache
    crossed: bool = False  # in a map, some array's rows lie closer together than its columns

    @property
    def rank(self) -> int:
        return self.kept + self.reduced


class Tiling(NamedTuple):
    """How a block is dealt out: the count of work items and the workunit's arguments that say so.

    With several `splits`, each reduces a part of the first reduced axis into a partial result.
    """

    items: int
    arguments: dict[str, int]
    splits: int = 1


def ceil_divide(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def type_name(dtype: DType) -> str:
    return f"pk.{dtype.name}"


def stored_name(dtype: DType) -> str:
    """Booleans lie in memory as bytes, since GCC does not vectorise loops over C++ booleans."""
    return "pk.uint8" if dtype == BOOL else type_name(dtype)


def _number(value: Any) -> str:
    if isinstance(value, complex):
        return f"complex({_number(value.real)}, {_number(value.imag)})"
    return repr(value).replace("inf", "pk.inf").replace("nan", "pk.nan")


def start_value(operator: Operator) -> str:
    return _number(identity(operator).item())


class Writer:
    def __init__(self, body: Body, loops: Loops) -> None:
        self.body, self.loops = body, loops
        self._lines: list[str] = []
        self._depth = 1
        self.suffix = ""  # sets apart the temporaries of several bodies in one workunit

    def line(self, *texts: str) -> None:
        self._lines += ["    " * self._depth + text for text in texts]

    def first_line(self, text: str) -> None:
        self._lines.insert(0, f"    {text}")

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        self._depth += 1
        yield
        self._depth -= 1

    @contextmanager
    def nest(self, headers: Sequence[str]) -> Iterator[None]:
        with ExitStack() as blocks:
            for header in headers:
                blocks.enter_context(self.block(header))
            yield

    def unravel(self, flat: str, names: Sequence[str], extents: Sequence[str]) -> None:
        """Split a flat position into `names`, the last running fastest. The first extent is not used."""
        for name, extent in zip(names[:0:-1], extents[:0:-1]):
            self.line(f"over_{name} = pk.quotient({flat}, {extent})", f"{name} = {flat} - over_{name} * {extent}")
            flat = f"over_{name}"
        self.line(f"{names[0]} = {flat}")

    def _position(self, array: int, axes: int) -> list[str]:
        kind = self.loops.kinds[array]
        strides = {axis: f" * s{array}_{axis}" for axis in range(axes)}
        if self.loops.inner < axes and kind != STRIDED:
            strides[self.loops.inner] = ""
            if kind == BROADCAST:
                del strides[self.loops.inner]
        return [f"i{axis}{stride}" for axis, stride in strides.items()]

    def index(self, array: int) -> str:
        return " + ".join(self._position(array, self.loops.rank)) or "0"

    def element(self, array: int) -> str:
        return (
            f"a{array} + {self.index(array)}" if self.body.arrays[array] is None else f"a{array}[{self.index(array)}]"
        )

    def load(self) -> None:
        for array in self.body.loads():
            self.line(f"x{array} = {self.element(array)}{' != 0' * (self.body.dtype_of(f'x{array}') == BOOL)}")

    def _as(self, name: str, dtype: DType) -> str:
        return (
            self.variable(name) if self.body.dtype_of(name) == dtype else f"{type_name(dtype)}({self.variable(name)})"
        )

    def variable(self, name: str) -> str:
        return name + self.suffix if name[0] == "t" else name

    def compute(self, accumulator: str = "", staging: str = "") -> None:
        self.run_steps()
        self.output(accumulator, staging)

    def run_steps(self) -> None:
        for number, (operator, operands) in enumerate(self.body.steps):
            values = [self._as(*pair) for pair in zip(operands, operator.inputs)]
            if operator.takes:
                place = f"{values[0]}[{self.index(int(values[0][1:]))} + {values[1]}]"
                self.line(f"t{number}{self.suffix} = {place}{' != 0' * (operator.output == BOOL)}")
            else:
                self.line(f"t{number}{self.suffix} = {operator.spell(values)}")

    def output(self, accumulator: str, staging: str = "") -> None:
        """Store and accumulate. The arguments are names into which an array's number is put."""
        for array, name in self.body.stores:
            staged = staging and array in self.loops.streamed
            self.line(f"{staging.format(array) if staged else self.element(array)} = {self.variable(name)}")
        for array, operator, name in self.body.reductions:
            self.accumulate(operator, accumulator.format(array), self._as(name, operator.output))

    def accumulate(self, operator: Operator, target: str, value: str) -> None:
        self.line(f"{target} = {operator.spell([self._as_result(v, operator) for v in (target, value)])}")

    @staticmethod
    def _as_result(value: str, operator: Operator) -> str:
        return f"pk.bool({value})" if operator.output == BOOL else value

    def deliver(self, array: int, operator: Operator, value: str) -> None:
        """Store the result of a reduction over some axes, or join it with that of an earlier block."""
        place = f"a{array}[{' + '.join(['split * split_size', *self._position(array, self.loops.kept)])}]"
        self.line(f"{place} = {value} if fresh else {operator.spell([self._as_result(place, operator), value])}")

    def source(self, index: str, tiling: Sequence[str]) -> str:
        body, loops = self.body, self.loops
        reducers = {array: operator for array, operator, _ in body.reductions}
        rows = [[f"{name}: pk.int64" for name in (index, *(f"n{axis}" for axis in range(loops.rank)), *tiling)]]
        for array, dtype in enumerate(body.arrays):
            if array in reducers and not loops.kept:
                rows.append([f"a{array}: pk.Acc[{type_name(reducers[array].output)}, pk.{reducers[array].name}]"])
                continue
            axes = range(loops.kept if array in reducers else loops.rank)
            strides = [f"s{array}_{k}: pk.int64" for k in axes if k != loops.inner or loops.kinds[array] == STRIDED]
            rows.append([f"a{array}: {'pk.int64' if dtype is None else f'pk.Span[{stored_name(dtype)}]'}", *strides])
        rows.append([f"c{number}: {type_name(dtype)}" for number, dtype in enumerate(body.constants)])
        return self.workunit(body.label(), rows)

    def workunit(self, name: str, rows: Sequence[Sequence[str]]) -> str:
        """The lines so far, under these rows of parameters."""
        parameters = [f"    {', '.join(row)}," for row in rows if row]
        return "\n".join(["@pk.workunit", f"def {name}(", *parameters, "):", *self._lines, ""])
