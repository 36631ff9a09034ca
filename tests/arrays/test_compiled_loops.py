"""Compiled loops give what plain Python gives on NumPy. FUZZ_SEEDS=0:5000 runs more generated nests."""

import ast
import io
import math
import os
import pickle
import signal
import sys
import textwrap
import traceback
import types
import warnings
import weakref

import numpy
import pytest
from generated_loops import RowWriter, Writer, outcome

import granum
from granum._loops import host, rewrite, variants
from granum._loops.sites import Site
from granum.kernels import policy
from granum.kernels.settings import settings
from granum.runtime.context import context
from support import assert_same

pytestmark = pytest.mark.ranks(1)
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:8").split(":")))


@pytest.fixture(autouse=True)
def compiled_at_once(monkeypatch):
    granum.sync()
    monkeypatch.setattr(settings(), "loops", "on")
    said = []
    monkeypatch.setattr(variants, "debug", lambda _, text: said.append(text))
    with warnings.catch_warnings(action="ignore"):
        yield said
    assert not [text for text in said if variants.FAULT in text]


def turns():
    return granum.stats()["compiled_turns"]


def run(text, xp, with_sites=True, **given):
    """As a script's top level. Returns its variables."""
    tree, space = ast.parse(textwrap.dedent(text)), {"np": xp, "math": math, **given}
    exec(rewrite.compiled(tree, "<script>") if with_sites else compile(tree, "<script>", "exec"), space)
    return space


def check(text, least_turns, ulps=0):
    expected, before = run(text, numpy, False), turns()
    actual = run(text, granum)
    assert turns() - before >= least_turns
    assert actual.keys() ^ expected.keys() <= {"__warningregistry__"}
    for name, value in expected.items():
        if isinstance(value, numpy.ndarray | numpy.generic | int | float | complex | list | tuple):
            assert_same(actual[name], value, ulps, name)
            assert type(actual[name]).__name__.removeprefix("granum.") == type(value).__name__, name
    return actual


@pytest.mark.ranks(1, 3)
def test_generated_nests(configure, monkeypatch):
    configure(shard_min=16384, whole_max=1 << 23, jit="auto")
    compiled = 0
    for seed in SEEDS:
        text, before = Writer(seed).text(), turns()
        monkeypatch.setattr(policy, "LOOP_PAUSE", 50 if seed % 2 else 1 << 26)
        assert outcome(text, granum, True) == outcome(text, numpy, False), f"seed {seed}\n{text}"
        compiled += turns() > before
    assert compiled > len(SEEDS) / 2


@pytest.mark.ranks(1, 3)
def test_generated_nests_with_independent_turns(configure, monkeypatch):
    """On threads, and on each rank's rows."""
    configure(shard_min=16384, whole_max=0)
    monkeypatch.setattr(variants, "host", lambda: host.host()._replace(threads=2))
    monkeypatch.setattr(policy, "LOOP_PROBE", 10)
    monkeypatch.setattr(policy, "WORK_FOR_A_SAVED_BYTE", 0.001)
    for seed in SEEDS[::2]:
        text = RowWriter(seed).text()
        assert outcome(text, granum, True) == outcome(text, numpy, False), f"seed {seed}\n{text}"


def test_it_stays_python():
    check(
        """
        a, small = np.array([3.0, math.nan, -1.0, 4.0, 0.5, 2.0]), np.arange(6).astype(np.int8)
        least, most, wrapped, big, total, seen, state = 9, 0.0, 100, 1, 0, [], 1
        for i in range(6):
            least, most = min(least, a[i]), max(a[i], most)
            wrapped = wrapped + small[i - 3] * 9
            big *= 2 ** 20 + i
            state = (state * 6364136223846793005 + 1) & 0xFFFFFFFF
            total += -7 // (i + 1) % 4 + (i > 2)
            a[1:] = a[:-1] + a[-1]
            if i == 1:
                seen.append(total)
            for never in range(0):
                unset = 1
        """,
        least_turns=1,
    )


def test_what_python_finishes_is_the_programs_own():
    text = """
        def f(a, source):
            weights, total = [1.0, 2.0], 0.0
            try:
                for dir in range(20):
                    total += weights[dir % 2] * a[dir]
                    if dir % 6 == 5:
                        step: Unknown = next(source)
                        weights = [*weights[1:], step]
            except StopIteration:
                return total, weights.pop(), dir

        result = f(np.arange(20, dtype="q"), iter([3.0, 4.0]))
        """
    assert check(text, least_turns=10)["result"][2] == 17


@pytest.mark.backend("openmp")  # a GPU has no NumPy to leave these casts to, and they differ between processors
def test_unsigned_integers():
    text = """
        floats, narrow, wide = np.array([math.nan, -1.0, 3.0] * 6), np.zeros(18, "u4"), np.arange(18).astype("u8")
        for i in range(4):
            wide[:] += wide > i - 2
        for i in range(4):
            narrow[:] = floats + i
        """
    check(text, least_turns=3)


def test_a_variable_that_is_reached_through_its_module():
    module = types.ModuleType("model")
    text = "total = 0\nfor t in range(9):\n    total += model.t"
    module.model = module
    exec(rewrite.compiled(ast.parse(text), "<script>"), vars(module))
    assert module.total == 36


def test_a_top_level_with_locals_of_its_own():
    space, own, before = {}, {"total": 0}, turns()
    exec(rewrite.compiled(ast.parse("for t in range(9):\n    total += t"), "<script>"), space, own)
    assert (own, "total" in space, turns() - before) == ({"total": 36, "t": 8}, False, 8)


def test_very_deep_statements_still_run():
    branches = "".join(f"    elif i == {k}: total += {k}\n" for k in range(1, 400))
    for body in (f"    total += {' + '.join(['i'] * 600)}", f"    if i == 0: pass\n{branches}"):
        check(f"total = 0\nfor i in range(3):\n{body}", least_turns=0)


def test_functions_that_numba_may_read_get_no_sites(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", types.ModuleType("numba"))
    assert not [part for part in run(BAD_INDEX, numpy)["fill"].__code__.co_consts if isinstance(part, Site)]
    monkeypatch.setattr(settings(), "loops", "auto")
    code, before = damp.__code__, turns()
    granum.fuse(damp)(granum.ones(400_000), 0.5)
    assert damp.__code__ is code
    assert turns() - before > 399_000


def test_small_arrays_and_library_functions():
    check(
        """
        class Model:
            def __init__(self):
                self.matrix, self.options = np.eye(3) + 0.1, {"rate": 0.1}

            def slope(self, v, scale=2.0):
                return np.cross(v, self.matrix[0]) / np.linalg.norm(v) * scale

        model, v, wide, out = Model(), np.array([1.0, 2.0, 0.5]), np.linspace(0, 1, 70), np.zeros((5, 6))
        z, square = 0.1 + 0.2j, lambda x: x * x
        for t in range(5):
            v = v + model.options["rate"] * np.linalg.solve(model.matrix + np.outer(v, v), model.slope(v))
            z = z ** 2 + 0.25
            tail = np.cumsum(np.diff(v))[::-1]
            out[t, :2] = np.exp(wide[t:]).mean(), wide[t:] @ np.sin(wide[: 70 - t])
            out[t, 2:] = [abs(z), square(math.atan2(t, 2)), np.clip(wide, 0.2, 0.6)[wide > 0.1 * t].sum(), tail[0]]
        """,
        least_turns=4,
        ulps=64,
    )


BAD_INDEX = """
def put(a, i, k):
    a[i] += 1
    a[i + k] += 10

def fill(a):
    for i in range(len(a)):
        for k in range(3):
            put(a, i, k)
"""


def test_a_bad_index_raises_at_its_line_after_the_earlier_turns():
    left = []
    for xp in (numpy, granum):
        a, before = xp.zeros(20), turns()
        with pytest.raises(IndexError, match="index 20 is out of bounds for axis 0 with size 20") as caught:
            run(BAD_INDEX, xp, xp is granum)["fill"](a)
        lines = [(f.name, f.lineno) for f in traceback.extract_tb(caught.tb) if f.filename == "<script>"]
        left.append((a, lines[-1]))
    assert turns() - before == 18
    assert_same(left[1], left[0])


def test_a_signal_handler_sees_and_changes_the_variables(monkeypatch):
    monkeypatch.setattr(policy, "LOOP_PAUSE", 1 << 16)
    text = """
        def handle(*_):
            global stop, seen
            stop, seen = True, (count, int(a[0]))

        a, stop, count = np.zeros(1, int), False, 0
        old = signal.signal(signal.SIGVTALRM, handle)
        while not stop:
            if count == 1000:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            count += 1
            a[0] = count
        signal.signal(signal.SIGVTALRM, old)
        """
    before, space = turns(), run(text, granum, signal=signal)
    assert space["seen"][0] == space["seen"][1] > 1000
    assert turns() - before > 1000


def test_a_turn_that_takes_long_is_finished_by_its_inner_loop(monkeypatch):
    monkeypatch.setattr(policy, "LONG_TURN", 1000)
    text = """
        a = np.zeros(7)
        for i in range(3):
            k = 0
            while k < 500:
                k += 1
                a[k % 7] += i
        """
    check(text, least_turns=900)


def test_independent_turns_on_threads(monkeypatch):
    launched, launch = [], variants.Nest._launch
    monkeypatch.setattr(variants, "host", lambda: host.host()._replace(threads=2))
    monkeypatch.setattr(policy, "LOOP_PROBE", 100)
    monkeypatch.setattr(variants.Nest, "_launch", lambda *given: launched.append(len(given[3])) or launch(*given))
    text = """
        def g(a, out, first, reach):
            hits = 0
            for i in range(first, 50):
                for j in range(abs(i) + reach):
                    out[i] = out[i] * 0.5 + a[j]
                    if a[j] > 30 > i - 10:
                        hits += 1
                        last = i, j
            return hits, last, i, j
        """
    ours, plain = run(text, granum)["g"], run(text, numpy, False)["g"]
    for first, reach, on_threads in [(0, 0, True), (-50, 0, False), (0, 20, True)]:
        results = []
        launched.clear()
        for function, xp in [(plain, numpy), (ours, granum)]:
            out = xp.zeros(50)
            try:
                results.append([function(xp.arange(60.0), out, first, reach), out])
            except IndexError:
                results.append(["IndexError", out])
        assert_same(results[1], results[0])
        assert (max(launched) > 1) == on_threads


RECURRENCE = """
    a = np.ones(n)
    for i in range(1, n):
        a[i] = 0.5 * a[i - 1] + i
    """


def test_only_work_decides(monkeypatch):
    monkeypatch.setattr(settings(), "loops", "auto")
    before = turns()
    run(RECURRENCE, granum, n=100)
    run("for _ in range(30_000):\n    if n == 1: break\n    n = n // 2 if n % 2 == 0 else 3 * n + 1", granum, n=27)
    assert turns() == before
    assert run(RECURRENCE, granum, n=300_000)["a"][-1] == 599_996
    assert turns() - before > 299_000


@pytest.mark.parametrize(
    ("body", "reason"),
    [("large[1:] += 1", "elements at once"), ("log.append(i)", "log.append"), ("with np.errstate(): pass", "With")],
)
def test_what_is_left_has_a_reason_and_its_inner_loops_compiled(compiled_at_once, body, reason):
    text = f"for i in range(2):\n    {body}\n    for k in range(50):\n        a[k] += 1"
    before, space = turns(), run(text, granum, large=granum.zeros(50_000), a=granum.zeros(50), log=[])
    assert turns() - before == 99
    assert_same(space["a"], numpy.full(50, 2.0))
    assert any("<script>:1 is not compiled" in line and reason in line for line in compiled_at_once)


def test_a_later_profile_names_a_loop_that_was_left(tmp_path):
    path = tmp_path / "script.py"
    path.write_text("def f(log):\n    for i in range(50):\n        log.append(i)\n")
    space = {}
    exec(rewrite.compiled(ast.parse(path.read_text()), str(path)), space)
    space["f"]([])
    with granum.profile(report := io.StringIO()):
        space["f"]([])
    assert "script.py:2, 1 time: this loop is not compiled, since line 3 calls log.append" in report.getvalue()


def test_traps_and_gradients_keep_loops_in_python():
    before = turns()
    with granum.errstate(over="raise"), pytest.raises(FloatingPointError):
        run("x = np.ones(1)[0]\nfor i in range(2000):\n    x = x * 2", granum)
    text = "def f(a):\n    s = 0.0\n    for i in range(9):\n        s = s + a[i] * a[i]\n    return s"
    assert_same(granum.grad(run(text, granum)["f"])(granum.arange(9.0)), 2 * numpy.arange(9.0))
    assert turns() == before


@pytest.mark.ranks(1, 3)
def test_pending_work_and_sharded_arrays(configure):
    if granum.comm.size > 1 and settings().backend == "cuda":
        pytest.skip("on a GPU a sharded array never becomes whole")
    configure(shard_min=16384, whole_max=1 << 23, jit="auto")
    text = """
        a = np.arange(40_000.0) * 2
        before = a + 1
        for i in range(1, 3000):
            a[i] += a[i - 1]
        after = a * 2
        """
    check(text, least_turns=2900)
    if granum.comm.size > 1:
        configure(shard_min=0)
        gathered, before = granum.stats()["bytes_gathered"], turns()
        run(text.replace("3000", "4"), granum)
        assert turns() == before
        assert granum.stats()["bytes_gathered"] - gathered < 100


ROWS = """
def rows(a, m, out, per_row, small, first):
    total, count, found = 0.5, 0, None
    for i in range(first, len(a)):
        row = m[i]
        out[i] = a[i] * small[i % 7] + row[i % 3]
        row[1:] += out[i]
        per_row[i] = row.max()
        total += row[0]
        if a[i] % 4 == 1:
            count += 1
            last = i, a[i]
    return total, count, last, i, row
"""


@pytest.mark.ranks(2, 3)
@pytest.mark.backend("openmp")
def test_each_rank_takes_the_turns_of_its_rows(configure):
    configure(shard_min=0, whole_max=0)
    ours, plain = run(ROWS, granum)["rows"], run(ROWS, numpy, False)["rows"]
    cases = [(40, 0, 7, True), (41, 30, 7, True), (2, 0, 7, False), (40, -3, 7, False), (12, 0, 6, False)]
    for n, first, room, divided in cases:
        results, before = [], turns()
        for function in (plain, ours):
            given = [numpy.arange(n * 1.0), numpy.arange(n * 3.0).reshape(n, 3), numpy.zeros(n), numpy.zeros(n)]
            if function is ours:
                given = [granum.asarray(values, split=split) for values, split in zip(given, [0, 0, 0, ()])]
            earlier = given[1] * 2
            try:
                result = function(*given, numpy.arange(room * 1.0), first)
            except IndexError:
                result = "IndexError"
            results.append([result, given, earlier, given[1][1:] - given[1][:-1]])
        assert_same(results[1], results[0])
        assert turns() - before >= (n - first - 3) * divided


@pytest.mark.ranks(2, 3)
def test_what_one_rank_does_alone_sways_no_bits(configure, monkeypatch):
    configure(shard_min=16384, whole_max=1 << 23, jit="auto")
    text = """
        def smooth(a, steps, talks=False):
            for t in range(steps):
                if talks:
                    log.append(t)
                a[t % 50] = a.sum() / 51
            return a

        if rank == 0:
            smooth(values.copy(), 20_000)
        shared = smooth(np.asarray(values), 200), smooth(np.asarray(values), 80_000, rank == 0)
        """
    monkeypatch.setattr(settings(), "loops", "auto")
    values, before = numpy.random.default_rng(0).random(50), turns()
    for variant in (text, text.replace("log.append(t)", "pass")):
        space = run(variant, granum, rank=granum.comm.rank, values=values, log=[])
        assert len(set(granum.comm.allgather(numpy.asarray(space["shared"]).tobytes()))) == 1
    assert turns() - before > 79_000


@pytest.mark.backend("openmp")
def test_the_way_of_a_gpus_host(monkeypatch):
    """Without Kokkos, and on copies of the arrays."""
    space = context().space
    monkeypatch.setattr(variants, "host", host._without_kokkos)
    monkeypatch.setattr(policy.limits, "asynchronous", True)
    monkeypatch.setattr(policy.limits, "at_once", 0)
    monkeypatch.setattr(space, "to_host", numpy.array)
    text = """
        m = np.arange(240.0).reshape(4, 60)
        row, other = m[1], m.T
        for i in range(4):
            new = np.tanh(row / 100) + other[:, i]
            row[::-1] = new
            part = m[i, 2:]
        part[0] = -1
        """
    check(text, least_turns=3, ulps=8)


def damp(level, rate):
    for t in range(1, len(level)):
        level[t] += rate * level[t - 1]


def test_fuse_compiles_the_loops_of_a_function_and_of_those_it_calls(monkeypatch):
    monkeypatch.setattr(settings(), "loops", "auto")

    @granum.fuse
    def model(level):
        damp(level, 0.5)
        return level * 2

    before, level = turns(), granum.ones(400_000)
    assert float(model(level)[-1]) == 4.0
    assert turns() - before > 399_000
    gone = weakref.ref(level)
    del level
    assert gone() is None


def test_a_changed_file_is_not_taken_for_the_source(tmp_path):
    path = tmp_path / "edited.py"
    text = "def add(a):\n    for i in range(len(a)):\n        a[i] += 1\n"
    path.write_text(text.replace("1", "2"))
    space, a = {}, numpy.zeros(5)
    exec(compile(text, str(path), "exec"), space)
    granum.fuse(space["add"])(a)
    assert list(a) == [1] * 5


def test_a_function_with_sites_can_be_sent_to_another_process():
    code = run("def f(n):\n    for i, k in enumerate(range(n)):\n        while k:\n            return i", numpy)[
        "f"
    ].__code__
    sent = code.replace(co_consts=pickle.loads(pickle.dumps(code.co_consts)))
    assert type(damp)(sent, {})(5) == 1
