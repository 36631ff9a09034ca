"""`granum.vectorize` gives what NumPy's does, compiled or not."""

import collections
import heapq
import io
import itertools
import math
import operator
import os
import random
import re

import numpy
import pytest

import granum
from granum._loops.rewrite import give_sites
from granum.runtime.context import context
from support import assert_same, counting, scrambled

GAIN = 2.0
FLOATS, BYTES, LONGS = scrambled(7, 5) - 20, scrambled(7, 5, dtype="u1") + 150, scrambled(7, 5, dtype="i8") - 9


def softened(x, width):
    return x / math.sqrt(x * x + width)


def shaped(x, y):
    if x > y:
        return softened(x, 1) * GAIN, min(x, y, 3.5)
    return -(abs(x) ** 0.5), max(x // 3, y % 4)


def steps(n):
    count = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        count += 1
    return count


def outcome(xp, function, arguments, **options):
    given = [xp.asarray(value) if isinstance(value, numpy.ndarray) else value for value in arguments]
    try:
        return xp.vectorize(function, **options)(*given)
    except (ArithmeticError, ValueError, TypeError, NameError) as error:
        return type(error)


def check(function, *arguments, **options):
    with counting() as growth:
        actual = outcome(granum, function, arguments, **options)
    expected = outcome(numpy, function, arguments, **options)
    if isinstance(expected, type):
        assert actual is expected
    else:
        for ours, numpys in zip(*(part if type(part) is tuple else [part] for part in (actual, expected)), strict=True):
            assert (type(ours), ours.dtype) == (granum.ndarray, numpys.dtype)
            numpy.testing.assert_allclose(ours.to_numpy(), numpys, rtol=1e-14, strict=True)
    assert growth["bytes_gathered"] < 100  # a first element at most


@pytest.mark.parametrize(
    "function, arguments, otypes",
    [
        (shaped, (FLOATS, 2.0), None),
        (steps, (LONGS,), None),
        (lambda p, q: (p + q) // 2 + (p > 160) + (q > 170), (BYTES, BYTES[::-1]), ["uint8"]),
        (lambda x: 0 if x < -10 else x / 3, (numpy.sort(FLOATS, axis=None).astype("f4"),), None),
    ],
)
def test_plain_arithmetic_is_compiled(function, arguments, otypes, monkeypatch):
    monkeypatch.setattr(granum.vectorize, "_by_python", None)
    check(function, *arguments, otypes=otypes)


def unassigned(x):
    if x < 0:
        y = x
    return y


@pytest.mark.parametrize(
    "function, arguments, options",
    [
        (lambda x, y: math.sqrt(y) / x, (numpy.arange(-30.0, 5), 1.0), {}),
        (lambda n: n**20 % 1000, (LONGS,), {"otypes": "l"}),
        (lambda p: p + p, (BYTES,), {"otypes": ["uint8"]}),
        (unassigned, (numpy.sort(FLOATS, axis=None),), {}),
        (lambda x, y: (len(str(x)), {0: 1.5}.get(y, 2.5)), (FLOATS, LONGS[0]), {"cache": True}),
        (math.gamma, (abs(FLOATS) + 1,), {}),
        (lambda x, word: x * len(word), (FLOATS, ["a", "bb", "c", "", "eee"]), {}),
        (lambda x, table: table[int(x) % 2], (FLOATS, [5, 6]), {"excluded": {1}}),
        (lambda a, b: (numpy.outer(a, b), a.sum()), (FLOATS, [1.0, 2.0]), {"signature": "(n),(m)->(n,m),()"}),
        (lambda x: x, (numpy.zeros((0, 3)),), {}),
        (lambda x: x, (numpy.zeros((0, 3)),), {"otypes": "f"}),
    ],
)
def test_anything_else_is_called_on_each_element(function, arguments, options):
    check(function, *arguments, **options)


def test_current_values_keywords_and_strings(monkeypatch):
    @granum.vectorize(otypes=[float])
    def scaled(x, offset=0):
        return x * GAIN + offset

    x, amplified = granum.asarray(FLOATS), granum.vectorize(lambda x: x * GAIN)
    before = amplified(x)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert_same([before, amplified(x), scaled(x, offset=x), scaled(x)], [FLOATS * k for k in (2, 3, 4, 3)])
    words = granum.vectorize(lambda n: re.sub("-", "minus ", str(n)))(granum.asarray(LONGS[0]))
    assert words.tolist() == [str(n).replace("-", "minus ") for n in LONGS[0]]


def test_a_property_is_read_for_each_element():
    class Clock:
        ticks = 0

        @property
        def now(self):
            self.ticks += 1
            return float(self.ticks)

    clock = Clock()
    times = granum.vectorize(lambda x: x + clock.now, "d")(granum.zeros(40))
    assert times.max() > times.min()


def test_a_mask_and_a_class_are_kept():
    class Field(granum.ndarray):
        pass

    masked = numpy.ma.masked_less(FLOATS, 0)
    found = granum.vectorize(softened)(masked, granum.ones(FLOATS.shape))
    assert found.tolist() == numpy.vectorize(softened)(masked, 1.0).tolist()
    field = granum.vectorize(softened)(granum.asarray(FLOATS).view(Field), 1.0)
    assert type(field) is Field
    assert_same(granum.asarray(field), numpy.vectorize(softened)(FLOATS, 1.0))


def test_a_function_may_store_into_what_it_reads_from_outside():
    last = [0.0]

    def remembered(x):
        last[0] = x
        return last[0]

    assert_same(granum.vectorize(remembered)(granum.asarray(FLOATS)), FLOATS)


def stateful_functions(np):
    own, counter, seen, total = random.Random(1), itertools.count(), [], 0.0
    options = {"rng": numpy.random.default_rng(2)}

    def running(x):
        nonlocal total
        total += x
        return total

    def remembering(x):
        seen.append(x)
        return len(seen)

    class Walker:
        place = 0.0

        def __call__(self, x):
            self.place += x
            return self.place

    def extending(x, log=[]):  # noqa: B006
        log += [x]
        return len(log)

    def counted(x):
        counted.calls += 1
        return counted.calls

    counted.calls, labels, heap, unseen, sums = 0, {}, [], set(FLOATS.ravel().tolist()[::2]), numpy.zeros(())
    numbers = collections.defaultdict(itertools.count().__next__)
    changing = [extending, counted, lambda x: labels.setdefault(x, len(labels)), lambda x: numbers[x]]
    changing += [lambda x: heapq.heappush(heap, x) or len(heap), lambda x: unseen.discard(x) or len(unseen)]
    changing += [lambda x: float(numpy.hypot(sums, x, out=sums))]
    np.random.seed(3)
    draws = [lambda x: x + own.random(), lambda x: x + np.random.rand(), lambda x: options["rng"].normal(x)]
    return [*draws, lambda x: next(counter), running, remembering, Walker(), *changing]


def disguised_functions(np):
    """Some undo their changes, and some change things only for a few elements."""
    text, flags, bits, late, odd = io.StringIO(), [0], numpy.zeros(1, int), [], 0
    queue, order, grown, ours, unbound = [1, 2], numpy.arange(4.0), [], np.zeros(1), [1, 2]
    os.environ["GRANUM_TEST_CALLS"] = ""

    def flipped(x):
        nonlocal odd
        odd ^= 1
        return odd

    def toggled(table):
        return lambda x: table.__setitem__(0, 1 - table[0]) or table[0]

    def stored(x, table=flags):
        table[0] = 1 - table[0]
        return table[0]

    def through_environment(x):
        os.environ.__ior__({"GRANUM_TEST_CALLS": os.environ["GRANUM_TEST_CALLS"] + "x"})
        return len(os.getenv("GRANUM_TEST_CALLS"))

    def guarded(x):
        if x == FLOATS[0, 1]:
            late.append(x)
        return x if x == FLOATS[0, 0] else x / len(late)

    return [
        *(flipped, stored, toggled(bits), through_environment, guarded, lambda x: stored(x, bits)),
        lambda x: print(x, file=text) or text.tell(),
        lambda x: getattr(queue, "rever" + "se")() or queue[0],
        lambda x: list.reverse(unbound) or unbound[0],
        lambda x: len(operator.iconcat(grown, [x])),
        lambda x: numpy.add(order, 1, order)[0],
        lambda x: float(np.add(ours, 1, ours)[0]),
    ]


@pytest.mark.parametrize("functions", [stateful_functions, disguised_functions])
def test_calls_that_depend_on_earlier_ones_are_not_shared_out(functions, monkeypatch):
    monkeypatch.setenv("GRANUM_TEST_CALLS", "")
    wanted = [numpy.vectorize(function)(FLOATS) for function in functions(numpy)]
    assert_same([granum.vectorize(function)(granum.asarray(FLOATS)) for function in functions(granum)], wanted)


def test_arguments_may_hold_state():
    def results(xp):
        x, logs, count = xp.asarray(FLOATS), numpy.empty(1, object), lambda x, log: log.append(x) or len(log)
        logs[0] = []
        return xp.vectorize(count)(x, logs), xp.vectorize(count, excluded={"log"})(x, log=[])

    assert_same(results(granum), results(numpy))


def test_draws_without_a_seed_are_the_same_on_all_ranks():
    own = random.Random()
    drawn = granum.vectorize(lambda x: own.random())(granum.zeros((200, 100)))
    assert granum.unique(drawn).size == drawn.size


class Line:
    slope = 2.0

    def __call__(self, x, *, offset=1):
        return self.slope * x + offset


def test_functions_that_only_read_are_shared_out():
    table, names, weights, odd = numpy.arange(5.0), {1: "one"}, list(range(5000)), {1, 3}
    line, whole, halves = Line(), granum.arange(5.0), {n: n / 2 for n in range(-99, 99)}

    def digits(n):
        found = list()  # noqa: C408
        found.append(math.floor(n))
        found[0] += 1
        return len(str(found)) + bin(n).count("1")

    def looked_up(n):
        total = 0
        for k in range(n % 5):
            total += table[k] + len(names.get(k, "")) + weights[k] * (k in odd)
        return total + isinstance(weights, list) + numpy.polyval(weights[:3], n)

    def refusing(n):
        if n == LONGS[-1, -1]:
            raise ValueError(f"not {n}")
        return n

    def by_granum(n):
        return granum.float64(granum.sqrt(granum.ones(50) * abs(n)).sum() + granum.linalg.norm(granum.array([n, 1.0])))

    for function in (digits, looked_up, refusing, by_granum, line, lambda n: line(digits(n)), halves.get):
        check(function, LONGS)
    check(give_sites(looked_up, ()), LONGS)
    thinned = set(range(100))
    thinned -= thinned - {7, 33, 64}  # a copy would have another order
    check(lambda n: n + next(iter(thinned)) + len(str(thinned)), LONGS)
    if context().replicates(whole.size):
        check(lambda n: whole[n % 5] * len(str(n)), LONGS)
