"""Between Python's objects and the words that a nest reads and writes."""

import struct
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy

from .._core import numbers
from .._core.fusing.cells import MISSING
from . import memory
from .frames import Variables
from .lower.inputs import KIND_OF, LOOKUPS, geometry, is_array, items_of, plain_number, sort_of
from .lower.plan import WALKED, Plan, width
from .lower.values import KINDS, Array, Code, Group, Held, Number, Thing, Value, arrays_in, dtype_of, has_list
from .lower.values import Variables as Forms
from .walks import Walk

_TAGS = {kind: tag for tag, kind in enumerate(KINDS)}
_INTEGRAL = frozenset(kind for kind in KINDS if dtype_of(kind).kind in "biu")


class Layout:
    """Where each variable of a plan lies among the words."""

    def __init__(self, plan: Plan) -> None:
        self.places: dict[str, int] = {}
        letters = ""
        for name, dtype in plan.words.items():
            self.places[name] = len(letters)
            letters += {"f": "d", "c": "d", "u": "Q"}.get(dtype.kind, "q") * width(dtype)
        self.letters, self.packing = letters, struct.Struct(f"={letters}")
        self.names = [one.source.key for one in plan.inputs if one.source.how == "variable"]


class Entry:
    """The words for one run, with the objects and the arrays that they come from."""

    def __init__(self, plan: Plan, layout: Layout) -> None:
        self._plan, self._layout, self._places = plan, layout, layout.places
        self.words: list[Any] = [0] * len(layout.letters)
        self.walked: Any = None
        self.objects: list[Any] = []
        self.arrays: list[Any] = [None] * plan.arrays
        self._addresses: list[tuple[int, int]] = []  # the word for each array's address, and its root

    def fill(self, variables: Variables, walked: Any) -> bool:
        """Whether all that the nest reads has the form that it was compiled for."""
        self.walked = walked
        own, objects = iter(variables.values_of(self._layout.names)), self.objects
        for source, form, held in self._plan.inputs:
            if source.how == "variable":
                value = next(own)
            else:
                value = walked if source is WALKED else LOOKUPS[source.how](objects[source.parent], source.key)
            objects.append(value)
            if held is None or value is MISSING:
                if value is not MISSING or (held is not None and (held.bound == 1 or any(arrays_in(held.value)))):
                    return False
            elif not (self._set(held.bound, 1) and self.put(held.value, form, value)):
                return False
        return True

    def point_at(self, arrays: memory.Memory) -> None:
        for place, root in self._addresses:
            self.words[place] = arrays.address(root)

    def values_of(self, names: list[str]) -> dict[str, Any]:
        """Of some variables, as the nest has found them."""
        found = zip(self._plan.inputs, self.objects)
        return {
            one.source.key: value for one, value in found if one.source.how == "variable" and one.source.key in names
        }

    def with_zeros(self, sums: list[str]) -> "Entry | None":
        """The same, but that these variables are zeros of their classes. None if the nest cannot take those."""
        other = copy(self)
        other.words = list(self.words)
        for (source, _, held), value in zip(self._plan.inputs, self.objects):
            if source.how == "variable" and source.key in sums:
                kind = KIND_OF.get(type(plain_number(value)))
                if held is None or kind is None or not other.put(held.value, None, kind(0)):
                    return None
        return other

    def _set(self, code: Code, value: int) -> bool:
        if type(code) is int:
            return code == value
        self.words[self._places[code]] = value  # type: ignore[index]
        return True

    def put(self, form: Value, own: Any, value: Any) -> bool:
        if type(form) is Number:
            return self._put_number(form, plain_number(value))
        if type(form) is Array:
            return is_array(value) and self._put_array(form, own.owner, value)
        if type(form) is Group:
            kind, items = items_of(value) or ("", ())
            fits = kind == form.kind and len(items) == len(form.items)
            return fits and all([self.put(*three) for three in zip(form.items, own.items, items)])
        assert type(form) is Thing
        if form.exact:
            return value is form.value or (type(value) is str and value == form.value)
        return value is not form.value and sort_of(value) is form.value

    def _put_number(self, form: Number, value: Any) -> bool:
        kind = KIND_OF.get(type(value))
        if kind not in form.kinds:
            return False
        if form.constant is not None:
            return bool(value == form.constant)
        place = self._places[form.code]
        if kind in _INTEGRAL:
            value = int(value)
            if not form.low <= value <= form.high:
                return False
        if form.storage.kind == "c":
            value = complex(value)
            self.words[place : place + 2] = value.real, value.imag
        else:
            self.words[place] = value if kind in _INTEGRAL else float(value)
        return self._set(form.tag, _TAGS[kind])

    def _put_array(self, form: Array, root: int, value: Any) -> bool:
        found = geometry(value)
        if found is None or found.dtype != form.dtype or len(found.shape) != len(form.shape):
            return False
        fits = (
            (type(value) is not numpy.ndarray) == form.ours and self._set(form.owner, root) and self._set(form.whole, 1)
        )
        for extent, stride, own_extent, own_stride in zip(form.shape, form.strides, found.shape, found.strides):
            fits = fits and self._set(extent, own_extent) and (self._set(stride, own_stride) or own_extent <= 1)
        self.arrays[root] = value
        self._addresses.append((self._places[str(form.address)], root))
        return fits


class Outcome:
    """What one work item has left. `room` is the memory of its new arrays."""

    def __init__(self, words: Sequence[Any], layout: Layout, entry: Entry, hosts: list[Any], room: Any) -> None:
        self._words, self._places, self._entry, self._hosts, self._room = words, layout.places, entry, hosts, room
        self._new: dict[int, Any] = {}  # by the addresses of their buffers

    def word(self, code: Code) -> Any:
        return code if type(code) is int else self._words[self._places[code]]  # type: ignore[index]

    def variables(self, levels: Sequence[Forms]) -> list[dict[str, Any]]:
        """Those that have been assigned, for each function. Arrays that shared a buffer share their memory."""
        bound = [{name: held.value for name, held in forms.items() if self._is_new(held)} for forms in levels]
        views: dict[int, list[Array]] = {}
        for form in [array for forms in bound for value in forms.values() for array in arrays_in(value)]:
            if self.word(form.owner) >= len(self._hosts):
                views.setdefault(self.word(form.owner), []).append(form)
        self._new = {owner: self._copy_out(owner, forms) for owner, forms in views.items()}
        return [{name: self._value(form) for name, form in forms.items()} for forms in bound]

    def _is_new(self, held: Held) -> bool:
        """A nest never assigns a list, so a variable that has one is as it was found."""
        return bool(self.word(held.bound)) and not has_list(held.value)

    def _numbers(self, codes: Sequence[Code]) -> tuple[int, ...]:
        return tuple([self.word(code) for code in codes])

    def _copy_out(self, owner: int, forms: list[Array]) -> Any:
        dtype, shape = forms[0].dtype, (1,)
        for form in forms:
            extents, strides = self._numbers(form.shape), self._numbers(form.strides)
            if self.word(form.whole):
                shape = extents  # type: ignore[assignment]
                break
            if 0 not in extents:
                last = sum(max(stride, 0) * (extent - 1) for stride, extent in zip(strides, extents))
                shape = (max(shape[0], (self.word(form.address) - owner) // dtype.itemsize + last + 1),)
        values = numpy.ndarray(shape, dtype, self._room, owner - memory.address_of(self._room))
        return memory.new_array(values.copy(), forms[0].ours)

    def _value(self, form: Value) -> Any:
        if type(form) is Number:
            return self._number(form)
        if type(form) is Array:
            owner = self.word(form.owner)
            array = self._new[owner] if owner in self._new else self._entry.arrays[owner]
            if self.word(form.whole):
                return array
            start = owner if owner in self._new else memory.address_of(self._hosts[owner])
            distance = (self.word(form.address) - start) // form.dtype.itemsize
            return memory.view_of(array, distance, self._numbers(form.shape), self._numbers(form.strides))
        if type(form) is Group:
            items = tuple([self._value(item) for item in form.items])
            if form.kind in ("zip", "enumerate"):
                return Walk(form.kind, items)
            return range(*items) if form.kind == "range" else items
        assert type(form) is Thing
        return form.value if form.source is None else self._entry.objects[form.source]

    def _number(self, form: Number) -> Any:
        if form.constant is not None:
            return form.constant
        kind, place = KINDS[self.word(form.tag)], self._places[form.code]
        value = self._words[place]
        if dtype_of(kind).kind == "c":
            value = complex(value, self._words[place + 1])
        value = kind(int(value) if kind in _INTEGRAL else value)
        if not form.ours or not isinstance(value, numpy.generic):
            return value
        return numbers.ours(value)
