"""`with granum.profile():`, and the advice that it gives."""

import io
import re

import numpy
import pytest

import granum
from granum.kernels.monitor import timeline
from granum.runtime.profiling.accounts import ALL_LINES, Account, Summary, summary_of
from granum.runtime.profiling.advice import advice
from support import assert_same

pytestmark = pytest.mark.ranks(1, 2)


def sources(text):
    return re.findall(r"^[ \d.]+ test_profile_blocks\.py:\d+  (.*)", text, re.MULTILINE)


def test_a_block_covers_its_own_lines_and_may_be_nested():
    a, stream = granum.zeros(40_000), io.StringIO()
    a += 1
    with granum.profile(stream) as outer:
        a += 2
        with granum.profile(io.StringIO()) as inner:
            a += 3
        a += 4
    a += 5
    assert a[7] == 15 and timeline.profile is None and not timeline.attributing
    assert stream.getvalue() == outer.text
    if granum.comm.rank:
        assert outer.text == ""
        return
    lines = {f"a += {k}" for k in range(1, 6)}
    assert lines & set(sources(outer.text)) == {"a += 2", "a += 3", "a += 4"}
    assert lines & set(sources(inner.text)) == {"a += 3"}
    assert ("on rank" in outer.text) == (granum.comm.size > 1)


def test_pending_and_fused_work_crosses_the_edges_of_a_block(capsys):
    a, step = granum.zeros(40_000), granum.fuse(lambda x: x + 1)
    with pytest.raises(KeyError), granum.profile():
        a = step(step(a))
        a += 1
        raise KeyError
    assert "granum: " in capsys.readouterr().err
    a[1:] += a[:-1]
    assert_same(step(a)[:2], numpy.array([4.0, 7.0]))


def account(operations=0, sent=0, gathered=0, **seconds):
    return Account(Account().seconds | seconds, operations=operations, sent=sent, gathered=gathered)


@pytest.mark.parametrize(
    ("accounts", "line", "words"),
    [
        ([account(kernels=1)] * 2, None, None),
        ([account(kernels=1), account(kernels=3)], "a:1", "takes rank 1 1 s longer"),
        ([account(operations=10**6, python=1, kernels=1)], "a:1", "1,000,000 short operations"),
        ([account(operations=3, python=1)], "a:1", "outside array operations"),
        ([account(waiting=1, sent=10**7)] * 2, "a:1", "each sends 10 MB"),
        ([account(kernels=1, gathered=10**7)] * 2, "a:1", "copies 10 MB"),
        ([account(kernels=1, compiling=1)], ALL_LINES, "50% of the time goes to compiling"),
    ],
)
def test_each_cause_gets_its_own_advice(accounts, line, words):
    summaries = [summary_of({"a:1": one}, rank, 1.0) for rank, one in enumerate(accounts)]
    found = advice(Summary.joined(*summaries) if len(summaries) > 1 else summaries[0])
    assert [(place, words in text) for place, text in found] == ([(line, True)] if words else [])
