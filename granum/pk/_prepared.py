"""The launches of a workunit on one rank's arrays, of which each tests the indices that its sizes leave in doubt."""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy

from ..comms.geometry.boxes import box_of, volume
from ..comms.geometry.views import Shape
from ..kernels.language import Type
from ..kernels.policy import KEPT_READINGS, MOST_READINGS, WORTH_A_READING
from ..kernels.table import Table, looked_up
from ..kernels.translate import POLICY, Pattern
from ._arguments import view_type
from ._kernel import UserKernel, mailbox, user_kernel
from ._reach import Array, doubtful


class Prepared:
    """A launch that reads all its arguments from the table: the mailbox, the policy's words, and each argument's."""

    def __init__(self, kernel: UserKernel, policy_words: int) -> None:
        counts = {POLICY: policy_words} | {name: 1 + 2 * view.rank for name, view in kernel.views.items()}
        formats = {name: kernel.formats.get(name) or "q" * counts[name] for name in (POLICY, *kernel.given)}
        self.kernel, self.mailbox = kernel, mailbox()[0].address
        self.table = Table(slots=1, formats=formats.values())
        arguments = {name: looked_up(entry, counts.get(name, 1)) for name, entry in zip(formats, self.table.values)}
        self.launch = kernel.launch(0, arguments, self.table.slots[0], True)


_prepared = lru_cache(maxsize=1024)(Prepared)


def _picker(places: list[int]) -> Callable[[list[Any]], Any]:
    return itemgetter(*places) if places else len


class Choices:
    """For arguments of these names and forms. Most workunits are cleared by their sizes, without their integers."""

    def __init__(
        self,
        workunit: Callable[..., Any],
        pattern: str,
        rank: int,
        mode: str,
        checked: bool,
        names: tuple[str, ...],
        forms: tuple[Any, ...],
    ) -> None:
        self._workunit, self._pattern, self._checked = workunit, Pattern(pattern, rank, mode == "Serial"), checked
        self._forms = dict(zip(names, forms))
        self._shapes: dict[str, range] = {}  # where they lie among the words
        self._integers: dict[str, int] = {}
        place = 0
        for name, form in self._forms.items():
            if type(form) is tuple:
                self._shapes[name] = range(place + 1, place + 1 + form[1])
                place += 1 + 2 * form[1]
            else:
                if numpy.dtype(form) == numpy.int64:
                    self._integers[name] = place
                place += 1 + (numpy.dtype(form).kind == "c")
        self._sizes_in = _picker([place for span in self._shapes.values() for place in span])
        self._integers_in = _picker(list(self._integers.values()))
        self._known: dict[tuple[Any, ...], Prepared] = {}
        self._doubts: dict[tuple[Any, ...], frozenset[str]] = {}  # that are left without the integers
        self._given: dict[frozenset[str], dict[str, Type]] = {}
        self._readings = 0

    def choose(self, bounds: tuple[int, ...], words: list[Any]) -> Prepared:
        sizes = bounds, self._sizes_in(words)
        found = self._known.get(sizes) or self._known.get((sizes, self._integers_in(words)))
        return found or self._find(sizes, bounds, words)

    def _find(self, sizes: tuple[Any, ...], bounds: tuple[int, ...], words: list[Any]) -> Prepared:
        if len(self._known) >= KEPT_READINGS:
            self._known.clear()
            self._doubts.clear()
        shapes = {name: tuple(words[span.start : span.stop]) for name, span in self._shapes.items()}
        rank, key, checked = self._pattern.rank, sizes, self._doubts.get(sizes, frozenset(shapes))
        box = box_of(bounds[:rank], bounds[rank : 2 * rank]) if rank else (range(bounds[1]),)
        if shapes and not self._checked and (self._readings < MOST_READINGS or volume(box) >= WORTH_A_READING):
            self._readings += 1
            arrays = tuple([Array(name, shape, ()) for name, shape in shapes.items()])
            checked = self._doubts[sizes] = doubtful(self._workunit, rank, box, arrays, ())
            if checked and self._integers:
                integers = tuple([(name, words[place]) for name, place in self._integers.items()])
                key, checked = (sizes, self._integers_in(words)), doubtful(self._workunit, rank, box, arrays, integers)
        self._known[key] = _prepared(self._kernel(checked, shapes), len(bounds))
        return self._known[key]

    def _kernel(self, checked: frozenset[str], shapes: dict[str, Shape]) -> UserKernel:
        if checked not in self._given:
            self._given[checked] = {
                name: view_type(name, form[0], form[1], form[2], name in checked)
                if name in shapes
                else numpy.dtype(form)
                for name, form in self._forms.items()
            }
        return user_kernel(self._workunit, self._pattern, self._given[checked], shapes)


choices = lru_cache(maxsize=1024)(Choices)
