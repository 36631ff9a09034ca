"""Signal handlers that raise or save, and threads, in the middle of Granum's work."""

import random
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import numpy
import pytest
from programs import random_program

import granum
from granum._core import masks
from granum.kernels.launch import Launch
from granum.runtime.graph import record, replay
from support import assert_same, grid, scrambled

pytestmark = pytest.mark.ranks(1)


def test_no_step_runs_twice_or_is_lost(configure, monkeypatch):
    def interrupted(*arguments, queue=Launch.queue):
        queue(*arguments)
        signal.raise_signal(signal.SIGINT)

    configure(jit="always")
    x, y = grid(granum, 30), grid(granum, 20)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    x += 1
    y += 1
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Launch, "queue", interrupted)
        granum.sync()
    signal.signal(signal.SIGINT, previous)
    assert_same([x, y], [scrambled(30) + 1, scrambled(20) + 1])


class MixedLoop:
    """Each statement changes one array by one operation. `done` counts those that have returned."""

    def __init__(self, xp):
        self.xp, self.done = xp, 0
        self.arrays = [grid(xp, *shape, dtype="i8") for shape in [(200, 200), (40_000,), (9,), (6, 6)]]

    def advance(self):
        xp, (large, line, small, table), turn = self.xp, self.arrays, self.done // 9
        match self.done % 9:
            case 0:
                large += 1
            case 1:
                large[1:-1] = large[2:] ^ large[:-2]
            case 2:
                small[turn % 9] = large[turn % 200, 7]
            case 3:
                line[...] = xp.cumsum(line ^ large.reshape(-1))
            case 4:
                small += line.sum()
            case 5:
                table[turn % 6] = table @ small[:6]
            case 6:
                line[line % 3 == 0] = turn
            case 7:
                line[small % 1000] = 5
            case 8:
                large[turn % 200] += line[:200]
        self.done += 1

    def is_at(self, arrays):
        return all(numpy.array_equal(*pair) for pair in zip(self.arrays, arrays, strict=True))


@pytest.mark.parametrize("raises", [True, False], ids=["raises", "saves"])
def test_a_handler_at_any_moment_finds_a_prefix_of_the_program(raises, tmp_path):
    ours, model, rng, path = MixedLoop(granum), MixedLoop(numpy), random.Random(0), tmp_path / "state.npz"
    saved_at = []

    def handler(*_):
        if raises:
            raise TimeoutError
        granum.savez(path, *ours.arrays)
        saved_at.append(ours.done)

    for _ in range(18):
        ours.advance()
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        latest, reached = 2e-3, -1
        for moment in range(1000):
            # On a busy machine a statement may take longer, and would never get to its end.
            latest, reached = 2e-3 if ours.done > reached else 2 * latest, ours.done
            try:
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, latest))
                while not saved_at:
                    ours.advance()
            except TimeoutError:
                done, found = ours.done, [array.to_numpy() for array in ours.arrays]
            else:
                with numpy.load(path) as file:
                    done, found = saved_at.pop(), list(file.values())
            while model.done < done:
                model.advance()
            if not model.is_at(found):  # the statement under way has had its effect, then
                model.advance()
                assert model.is_at(found), f"moment {moment}, in statement {done}"
                ours.done += raises
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert ours.done > 100


@pytest.mark.backend("openmp")
def test_random_programs_on_four_threads(monkeypatch, configure):

    monkeypatch.setattr("granum.kernels.policy.SMALL", 12)
    monkeypatch.setattr(replay, "BY_KERNEL", None)
    configure(jit="auto")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: random_program(granum, seed), range(24)))
    assert_same(results, [random_program(numpy, seed) for seed in range(24)])


@pytest.mark.parametrize("deed", ["source", "selection", "use"])
def test_a_thread_goes_on_while_another_shrinks_its_selection(deed, monkeypatch):
    x, host = grid(granum, 50_000), scrambled(50_000)
    kept, wanted, other = x[x > 50], host[host > 50], grid(granum, 40_000)
    granum.sync()
    deeds = {"source": lambda: x.__setitem__(int(host.argmax()), -1), "selection": lambda: kept.__setitem__(0, -1)}
    begun, compact = [], masks.Mask.compact

    def interrupted(*arguments):
        if not begun:
            begun.append(pool.submit(deeds.get(deed, lambda: kept + 1)))
            wait(begun, 0.05)  # it may have to wait for this turn
        return compact(*arguments)

    monkeypatch.setattr(masks, "_ledger", ledger := masks._Ledger())
    ledger.made, ledger._large = kept._lazy.last_used + 100, [weakref.ref(kept)]
    monkeypatch.setattr(masks.Mask, "compact", interrupted)
    with ThreadPoolExecutor(1) as pool:
        other[other > 50]
        found = begun[0].result()
    if deed == "selection":
        wanted[0] = -1
    assert_same((kept, found), (wanted, wanted + 1 if deed == "use" else None))


WRITES = {
    "element": lambda x: x.__setitem__(7, -1),
    "slice": lambda x: x.__setitem__(slice(0, 99), -1),
    "indices": lambda x: x.__setitem__([7, 8], -1),
    "in place": lambda x: x[:99].__imul__(-1),
    "out": lambda x: granum.negative(x[:99], out=x[:99]),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_selection_misses_a_write_during_its_first_compaction(write, monkeypatch):
    x, host = grid(granum, 50_000), scrambled(50_000)
    x[7] = host[7] = 99
    kept, begun, keep = x[x > 50], [], masks.Mask.compact

    def interrupted(mask, *values):
        granum.sync()  # as counting the marks does
        begun.append(pool.submit(WRITES[write], x))
        wait(begun, 0.05)
        return keep(mask, *values)

    monkeypatch.setattr(masks.Mask, "compact", interrupted)
    with ThreadPoolExecutor(1) as pool:
        assert_same(kept, host[host > 50])
        begun[0].result()
    assert x[7] < 0


@pytest.mark.parametrize("way", ["NumPy", "window", "algorithm"])
def test_nothing_is_found_out_in_the_middle_of_a_write(way, monkeypatch):
    """A finding would carry the new version and the old values."""
    x, begun = grid(granum, 50_000), []
    granum.sync()

    def interrupt(*_):
        if not begun:
            begun.append(pool.submit(granum.sync))
            assert not wait(begun, 0.05).done

    with ThreadPoolExecutor(1) as pool:
        if way == "algorithm":
            with record.writing(x._base):
                interrupt()
        elif way == "window":
            x._base.writes = SimpleNamespace(append=interrupt)
            x[...] = 1
        else:
            with numpy.errstate(over="call", call=interrupt):
                x[:9] *= 1e308
    assert begun


def test_threads_lose_no_update_of_one_array():
    x = granum.zeros(50_000)

    def count(_):
        for _ in range(500):
            granum.add(x, 1, out=x)
        return float((x * 2).min())

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(count, range(4))) == 4000
    assert_same(x, numpy.full(50_000, 2000.0))
