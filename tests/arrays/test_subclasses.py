"""Subclasses of `ndarray`, written as for NumPy's."""

import copy
import pickle

import numpy
import pytest

import granum
from support import assert_same, counting, grid, scrambled

pytestmark = pytest.mark.ranks(1, 2, 3)


def field_class(xp):
    class Field(xp.ndarray):
        def __new__(cls, values, unit=None):
            field = xp.asarray(values).view(cls)
            field.unit = unit
            return field

        def __array_finalize__(self, origin):
            self.unit = getattr(origin, "unit", "none")

    return Field


def described(value):
    """The class's name and the unit of an instance, with the values."""
    if isinstance(value, tuple | list):
        return [described(item) for item in value]
    return type(value).__name__ == "Field", getattr(value, "unit", None), numpy.array(value)


def compare(program):
    assert_same(described(program(granum)), described(program(numpy)), on_host=True)


def test_results_keep_the_class_where_numpys_do():
    def program(xp):
        plain = grid(xp, 6, 6)
        f = field_class(xp)(grid(xp, 6, 6, seed=1), "K")
        views = [f[1:-1], f[2], f[2, 3], f[f > 50], f[[0, 2]], f.T, f.mT, f.real, f.reshape(4, 9), f.ravel(), f.view()]
        views += [
            f.view("i8"),
            f.view(xp.ndarray),
            f.flatten(),
            f.copy(),
            copy.deepcopy(f),
            f.astype("f4"),
            next(iter(f)),
        ]
        computed = [f + 1, 2 * f, plain - f, scrambled(6) * f, plain.max() * f, -f, f @ plain, plain @ f, f > plain]
        computed += [xp.sqrt(f), numpy.sqrt(f), *xp.divmod(f, 7), xp.add.reduce(f), xp.add(f, 1, subok=False)]
        computed += [
            f.sum(),
            f.max(axis=0),
            xp.cumsum(f, 1),
            numpy.sum(f, 0),
            f.argmax(),
            f.clip(2, 9),
            xp.dot(plain, f),
        ]
        kept = [xp.sort(f), xp.roll(f, 1), xp.zeros_like(f), xp.asanyarray(f), xp.array(f, subok=True), xp.split(f, 2)]
        lost = [xp.asarray(f), xp.array(f), xp.copy(f), xp.concatenate([f, f]), xp.where(f > 9, f, 0), plain[f > 50]]
        return views, computed, kept, lost, xp.zeros_like(f, subok=False), xp.atleast_2d(f, plain)

    compare(program)


def test_writes_go_through():
    def program(xp):
        plain, other = grid(xp, 7, 5), xp.zeros((7, 5))
        f = same = field_class(xp)(plain, "m")
        f += 1
        f[f > 50] -= 100
        f[1:][::2] = f[:1]
        other += f
        assert xp.multiply(f, 2, out=f) is f is same and xp.add(f, other, other) is other and xp.asanyarray(f) is f
        xp.fill_diagonal(f, 3)
        xp.add.at(f, ([0, 0], [1, 1]), 1)
        f.sort(axis=0)
        f.shape = 5, 7
        return plain, f, other

    compare(program)


def test_construction():
    def program(xp):
        class Field(xp.ndarray):
            def __new__(cls, rows, unit):
                return super().__new__(cls, (rows, 2), dtype="i4")

            def __init__(self, rows, unit):
                self.unit += unit
                self[...] = rows

            def __array_finalize__(self, origin):
                self.unit = "new " if origin is None else "view"

        return Field(3, "m"), Field(3, "m")[1:], xp.ones(2).view(type=Field)

    compare(program)
    assert repr(field_class(granum)(granum.eye(2))) == repr(field_class(numpy)(numpy.eye(2)))
    assert isinstance(field_class(granum)([1]), granum.ndarray)
    with pytest.raises(TypeError, match="holds numbers"):
        granum.ndarray.__new__(field_class(granum), 2, "U1")


def test_overrides_are_called():
    def program(xp):
        calls = []

        class Field(xp.ndarray):
            def __array_ufunc__(self, ufunc, method, *inputs, **options):
                calls.append((ufunc is xp.add, method))
                plain = [value.view(xp.ndarray) if isinstance(value, Field) else value for value in inputs]
                return xp.asarray(super().__array_ufunc__(ufunc, method, *plain, **options)).view(Field)

            def __array_function__(self, function, types, arguments, options):
                calls.append(function.__name__)
                return -1 if function is xp.ptp else super().__array_function__(function, types, arguments, options)

        class Wrapping(xp.ndarray):
            def __array_wrap__(self, array, context=None, return_scalar=False):
                calls.extend([context[0].__name__] if context else [])
                return super().__array_wrap__(array, context, return_scalar)

            def cumsum(self, *arguments, **options):
                return super().cumsum(*arguments, **options).view(xp.ndarray) + 1

        f, w = grid(xp, 6).view(Field), grid(xp, 6).view(Wrapping)
        results = [f + 1, xp.multiply(2, f), f.sum(), f.reshape(2, 3), xp.ptp(f), xp.flip(f), w * 2, w.cumsum()]
        return [*results, xp.cumsum(w)], calls

    (ours, our_calls), (numpys, numpys_calls) = program(granum), program(numpy)
    assert_same(described(ours), described(numpys), on_host=True)
    assert our_calls == numpys_calls


class Labelled(granum.ndarray):
    def __reduce__(self):
        make, arguments, state = super().__reduce__()
        return make, arguments, (*state, self.label)

    def __setstate__(self, state):
        super().__setstate__(state[:-1])
        self.label = state[-1]


def test_pickling():
    x = grid(granum, 7, 3).view(Labelled)
    x.label = "heat"
    again = pickle.loads(pickle.dumps(x))
    assert (type(again), again.label) == (Labelled, "heat")
    assert_same(again + 1, scrambled(7, 3) + 1)


def test_instances_stay_sharded_and_fused(configure):
    configure(shard_min=0, jit="always")
    f, plain = field_class(granum)(grid(granum, 40), "K"), grid(granum, 40)
    counts = []
    for u in (plain, f):
        with counting() as growth:
            u[1:-1] = 0.5 * (u[2:] + u[:-2]) + granum.sqrt(u[1:-1])
        counts.append((growth["launches"], growth["bytes_gathered"]))
    assert counts[0] == counts[1] and not counts[1][1]
    assert_same(f, plain.to_numpy())


def test_other_modules_take_instances():
    f, values = field_class(granum)(grid(granum, 7, 5), "K"), scrambled(7, 5)
    assert granum.special.expit(f).unit == "K"
    assert_same(granum.ndimage.maximum_filter(f, 1), values)
    assert_same(granum.fft.fftshift(f), numpy.fft.fftshift(values))
    step = granum.fuse(lambda u: u + 1)
    assert_same([step(f), step(f * 2)], [values + 1, 2 * values + 1])
    assert step(f).unit == "K"
    assert granum.ndimage.maximum_filter(values + 1, 1, output=f) is f

    @granum.pk.workunit
    def double(i, u):
        u[i] *= 2

    granum.pk.parallel_for(7, double, u=f[:, 0])
    assert_same(f[:, :2], (values[:, :2] + 1) * [2, 1])
    assert granum.random.default_rng(3).random(out=f) is f
    assert_same(f, numpy.random.default_rng(3).random((7, 5)))
