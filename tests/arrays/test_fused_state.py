"""`granum.fuse` never changes what a program does, whatever Python state the function reads or changes."""

import collections
import dataclasses
import enum
import functools
import itertools
import math
import random
import types
import typing
import weakref

import numpy
import pytest

import granum
from support import assert_same, counting, grid, scrambled

GAIN = 1.0
TICKS = 0
Pair = collections.namedtuple("Pair", "left right")


class Mode(enum.Enum):
    UP, DOWN = 1, 2


@dataclasses.dataclass(frozen=True)
class Parameters:
    dt: float
    mode: Mode = Mode.UP


class Grid(typing.NamedTuple):
    dx: float

    @property
    def inverse(self):
        return 1 / self.dx


class Slotted:
    __slots__ = ("data",)


class Parent:
    rate = 0.5

    def scaled(self, x):
        return x * self.rate


class World(Parent):
    """Everything that the statements below can read and change."""

    def __init__(self, xp, rng):
        self.u, self.v = grid(xp, 21), grid(xp, 21, seed=1)
        self.t, self._dt, self.mode = 0.0, 0.25, Mode.UP
        self.log, self.levels, self.options = [], [1.0, 2.0], {"shift": 1.0}
        self.weights, self.slotted = numpy.ones(21), Slotted()
        self.slotted.data = 2.0
        self.inner = types.SimpleNamespace(gain=1.0)
        self.numbers, self.rng = itertools.count(), random.Random(rng.random())

    @property
    def dt(self):
        return self._dt

    def scaled(self, x):
        return super().scaled(x) + 1

    def __call__(self, x):
        return x - self.t


def global_gain(x, factor=1.0):
    return x * GAIN * factor


def swap(w, x, t):
    w.u, w.v = w.v, w.u
    return x


def advance(w, x, t):
    w.t += t
    return x + w.t


def in_place(w, x, t):
    w.u += t
    return x + w.u


def keep(w, x, t):
    w.log.append((x + 1, t))
    return x


def tick(w, x, t):
    global TICKS
    TICKS += 1
    return x + TICKS


def on_the_host(w, x, t):
    w.weights[3] += t
    return x


def caught(w, x, t):
    try:
        return x + w.v[w.v.astype(int) * int(t)]
    except IndexError:
        return x - 1


def half_way(w, x, t):
    w.v[...] += 1
    w.options["shift" if t < 2 else "absent"]
    w.v[...] += 10
    return x


def bad_index(w, x, t):
    w.v[...] += 1
    w.u[(w.v * 0 + 10 * t).astype(int)[:1]] = 1
    w.v[...] += 10
    return x


PURE = [
    lambda w, x, t: x * w.dt + w.u,
    lambda w, x, t: w.scaled(x) + w(x),
    lambda w, x, t: x + w.levels[-1] * w.options["shift"],
    lambda w, x, t: x * w.weights + w.slotted.data * w.inner.gain,
    lambda w, x, t: x + 1 if w.mode is Mode.UP else x - w.mode.value,
    lambda w, x, t: global_gain(x) + math.floor(t) + sum(level * t for level in w.levels),
    lambda w, x, t: x + t if t > 1 else x,
    in_place,
    half_way,
    bad_index,
]
IMPURE = [
    lambda w, x, t: x + next(w.numbers) + w.rng.random(),
    lambda w, x, t: x + 1 if x.sum() > w.u.sum() else x - 1,
    lambda w, x, t: x + w.options.setdefault(len(w.options), t),
    lambda w, x, t: x + w.levels.pop() if len(w.levels) > 2 else x,
    *(swap, advance, keep, tick, on_the_host, caught),
]
CHANGES = [
    lambda w, k: setattr(w, "_dt", k / 8),
    lambda w, k: setattr(w, "rate", k / 4),
    lambda w, k: setattr(w, "u", w.u + 1),
    lambda w, k: setattr(w, "mode", Mode(1 + k % 2)),
    lambda w, k: setattr(w.slotted, "data", k),
    lambda w, k: setattr(w.inner, "gain", k),
    lambda w, k: setattr(global_gain, "__defaults__", (k,)),
    lambda w, k: w.levels.append(k),
    lambda w, k: w.options.update(shift=k),
    lambda w, k: w.weights.fill(k),
    lambda w, k: globals().update(GAIN=k / 2),
]


def random_program(xp, wrap, seed):
    rng = random.Random(seed)
    globals().update(GAIN=1.0, TICKS=0)
    global_gain.__defaults__ = (1.0,)
    world, statements = World(xp, rng), rng.sample(PURE, 2) + rng.sample(IMPURE, seed % 2)
    rng.shuffle(statements)

    @wrap
    def step(x, t):
        for statement in statements:
            x = statement(world, x, t)
        return x, t + 1

    x, results = grid(xp, 21, seed=2), []
    for _ in range(8):
        try:
            results.append(step(x, rng.choice([0.5, 1.5, 2.5])))
        except (IndexError, KeyError) as error:
            results.append(isinstance(error, KeyError))
        for change in rng.sample(CHANGES, rng.choice([0, 3])):
            change(world, rng.randrange(1, 5))
    assert {type(t) for _, t in world.log} <= {float}
    return results, world.u, world.v, world.t, world.log, world.levels, world.weights.tolist(), TICKS


@pytest.mark.parametrize("seed", range(12))
def test_random_stateful_functions(seed):
    assert_same(random_program(granum, granum.fuse, seed), random_program(numpy, lambda function: function, seed))


def assigned(target, index, values):
    target[index] = values
    return target


OF_ARRAYS = [
    lambda xp, a, b, t: assigned(a, xp.s_[1:], b[:-1] + t),
    lambda xp, a, b, t: assigned(a, a > b, t),
    lambda xp, a, b, t: assigned(a, [0, 5], b[[2, 1]]),
    lambda xp, a, b, t: assigned(a, (2, 3), b[1, 1]),
    lambda xp, a, b, t: xp.add(a, b.max(), out=a),
    lambda xp, a, b, t: xp.sort(a, axis=0) - b.sum(axis=1)[:, None],
    lambda xp, a, b, t: xp.cumsum(a, axis=1).T + b,
    lambda xp, a, b, t: a.reshape(4, 9)[::-1].reshape(6, 6) * 2,
    lambda xp, a, b, t: a.T,
]


@pytest.mark.parametrize("seed", range(4))
def test_random_pure_functions_on_arguments_that_may_overlap(seed):
    def program(xp, wrap):
        rng, x, y = random.Random(seed), grid(xp, 6, 6), grid(xp, 6, 6, seed=1)
        plan = [(statement, rng.randrange(3), rng.randrange(3)) for statement in rng.sample(OF_ARRAYS, 4)]

        @wrap
        def step(a, b, t):
            arrays = [a, b, y]
            for statement, first, second in plan:
                arrays = [statement(xp, arrays[first], arrays[second], t), *arrays[:2]]
            return arrays[0] + 0

        return [step(a, b, float(t)) for t, (a, b) in enumerate([(x, x + 1), (x, x), (y, x), (x, x + 1)])], x, y

    assert_same(program(granum, granum.fuse), program(numpy, lambda function: function))


@pytest.mark.parametrize("statement", PURE)
def test_pure_functions_are_replayed(statement):
    world, fused, x = World(granum, random.Random(0)), granum.fuse(statement), grid(granum, 21)
    with counting() as growth:
        for t in (0.5, 1.5) * 6:
            fused(world, x, t)
    assert growth["unfused_calls"] == 0


def test_parameters_helpers_and_changing_numbers_are_replayed():
    def program(xp, wrap):
        halved = functools.partial(xp.multiply, 0.5)
        inner = wrap(lambda x: numpy.negative(x))

        @wrap
        def step(pair, parameters, mesh, t):
            with xp.errstate(divide="ignore"):
                parts = [halved(part) * parameters.dt * mesh.inverse for part in pair]
            assert isinstance(parameters, Parameters)
            return Pair(inner(parts[1]) + math.sqrt(t), parts[0]), parameters

        pair, mesh = Pair(grid(xp, 21), grid(xp, 21, seed=1)), Grid(0.5)
        for t in range(12):
            parameters = Parameters(0.25)
            pair, returned = step(pair, parameters, mesh, float(t))
            assert returned is parameters
        return list(pair)

    with counting() as growth:
        fused = program(granum, granum.fuse)
    assert_same(fused, program(numpy, lambda function: function))
    assert growth["unfused_calls"] == 0


def test_nothing_is_refused_and_effects_happen_once(capsys):
    x, host = grid(granum, 21), scrambled(21)
    talking = granum.fuse(lambda x, t: print(t) or x + t)
    assert_same([talking(x, 1.5), talking(x, 1.5)], [host + 1.5] * 2)
    assert capsys.readouterr().out == "1.5\n1.5\n"
    assert granum.fuse(lambda x: x[x > 3].size)(x) == (host > 3).sum()
    assert type(granum.fuse(lambda a: a + 1)(host)) is type(granum.fuse(lambda t: t * host)(2.0)) is numpy.ndarray
    for draw in (granum.random.default_rng(0).normal, numpy.random.default_rng(0).normal):
        noisy = granum.fuse(lambda x, draw=draw: x + draw(size=21))
        assert (noisy(x) != noisy(x)).all()
    fill = granum.fuse(lambda x: x.local.fill(2))
    for _ in range(2):
        x += 1
        fill(x)
        assert_same(x, numpy.full(21, 2.0))
    lossy = granum.fuse(lambda x: (x * 1j).astype(float))
    for _ in range(2):
        with pytest.warns(numpy.exceptions.ComplexWarning):
            lossy(x)


def test_a_number_that_does_not_fit_is_refused_on_each_call():
    @granum.fuse
    def store(counts, x):
        counts[0] = x.sum()

    counts = granum.zeros(3, "int8")
    store(counts, granum.ones(21))
    with pytest.raises(OverflowError):
        store(counts, granum.full(21, 100.0))
    assert counts[0] == 21


def test_a_dict_is_changed_as_far_as_an_error():
    @granum.fuse
    def sort(state):
        state["u"] = granum.sort(state["u"])

    @granum.fuse
    def pick(state, places):
        state["before"] += 1
        state["u"] = state["u"][places]
        state["after"] += 1

    state, places = {"u": grid(granum, 21), "before": 0, "after": 0}, granum.arange(21)
    with counting() as growth:
        sort(state)
    pick(state, places)
    with pytest.raises(IndexError):
        pick(state, places + 1)
    assert (state["before"], state["after"], growth["unfused_calls"]) == (2, 1, 0)


def test_identities_are_those_of_the_call():
    a, b = grid(granum, 21), grid(granum, 21)
    same, known = granum.fuse(lambda x, y: x is y), granum.fuse(lambda x: x is a)
    assert [same(a, b), same(a, a), same(b, a), known(b), known(a), known(b)] == [0, 1, 0, 0, 1, 0]
    assert granum.fuse(lambda: a)() is a
    state = {"n": 0}

    @granum.fuse
    def bump(given):
        given["n"] += 1
        return state["n"]

    assert [bump({"n": 0}), bump(state), bump(state)] == [0, 1, 2]


def test_an_effect_on_one_rank_alone():
    log, loud = [], False

    @granum.fuse
    def step(x):
        total = (x[1:] + x[:-1] * numpy.ones(20)).sum()
        if loud:
            log.append(total)
        return x * numpy.ones(21) + total

    x, host = grid(granum, 21), scrambled(21)
    for turn in range(6):
        loud = granum.comm.rank == 0 and turn % 3 == 2
        assert_same(step(x), host + (host[1:] + host[:-1]).sum())
    assert len(log) == 2 * (granum.comm.rank == 0)


def test_annotations_are_not_evaluated():
    def step(x, turns):
        return x * turns

    step.__annotations__["x"] = "OnlyForCheckers"
    assert granum.fuse(step, static="turns")(2, 3) == 6


class Model:
    def __init__(self, u):
        self.u = u

    @granum.fuse
    def step(self):
        self.u += 1


@dataclasses.dataclass(frozen=True)
class State:
    u: typing.Any


@pytest.mark.parametrize("way", ["self", "dataclass", "closure", "method", "attribute", "item", "host", "namespace"])
def test_recordings_keep_no_array_alive(way):
    model, items, given = Model(None), [None], granum.fuse(lambda state: state.u + 1)
    calling, reading = granum.fuse(lambda call: call()), granum.fuse(lambda: items[0] + 1)
    call = {
        "self": lambda u: Model(u).step(),
        "dataclass": lambda u: given(State(u)),
        "closure": lambda u: calling(lambda: u + 1),
        "method": lambda u: calling(Model(u).step),
        "attribute": lambda u: (setattr(model, "u", u), model.step(), setattr(model, "u", None)),
        "item": lambda u: (items.insert(0, u), reading(), items.pop(0)),
        "host": lambda u: given(State(u)),
        "namespace": lambda u: given(types.SimpleNamespace(u=u)),
    }[way]
    memories = []
    for _ in range(6):
        u = scrambled(21) if way == "host" else grid(granum, 21)
        call(u)
        memories.append(weakref.ref(u if way == "host" else u._base))
    del u
    granum.sync()
    assert sum(memory() is not None for memory in memories) == (4 if way == "namespace" else 0)


def test_living_objects_are_all_replayed():
    models = [Model(grid(granum, 21)) for _ in range(6)]
    with counting() as work:
        for _ in range(30):
            for model in models:
                model.step()
    assert work["unfused_calls"] == 0
    assert_same(models[0].u, scrambled(21) + 30)
