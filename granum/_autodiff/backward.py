"""The backward pass: each entry hands the cotangent of its result on to its operands, by recording ordinary work."""

from typing import Any

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import over
from .._core.namespace import public
from .._core.rules import Call
from ..comms.geometry import views
from ..comms.geometry.views import Shape, View, whole
from ..kernels.operations import FLOAT64, copy_as, resolve
from ..runtime.graph import record
from ..runtime.graph.bases import Base
from ..runtime.graph.calls import Result
from ..runtime.nodes import DEFINE, REDUCE, UPDATE, WRITE
from . import moves, recompute
from .cotangents import Cotangents, Scaled
from .entries import Entry, Read, Value
from .partials import EXTREMES, Slope
from .points import Points, apply, defined
from .tape import Tape

_SIGNS = {"copy": (1.0,), "positive": (1.0,), "negative": (-1.0,), "add": (1.0, 1.0), "subtract": (1.0, -1.0)}
_SIGNS["beside"] = (0.0, 1.0)
_SCALES = 1e-9, 1e9  # past these a factor is applied, so that it leaves no range that the product would keep
_FINITE = frozenset(("where", "real", "imag", "make_complex", "conjugate", *EXTREMES))  # their slopes always are
_PRODUCTS = frozenset(("multiply", "square"))  # theirs are as finite as their operands


def _array(points: Points) -> ndarray:
    points = points.unrolled()
    return over(points.base, points.view, False)


def _spread(points: Points, shape: Shape, axes: Shape) -> Points:
    """The result of a reduction, in the shape of its operand."""
    points = points.unrolled()
    view = views.select(points.view, [None if axis in axes else slice(None) for axis in range(len(shape))])
    return Points(points.base, views.broadcast(view, shape))


def _where_it_counts(g: Points, result: Points) -> Points:
    """What does not count may have no finite slope."""
    return apply("where", apply("equal", g, 0), 0, result)  # type: ignore[no-any-return]


class Backward:
    def __init__(self, tape: Tape) -> None:
        self._tape, self.cotangents = tape, Cotangents()

    def walk(self, start: int, stop: int) -> None:
        for position in range(stop - 1, start - 1, -1):
            entry = self._tape.entries[position]
            if entry.rule is not None:
                self._apply(entry)
            for value in entry.results:
                if value.base is not None:
                    self._tape.keeper.drop(value)

    def _apply(self, entry: Entry) -> None:
        if entry.kind is DEFINE:
            self._define(entry)
        elif entry.kind is WRITE:
            self._write(entry)
        elif entry.kind is REDUCE:
            self._reduce(entry)
        else:
            self._call(entry)
        for operand in entry.operands:
            if type(operand) is Read:
                read = operand
                if read.settles:
                    self.cotangents.settle(read.value)

    def _base_of(self, value: Value) -> Base:
        return value.base or recompute.define(self._tape.entries[value.born], self._base_of)

    def _value(self, entry: Entry, place: int) -> Points:
        """An operand of an elementwise operation or a reduction, as its operator sees it, or the result."""
        if place < 0:
            result = entry.results[0]
            return Points(self._base_of(result), whole(result.shape))
        operand, dtype = entry.operands[place], entry.operator.inputs[place]
        if type(operand) is not Read:
            return defined(copy_as(dtype), entry.view, [recompute.constant(operand)])
        return Points(self._base_of(operand.value), operand.view).cast(dtype)

    def _define(self, entry: Entry) -> None:
        amount = self.cotangents.take(entry.results[0])
        if amount is None:
            return
        if entry.operator.takes:
            table = entry.operands[0]
            target = over(self.cotangents.array(table.value), whole(table.value.shape))
            moves.add_taken(target, table.view, _array(self._value(entry, 1)), _array(amount.product()))
            return
        if not _SCALES[0] < abs(amount.scale) < _SCALES[1]:
            amount = Scaled(amount.product())
        values: dict[int, Points] = {}
        for slope in entry.rule.each:
            read = entry.operands[slope.place]
            self.cotangents.add(read.value, read.view, self._through(entry, slope, amount, values))

    def _through(self, entry: Entry, slope: Slope, amount: Scaled, values: dict[int, Points]) -> Scaled:
        """The cotangent of one operand."""
        name, g, scale = entry.operator.name, amount.points, amount.scale
        if name in _SIGNS:
            return Scaled(g, scale * _SIGNS[name][slope.place])
        other = entry.operands[slope.place - 1]
        number = other[0] if type(other) is list and (len(other) == 1 or not other[1]) else None
        is_factor = name == "multiply" or (name == "divide" and not slope.place)
        if is_factor and number is not None and _SCALES[0] < abs(number) < _SCALES[1]:
            return Scaled(g, scale * number if name == "multiply" else scale / number)
        if name == "power" and number and not slope.place:
            x = self._value(entry, 0)
            result, scale = g * (x * x if number == 3 else apply("power", x, number - 1)), scale * number
        elif name == "square":
            result, scale = g * self._value(entry, 0), 2 * scale
        else:
            for place in slope.places:
                values[place] = values.get(place) or self._value(entry, place)
            result = slope.function(g, *[values[place] for place in slope.places])
        if name not in _FINITE and (self._tape.selects or name not in _PRODUCTS):
            result = _where_it_counts(g, result)
        return Scaled(result, scale)

    def _reduce(self, entry: Entry) -> None:
        amount = self.cotangents.take(entry.results[0])
        if amount is None:
            return
        (read,), (slope,), shape, axes = entry.operands, entry.rule.each, entry.view.shape, entry.detail
        if not slope.places:
            spread = _spread(amount.points.cast(read.value.dtype), shape, axes)
            return self.cotangents.add(read.value, read.view, Scaled(spread, amount.scale))
        g, x, out = amount.points, self._value(entry, 0), _spread(self._value(entry, -1), shape, axes)
        if entry.operator.name in EXTREMES:
            ties = apply("equal", x, out)
            counts = record.reduce(resolve("add", FLOAT64, FLOAT64), ties.base, ties.view, axes)
            g = g / Points(counts, whole(counts.shape))
        g = _spread(g, shape, axes)
        self.cotangents.add(read.value, read.view, Scaled(_where_it_counts(g, slope.function(g, x, out)), amount.scale))

    def _write(self, entry: Entry) -> None:
        """The cotangent of the view goes to the source. What was there before has had no effect."""
        (result,), (source,), previous = entry.results, entry.operands, entry.previous
        is_wanted = type(source) is Read and source.value.active
        if not self.cotangents.has(result):
            return
        if previous is None:
            amount = self.cotangents.take(result)
        else:
            array = self.cotangents.array(result)
            amount = Scaled(Points(array, entry.view).copy()) if is_wanted else None
            if previous.active:
                record.write(array, entry.view, 0.0)
            else:
                self.cotangents.forget(result)
        if is_wanted and amount is not None:
            self.cotangents.add(source.value, source.view, amount)

    def _call(self, entry: Entry) -> None:
        if not any([self.cotangents.has(value) for value in entry.results]):
            return
        *reads, (arguments,) = entry.operands
        if entry.kind is UPDATE:
            given: list[Any] = [over(self.cotangents.array(entry.results[0]), entry.view)]
        else:
            given = [(amount := self.cotangents.take(value)) and _array(amount.product()) for value in entry.results]
        wanted = [read.value.active for read in reads]
        needed = entry.rule.places([place for place, is_wanted in enumerate(wanted) if is_wanted])
        values = {place: self._argument(entry, place) for place in needed}
        forms = [Result(read.view.shape, read.value.dtype) for read in reads]
        found = entry.rule.pull(Call(given, values, forms, wanted, entry.rule.arguments(arguments)))
        if entry.previous is not None and not entry.previous.active:
            self.cotangents.forget(entry.previous)
        for read, cotangent in zip(reads, found):
            if read.value.active and cotangent is not None and read.view.size:
                self._add_found(read, cotangent)

    def _argument(self, entry: Entry, place: int) -> ndarray:
        value = entry.operands[place].value if place >= 0 else entry.results[~place]
        return over(self._base_of(value), entry.operands[place].view if place >= 0 else whole(value.shape), False)

    def _add_found(self, read: Read, cotangent: Any) -> None:
        value, view = read.value, read.view
        if callable(cotangent):
            if not (view.broadcasts or view.tangled):
                return cotangent(over(self.cotangents.array(value), view))  # type: ignore[no-any-return]
            adding, cotangent = cotangent, public.zeros(view.shape, value.dtype)
            adding(cotangent)
        self.add(value, view, as_array(cotangent))

    def add(self, value: Value, view: View, cotangent: ndarray) -> None:
        """The array is not changed after this, and its shape is one to which the view broadcasts."""
        stretched = view if view.shape == cotangent.shape else views.broadcast(view, cotangent.shape)
        self.cotangents.add(value, stretched, Scaled(Points(cotangent._base, cotangent._view)))
