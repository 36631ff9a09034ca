"""`vectorize`: any Python function on each element, with NumPy's result."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy

from .._core import handle
from .._core.array import ndarray
from .._core.elementwise import broadcast_shapes
from .._core.fusing import pure
from .._core.fusing.read_only import ReadOnly
from .._core.namespace import public
from .._core.ordinary import subclasses
from ..comms.geometry.layouts import REPLICATED, balanced
from ..comms.geometry.reaches import aligned
from ..comms.geometry.views import Shape
from ..comms.job.lockstep import checksum
from ..kernels.errors import WorkunitError
from ..kernels.monitor import timeline, user_line
from ..kernels.operations import CPP_TYPES, FLOAT64, DType
from ..kernels.ties import leading
from ..kernels.translate import Frozen, Rules, lifted, result_type, surroundings
from ..kernels.translate.as_python import NotShown, Rewritten, as_python
from ..runtime.algorithms.storage import are_same
from ..runtime.context import context
from ..runtime.graph import agreement, record, transfer
from ..runtime.graph.flush import flush, forbid_replay
from ..runtime.graph.replay import depends_on
from .custom_operators import Elementwise
from .shapes import broadcast_to
from .surroundings import Surroundings


class _Form(NamedTuple):
    """Of one result for one element."""

    dtype: DType
    core: Shape


class _Call(NamedTuple):
    """`given` has the arguments by place or name. Those with the `keys` are taken element by element."""

    function: Callable[..., Any]
    given: dict[Any, Any]
    keys: list[Any]

    def of_elements(self) -> Callable[..., Any]:
        places = [key for key in self.given if type(key) is int]
        if self.keys == places == list(self.given):
            return self.function

        def function(*elements: Any) -> Any:
            values = self.given | dict(zip(self.keys, elements))
            return self.function(*[values.pop(place) for place in places], **values)

        return function

    def excluded(self) -> dict[Any, Any]:
        return {key: value for key, value in self.given.items() if key not in self.keys}

    def within(self, world: ReadOnly) -> Callable[..., Any]:
        watched = {key: world.watch(value) for key, value in self.excluded().items()}
        return _Call(world.entry(self.function), self.given | watched, self.keys).of_elements()


class _NotShown(Exception):
    """Some rank could not show that its calls are independent of the others'."""


@contextmanager
def _trial(world: ReadOnly) -> Iterator[None]:
    """Around a rank's own calls. An obstacle on any rank outranks an error, which may come from missing its effect."""
    job = context().job
    with world.trial():
        yield
    for obstacle in filter(None, job.share(world.obstacle, "the calls of vectorize")):
        raise _NotShown(obstacle)
    with job.together("vectorize"):
        if world.error is not None:
            raise world.error


def _several(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _on_host(value: Any) -> Any:
    """A large gather is announced."""
    if handle.is_any_scalar(value):
        return value.to_numpy()[()]
    return numpy.array(value) if handle.is_array(value) else value


def _has_numpys_class(value: Any) -> bool:
    """Whether it holds more than a Granum array could."""
    return isinstance(value, numpy.ma.MaskedArray | numpy.matrix)


def _holds_objects(value: Any) -> bool:
    """A function could change them."""
    return not (handle.is_ours(value) or pure.is_constant(value)) and numpy.asarray(value).dtype.hasobject


def _first(value: Any, core_axes: int = 0) -> Any:
    array = value if handle.is_array(value) else numpy.asarray(_on_host(value))
    return _on_host(array[(0,) * (array.ndim - core_axes)])


def _forms(results: Any) -> list[_Form]:
    return [_Form(part.dtype, part.shape) for part in map(numpy.asarray, _several(results))]


@lru_cache(maxsize=256)
def _compiled(
    function: Frozen, dtypes: tuple[DType, ...], uses_numpy: bool, targets: tuple[DType, ...]
) -> tuple[Elementwise, Rewritten] | None:
    try:
        rewritten = as_python(function.source, dtypes, uses_numpy, targets)
        result_type(rewritten.source, dtypes)
    except (NotShown, WorkunitError):
        return None
    return Elementwise(Frozen(function.__name__, function.__code__, rewritten.source), 0, None), rewritten


def _dtype_if_plain(value: Any) -> DType | None:
    """Of an array, or of a number that computes as Python's do."""
    if handle.is_array(value) or (type(value) is numpy.ndarray and value.dtype in CPP_TYPES):
        return value.dtype
    if isinstance(value, numpy.generic):
        return FLOAT64 if value.dtype == FLOAT64 else None
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 2**63):
        return numpy.dtype(value.__class__)
    return None


class vectorize(numpy.vectorize):
    """Turn a function of numbers into one of arrays, with the options and the results of `numpy.vectorize`.

    Plain arithmetic is compiled. A function that is shown to change nothing is called by each rank on its own
    elements, and what it raises is raised on all. Any other is called on all elements by every rank. Collective.
    """

    __module__ = "granum"  # type: ignore[assignment]

    @property
    def scalar_function(self) -> Any:
        """What a workunit calls in its place."""
        return self.pyfunc

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if not callable(self.pyfunc):  # it is a decorator that has been given its options
            return super().__call__(*arguments, **options)
        if not (options or self.excluded or self.signature):
            if any(map(handle.is_subclass, arguments)):
                return subclasses.run_ufunc(self, None, arguments, {})
            if (results := self._by_kernel(arguments)) is not None:
                return results
        forbid_replay("call a Python function for each element")
        if timeline.profile is not None:
            timeline.remark("vectorize calls Python for each element: use array operations", user_line())
        given: dict[Any, Any] = dict(enumerate(arguments)) | options
        keys = [key for key in given if key not in self.excluded]
        if not keys:
            return self.pyfunc(*arguments, **options)
        return self._by_python(_Call(self.pyfunc, given, keys))

    def _by_kernel(self, arguments: Sequence[Any]) -> Any:
        """None unless it is shown to give what Python would."""
        try:
            function, numbers = lifted(self.pyfunc, Rules(stored_only=True))
        except (WorkunitError, SyntaxError):  # its source cannot be read
            return None
        inputs = [*arguments, *numbers.values()]
        dtypes: tuple[Any, ...] = tuple(map(_dtype_if_plain, inputs))
        if type(function) is not Frozen or any(dtype is None for dtype in dtypes):
            return None
        shape = broadcast_shapes(*(getattr(value, "shape", ()) for value in arguments))
        uses_numpy = any(isinstance(value, numpy.generic) for value in inputs)
        if not shape or 0 in shape or (found := _compiled(function, dtypes, uses_numpy, ())) is None:
            return None
        depends_on(surroundings, self.pyfunc)
        depends_on(getattr, self, "otypes")
        if self.otypes is not None:
            targets = tuple(map(numpy.dtype, self.otypes))
        elif all(found[1].results) and all(dtype == FLOAT64 for dtype in dtypes[: len(arguments)]):
            targets = (FLOAT64,) * len(found[1].results)
        else:  # NumPy lets the first element decide
            targets = tuple(form.dtype for form in _forms(self.pyfunc(*map(_first, arguments))))
        if not set(targets) <= set(CPP_TYPES) or (found := _compiled(function, dtypes, uses_numpy, targets)) is None:
            return None
        operator, rewritten = found
        # A view compacts a selection, or else the function would meet the elements that its mask has left out.
        inputs = [value._through(value._view) if handle.is_array(value) else value for value in inputs]
        *results, doubt = operator(*inputs)
        results = [result.astype(dtype, copy=False) for result, dtype in zip(results, targets)]
        if rewritten.doubts and doubt.any():
            return None
        return tuple(results) if rewritten.several else results[0]

    def _numpys(self, function: Callable[..., Any], otypes: Any) -> Any:
        return numpy.vectorize(function, otypes, cache=self.cache, signature=self.signature)

    def _core_axes(self, count: int) -> list[int]:
        """How many last axes of each argument the function gets whole."""
        if self.signature is None:
            return [0] * count
        cores = [len(re.findall(r"\w+", names)) for names in re.findall(r"\((.*?)\)", self.signature.split("->")[0])]
        if len(cores) != count:
            raise TypeError(f"wrong number of positional arguments: expected {len(cores)}, got {count}")
        return cores

    def _by_python(self, call: _Call) -> Any:
        arguments = [call.given[key] for key in call.keys]
        state, cores = context(), self._core_axes(len(arguments))
        shapes = [value.shape if handle.is_array(value) else numpy.shape(_on_host(value)) for value in arguments]
        shape = broadcast_shapes(*(own[: max(len(own) - core, 0)] for own, core in zip(shapes, cores)))
        sizes = [prod(shape), *map(prod, shapes)]
        fits = all(len(own) >= core for own, core in zip(shapes, cores))  # NumPy has the words for what does not
        shared_out = state.ranks > 1 and not any(map(_has_numpys_class, arguments))
        shared_out = shared_out and bool(shape) and fits and 0 not in sizes and not state.replicates(max(sizes))
        if shared_out and not any(map(_holds_objects, arguments)):
            try:
                return self._shared_out(call, arguments, cores, shape)
            except _NotShown as obstacle:
                if timeline.profile is not None:
                    timeline.remark(f"every rank makes all calls of vectorize, which cannot {obstacle}", user_line())
        results = self._numpys(call.of_elements(), self.otypes)(*map(_on_host, arguments))
        for part in _several(results) if shared_out else ():
            if part.dtype in CPP_TYPES and not are_same("a result of vectorize", str(checksum(part))):
                state.job.broadcast(part.ravel("K"))  # the generator has no seed
        wrapped = [
            public.asarray(part) if part.dtype in CPP_TYPES and not _has_numpys_class(part) else part
            for part in _several(results)
        ]
        return tuple(wrapped) if isinstance(results, tuple) else wrapped[0]

    def _shared_out(self, call: _Call, arguments: list[Any], cores: list[int], shape: Shape) -> Any:
        """The calls are made where they can have no effect, so after `_NotShown` it is as if there had been none."""
        flush("vectorize calls Python")
        with closing(ReadOnly()) as world:
            forms = self._result_forms(call, world, arguments, cores)
            if not all(form.dtype in CPP_TYPES for form in forms):
                raise _NotShown("shard strings or objects")
            results = self._on_own_elements(call, world, arguments, cores, shape, forms)
        Surroundings((call.function, call.excluded())).require_same()
        return results

    def _result_forms(self, call: _Call, world: ReadOnly, arguments: list[Any], cores: list[int]) -> list[_Form]:
        if self.otypes is not None and self.signature is None:
            return [_Form(numpy.dtype(otype), ()) for otype in self.otypes]
        job, firsts, forms = context().job, list(map(_first, arguments, cores)), []
        with _trial(world):
            if job.rank == 0 and self.signature is None:
                forms = [_Form(form.dtype, ()) for form in _forms(call.within(world)(*firsts))]
            elif job.rank == 0:
                forms = _forms(self._numpys(call.within(world), self.otypes)(*firsts))
        return job.share(forms, "the dtypes of vectorize")[0]

    def _on_own_elements(
        self, call: _Call, world: ReadOnly, arguments: list[Any], cores: list[int], shape: Shape, forms: list[_Form]
    ) -> Any:
        state = context()
        models = [value for value in arguments if handle.is_array(value) and value.shape == shape and not any(cores)]
        home = record.laid_out(models[0]._base, models[0]._view).layout if models else None
        if home is None or home is REPLICATED:
            home = balanced(shape, state.ranks)
        box = home.box(shape, state.rank)
        parts: list[Any] = []
        for value, core in zip(arguments, cores):
            if handle.is_array(value):
                full = shape + value.shape[value.ndim - core :]
                spread = broadcast_to(value, full)
                base = record.laid_out(spread._base, spread._view, aligned(home, leading(len(shape)), full))
                parts.append(numpy.array(state.space.to_host(base.shard())))
            else:
                agreement.require(value := _on_host(value))
                host = numpy.asarray(value, None if self.signature else object)
                full = shape + host.shape[host.ndim - core :]
                parts.append(None if box is None else numpy.broadcast_to(host, full)[transfer.slices(box)])
        shapes = [shape + form.core for form in forms]
        bases = [
            record.new_base(full, form.dtype, aligned(home, leading(len(shape)), full))
            for full, form in zip(shapes, forms)
        ]
        with _trial(world):
            if box is not None and all(box):
                results = self._numpys(call.within(world), [form.dtype for form in forms])(*parts)
                for base, result in zip(bases, _several(results), strict=True):
                    if result.shape != base.shard().shape:
                        raise ValueError("inconsistent size for a core dimension of the result")
                    state.space.from_host(base.shard(), result)
        arrays: list[ndarray] = list(map(handle.from_base, bases))
        return tuple(arrays) if len(arrays) > 1 else arrays[0]
