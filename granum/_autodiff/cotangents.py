"""Sums up cotangents. What is added to one waits as a term, so that several terms make one pass over memory.

A stencil reads an array through shifted views, so its adjoint would add to shifted views, one pass each. Here the terms
are put on zeros of the array's shape, and each point then gathers what is its own.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from .._numpy.reductions import wide
from ..comms.geometry import views
from ..comms.geometry.views import Shape, View, whole
from ..kernels.operations import DType, copy_as, resolve
from ..kernels.policy import GATHERED_TERMS
from ..runtime.graph import record
from ..runtime.graph.bases import Base
from .entries import Value
from .points import Points

_MOST_TERMS = 64  # that wait for one cotangent
_MOST_PAD_FORMS = 8
_ALL = slice(None)


class Scaled:
    """Constant factors stay apart, so that the terms of a stencil are seen to have the same points."""

    def __init__(self, points: Points, scale: float = 1.0) -> None:
        self.points, self.scale = points, scale

    def product(self) -> Points:
        return self.points if self.scale == 1 else self.points * self.scale


class _Term:
    """It is added to a view that has each element at most once."""

    def __init__(self, view: View, amount: Scaled) -> None:
        self.view, self.amount = view, amount


def _summed(amounts: Sequence[Scaled]) -> Scaled:
    if len(amounts) == 1:
        return amounts[0]
    scales: dict[tuple[Base, View], float] = {}
    for amount in amounts:
        viewed = amount.points.base, amount.points.view
        scales[viewed] = scales.get(viewed, 0.0) + amount.scale
    by_scale: dict[float, Points] = {}
    for viewed, scale in scales.items():
        by_scale[scale] = by_scale[scale] + Points(*viewed) if scale in by_scale else Points(*viewed)
    first, *others = [Scaled(points, scale) for scale, points in by_scale.items()]
    if not others:
        return first
    total = first.product()
    for other in others:
        total = total - other.points if other.scale == -1 else total + other.product()
    return Scaled(total)


def _turned(points: Points, shifts: Shape) -> Points:
    view = points.view
    return Points(points.base, views.rolled(view, tuple([own + shift for own, shift in zip(view.shifts, shifts)])))


def _as_base_lies(points: Points, view: View) -> Points:
    """Values for a view of all elements, in the order of the base's own axes."""
    points = points.unrolled()
    turned = views.select(points.view, [slice(None, None, -1 if step < 0 else 1) for _, step in view.axes])
    order = tuple(sorted(range(len(view.shape)), key=lambda own: view.axes[own][0]))
    return Points(points.base, views.with_unit_axes(views.permute(turned, order), view.base_shape))


def _is_sweep(view: View) -> bool:
    """Whether it is a box of its base, with the same axes, that covers much of it."""
    if len(view.shape) != len(view.base_shape) or 2 * view.size < whole(view.base_shape).size:
        return False
    return all([axis == (own, 1) or view.shape[own] == 1 for own, axis in enumerate(view.axes)])


def zeros(shape: Shape, dtype: DType) -> Base:
    return record.define(copy_as(dtype), whole(shape), [0.0])


class Cotangents:
    """That of each memory's present value is the sum of an array, which only this class holds, and of its terms."""

    def __init__(self) -> None:
        self._arrays: dict[int, Base] = {}
        self._terms: dict[int, list[_Term]] = {}
        self._pads: dict[tuple[View, DType], deque[Base]] = {}

    def has(self, value: Value) -> bool:
        return value.memory in self._terms or value.memory in self._arrays

    def forget(self, value: Value) -> None:
        self._terms.pop(value.memory, None)
        self._arrays.pop(value.memory, None)

    def add(self, value: Value, view: View, amount: Scaled) -> None:
        """`amount` is the cotangent of a view of the value."""
        if not view.whole:
            if view.rolled:
                amount = Scaled(_turned(amount.points, tuple([-shift for shift in view.shifts])), amount.scale)
                view = views.make_view(view.base_shape, view.shape, view.axes, view.offsets)
            if view.broadcasts:
                view, amount = self._reduced(view, amount)
            if view.tangled:
                return self._add_windows(value, view, amount)
            if view.size == whole(value.shape).size and not view.whole:
                view, amount = whole(value.shape), Scaled(_as_base_lies(amount.points, view), amount.scale)
        if amount.points.base.dtype is not value.dtype:
            amount = Scaled(amount.points.cast(value.dtype), amount.scale)
        terms = self._terms.setdefault(value.memory, [])
        terms.append(_Term(view, amount))
        if len(terms) >= _MOST_TERMS:
            self.settle(value)

    @staticmethod
    def _reduced(view: View, amount: Scaled) -> tuple[View, Scaled]:
        points, dtype = amount.points, wide(amount.points.base.dtype)
        axes = tuple([own for own, (_, step) in enumerate(view.axes) if not step and view.shape[own] > 1])
        total = record.reduce(resolve("add", dtype, dtype), points.base, points.view, axes)
        view = views.select(view, [0 if own in axes else _ALL for own in range(len(view.shape))])
        return view, Scaled(Points(total, whole(total.shape)), amount.scale)

    def _add_windows(self, value: Value, view: View, amount: Scaled) -> None:
        """Sliding windows are a stencil along the shorter of the axes that walk together."""
        leaders, points = views.leaders(view), amount.points.unrolled()
        own = next(own for own, (axis, step) in enumerate(view.axes) if step and leaders[axis] != own)
        for place in range(view.shape[own]):
            index = [*[_ALL] * own, place]
            part = Points(points.base, views.select(points.view, index))
            self.add(value, views.select(view, index), Scaled(part, amount.scale))

    def take(self, value: Value) -> Scaled | None:
        """All of the cotangent, which is then forgotten. None stands for zeros."""
        terms = self._terms.pop(value.memory, None)
        if terms is not None and len(terms) == 1 and terms[0].view.whole and value.memory not in self._arrays:
            return terms[0].amount
        amounts = self._spread(value, terms) if terms else []
        if (array := self._arrays.pop(value.memory, None)) is not None:
            amounts.append(Scaled(Points(array, whole(value.shape))))
        return _summed(amounts) if amounts else None

    def settle(self, value: Value) -> None:
        """Adds the terms to the array."""
        if (terms := self._terms.pop(value.memory, None)) and (amounts := self._spread(value, terms)):
            if value.memory in self._arrays:
                self._add_to_array(value, whole(value.shape), _summed(amounts))
            else:
                self._arrays[value.memory] = _summed(amounts).product().copy().base

    def array(self, value: Value) -> Base:
        """All of the cotangent, for the caller to change."""
        self.settle(value)
        return self._own_array(value)

    def _own_array(self, value: Value) -> Base:
        if value.memory not in self._arrays:
            self._arrays[value.memory] = zeros(value.shape, value.dtype)
        return self._arrays[value.memory]

    def _add_to_array(self, value: Value, view: View, amount: Scaled) -> None:
        array = self._own_array(value)
        old = Points(array, view)
        total = old - amount.points if amount.scale == -1 else old + amount.product()
        record.write(array, view, (total.base, total.view))

    def _spread(self, value: Value, terms: Iterable[_Term]) -> list[Scaled]:
        """Returns amounts in the shape of the value. Terms that gain nothing by that go to the array."""
        by_view: defaultdict[View, list[Scaled]] = defaultdict(list)
        for term in terms:
            by_view[term.view].append(term.amount)
        amounts = by_view.pop(whole(value.shape), [])
        stencils: defaultdict[Shape, dict[View, list[Scaled]]] = defaultdict(dict)
        for view, own in by_view.items():
            if _is_sweep(view):
                stencils[view.shape][view] = own
            else:
                self._add_to_array(value, view, _summed(own))
        for stencil in stencils.values():
            amounts += self._gathered(value, stencil)
        return amounts

    def _gathered(self, value: Value, stencil: dict[View, list[Scaled]]) -> list[Scaled]:
        """The views have one shape. Points that several take get a pad, as does the sum of those of one view alone."""
        uses: defaultdict[tuple[Base, View], dict[View, float]] = defaultdict(dict)
        for view, own in stencil.items():
            for amount in own:
                scales = uses[amount.points.base, amount.points.view]
                scales[view] = scales.get(view, 0.0) + amount.scale
        shared = [(Points(*viewed), scales) for viewed, scales in uses.items() if len(scales) > 1]
        single: defaultdict[View, list[Scaled]] = defaultdict(list)
        for viewed, scales in uses.items():
            if len(scales) == 1:
                ((view, scale),) = scales.items()
                single[view].append(Scaled(Points(*viewed), scale))
        # The stencil's own target most likely has the middle view, and writes through one view share a kernel.
        corner = tuple([(min(each) + max(each) + 1) // 2 for each in zip(*[view.offsets for view in stencil])])
        first = next(iter(stencil))
        middle = views.make_view(value.shape, first.shape, first.axes, corner)
        if len(stencil) == 1 or len(shared) + len(single) > GATHERED_TERMS:
            for view, own in stencil.items():
                self._add_to_array(value, view, _summed(own))
            return []
        if middle in single and value.memory in self._arrays:
            self._add_to_array(value, middle, _summed(single.pop(middle)))
        for view, own in single.items():
            amount = _summed(own)
            shared.append((amount.points, {view: amount.scale}))
        amounts = []
        for points, scales in shared:
            pad = self._pad(middle, value.dtype, 2 * len(shared))
            record.write(pad.base, middle, (points.base, points.view))
            for view, scale in scales.items():
                amounts.append(Scaled(_turned(pad, tuple([a - b for a, b in zip(view.offsets, corner)])), scale))
        total = _summed(amounts)  # now, since the pads are used again
        return [Scaled(total.points.copy(), total.scale) if len(amounts) == 1 else total]

    def _pad(self, view: View, dtype: DType, count: int) -> Points:
        """An array that is zero outside the view. So many take turns, so that no step waits for the one before it."""
        pads = self._pads.pop((view, dtype), None) or deque()
        self._pads[view, dtype] = pads
        if len(self._pads) > _MOST_PAD_FORMS:
            del self._pads[next(iter(self._pads))]
        pads.append(pads.popleft() if len(pads) >= count else zeros(view.base_shape, dtype))
        return Points(pads[-1], whole(view.base_shape))
