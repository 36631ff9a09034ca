"""Seeded loop nests, with aliases, bad indices and mixed types, and what a run of one leaves behind.

Their arithmetic rounds in one way only, so results must have the very bits of NumPy's.
"""

import ast
import math
import random
import traceback
import warnings

import numpy

from granum._loops import rewrite

FILE = "<nest>"
VECTORS, MATRICES, NUMBERS, COUNTS, TEMPORARIES = ("a", "b", "c"), ("m", "w"), ("x", "y"), ("p", "q"), ("t", "u")
HELPERS = """
def blend(v, k):
    if v > k:
        return v - k
    return k * 2

def swap(v, i, j):
    old = v[i]
    v[i] = v[j]
    for k in range(2):
        v[j - k] = old
    return old

def total(v):
    s = 0
    for e in v:
        s += e
    return s

def shifted(v, k):
    out = v.copy()
    out[1:] = v[:-1]
    out[0] = k
    return out
"""
DTYPES = ["f8"] * 6 + ["i8"] * 4 + ["f4", "f4", "i4", "i2", "u1", "i1", "u4", "u8", "f2", "?", "c16"]


class Writer:
    ALIASES = (0, 0, 0, 1, 1, 2)  # how many a nest may have

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.n = self.random.choice([4, 6, 9, 12, 40])
        self.risk = self.random.choice([0, 0, 0.02, 0.1])
        self.indices, self.numbers, self.depth = [], [*NUMBERS, *COUNTS], 0
        self.dtypes = {
            name: self.random.choice(DTYPES[: self.random.choice([10, 12, 99])]) for name in VECTORS + MATRICES
        }

    def pick(self, *choices):
        """Pairs of a weight and a text, or a function that makes one."""
        choice = self.random.choices(choices[1::2], choices[::2])[0]
        return choice() if callable(choice) else choice

    def one(self, items):
        return self.random.choice(list(items))

    def index(self):
        i, j = (self.one(self.indices or ["0"]) for _ in range(2))
        if self.random.random() < self.risk:
            return self.one([f"{i} + 2", f"{i} * {j}", f"-2 * {i} - 1", "p", f"order[{i}] + {j}", f"{i} * 3"])
        return self.pick(
            8, i, 2, f"{i} - 1", 1, f"-{i}", 1, f"n - 1 - {i}", 1, f"({i} + {j}) % n", 1, f"{i} // 2",
            1, f"order[{i}]", 1, self.one(["0", "-1", "2"]), 0.5, f"{i} - {j}",
        )  # fmt: skip

    def element(self):
        if self.random.random() < 0.65:
            return f"{self.one(VECTORS)}[{self.index()}]"
        return self.one(["{}[{}, {}]", "{}[{}, {}]", "{}[{}][{}]"]).format(
            self.one(MATRICES), self.index(), self.index()
        )

    def count(self, depth=2):
        """One of Python's integers."""
        if not depth:
            return self.one([*self.indices, *COUNTS, "1", "3", "7", "-2", "n"])
        a, b = self.count(depth - 1), self.count(self.random.randrange(depth))
        return self.pick(
            4, f"({a} {self.one('+-*&|^')} {b})", 1, f"({a} // {self.one(['3', '-2', f'({b} | 1)'])})",
            1, f"({a} % {self.one(['5', '-3', '256', f'({b} | 1)'])})", 1, f"({a} {self.one(['<<', '>>'])} ({b} & 7))",
            1, f"(({a} * 6364136223846793005 + {b}) & 0xFFFFFFFF)", 1, f"({a} * 1000000007 ** 2 % 1009)",
            0.5, f"abs({a})", 0.5, f"~{a}", 0.5, f"({a} % 9) ** 2", 0.5, f"min({a}, {b})", 0.5, f"len(a[{a}:])",
            0.5, lambda: f"int({self.element()})", 20 * self.risk, f"({a} {self.one(['//', '%'])} {b})",
        )  # fmt: skip

    def number(self, depth=2):
        if not depth:
            return self.pick(
                5, self.element, 3, self.one(self.numbers), 1, lambda: self.count(0),
                1, self.one(["0.5", "2.0", "-1.5", "2", "True", "box.scale", "LIMIT", "pair[1]", "few[0]"]),
            )  # fmt: skip
        a, b = self.number(depth - 1), self.number(self.random.randrange(depth))
        return self.pick(
            7, f"({a} {self.one('++-*')} {b})", 1, f"({a} / {self.one([b, '4', '3.0'])})", 0.5, f"({a} // {b})",
            0.5, f"({a} % {b})", 2, f"{self.one(['min', 'max'])}({a}, {b})", 0.5, f"abs({a})", 0.5, f"(-{a})",
            1, lambda: f"({a} if {self.test()} else {b})", 0.4, f"({a} {self.one(['and', 'or'])} {b})",
            0.5, f"math.sqrt(abs({a}))", 5 * self.risk, f"math.log({a})", 0.3, f"math.sin({a})", 0.5, f"float({a})",
            0.3, f"{self.one(['round', 'math.floor'])}({a})", 0.5, f"np.{self.one(['maximum', 'minimum'])}({a}, {b})",
            0.3, f"np.{self.one(['float32', 'int64', 'float64', 'int16'])}({a})", 0.5, f"({a} < {b})",
            0.7, f"blend({a}, {b})", 0.3, lambda: f"total({self.one(VECTORS)}[:{self.index()}])", 1, self.count,
            1.5, self.fold,
        )  # fmt: skip

    def fold(self):
        v = self.vector(1, self.one(["n", "n", "3", "i"]))
        return self.pick(
            2, f"{v}.{self.one(['max', 'min', 'argmax', 'argmin', 'any', 'all'])}()", 1, f"np.sum({v} > 1)",
            1, f"(order[:{self.index()}] * 2).sum()", 0.5, "(order @ order[::-1])",
            0.5, lambda: f"{self.vector(1, 'n')}[1]",
        )  # fmt: skip

    def test(self):
        compared = f"{self.number(1)} {self.one(['<', '>', '<=', '>=', '==', '!='])} {self.number(0)}"
        return self.pick(
            5, compared, 2, f"{self.one(self.indices)} % {self.one('23')}", 0.5, lambda: f"not {self.number(0)}",
            1, lambda: f"{compared} {self.one(['and', 'or'])} {self.test()}", 0.5, lambda: f"0 < {self.number(0)} <= 4",
        )  # fmt: skip

    def view(self, length):
        """Of a length that is `n`, `3`, `n - 1`, or the outermost loop's variable."""
        v, matrix, i = self.one(VECTORS), self.one(MATRICES), self.index()
        if self.random.random() < self.risk:
            return f"{v}[{self.index()}:{self.index()}:{self.one(['', '2', '-1', '-2'])}]"
        line = self.one([v, v, v, f"{v}[::-1]", f"{matrix}[{i}]", f"{matrix}[:, {i}]", f"{matrix}.T[{i}]"])
        part = {"n": ["", "[:]"], "3": ["[:3]", "[-3:]", "[1:4]", "[2::-1]"], "n - 1": ["[1:]", "[:-1]", "[:0:-1]"]}
        return line + self.one(part.get(length, ["[:i]", "[n - i:]"]))

    def vector(self, depth, length):
        if not depth:
            picked = f"{self.one(VECTORS)}[order[:{length}]]"
            return self.pick(8, lambda: self.view(length), 1, picked, 1.5 * (length == "n"), "s")
        a = self.vector(depth - 1, length)
        b = self.number(0) if self.random.random() < 0.4 else self.vector(self.random.randrange(depth), length)
        return self.pick(
            6, f"({a} {self.one('++-*')} {b})", 0.5, f"({b} - {a})", 0.5, f"({a} / 2)", 1, f"np.maximum({a}, {b})",
            1, f"np.where({a} > 1, {b}, {a})", 0.5, f"abs({a})", 0.5, f"{a}.copy()",
            0.5, f"np.roll({a}, {self.count(0)})",
            0.5, f"{a}.astype(np.float64)", 0.3, f"np.zeros_like({a})", 0.5 * (length != "i"), f"shifted({a}, 1)", 2, a,
            1 * (length == "3"), lambda: f"np.array([{self.number(0)}, {self.number(1)}, 1.0])",
            0.5 * (length == "n"), lambda: f"np.concatenate([{self.view('n - 1')}, {self.view('n')}[:1]])",
            0.5 * (length == "n"), f"{self.one(MATRICES)}.max(axis={self.one('01')})", 0.3, f"({a} ** 2)",
        )  # fmt: skip

    def assignment(self):
        equals, length = self.one(["=", "=", "=", "+=", "-=", "*="]), self.one(["n", "3", "n - 1", "i"])
        v, other, i, j = self.one(VECTORS), self.one(VECTORS), self.index(), self.index()
        return self.pick(
            8, lambda: f"{self.element()} {equals} {self.number()}",
            4, lambda: f"{self.one(NUMBERS)} {equals} {self.number()}",
            2, lambda: f"{self.one(COUNTS)} {self.one(['=', '=', '+=', '^='])} {self.count()}",
            2, self.temporary,
            3, lambda: f"{self.view(length)}[:] {equals} {self.vector(2, length)}",
            1, lambda: f"{self.view(length)}[...] = {self.number(1)}",
            1.5, lambda: f"s = {self.view('n')}", 1, lambda: f"s {self.one(['=', '=', '+='])} {self.vector(1, 'n')}",
            1, lambda: f"s[{i}] = {self.number(1)}", 0.5, f"{v}, {other} = {other}, {v}",
            1, f"{v}[{i}], {other}[{j}] = {other}[{j}], {v}[{i}]", 0.5, lambda: f"x, y = y, {self.number(1)}",
            0.3, f"m[{i}], m[{j}] = m[{j}], m[{i}]", 0.3, f"m[[{i}, {j}]] = m[[{j}, {i}]]",
            0.7, lambda: f"{v}[{other} > {self.number(0)}] {equals} {self.one('12')}",
            0.7, lambda: f"{v}[order[:{length}]] {equals} {self.vector(1, length)}",
            0.7, f"{self.one(['', 'x = ', f'{other}[{j}] = '])}swap({v}, {i}, {j})",
            0.5, lambda: f"m[1:, :3] {equals} {self.one(MATRICES)}[:-1, -3:] + {self.view('3')}",
        )  # fmt: skip

    def temporary(self):
        text = f"{(name := self.one(TEMPORARIES))} = {self.number()}"
        self.numbers.append(name)
        return text

    def block(self, most):
        outer = list(self.numbers)
        lines = [line for _ in range(self.random.randint(1, most)) for line in self.statement()]
        self.numbers = self.numbers if self.random.random() < self.risk else outer
        return [f"    {line}" for line in lines]

    def statement(self):
        return self.pick(
            7, lambda: [self.assignment()], 2 * (self.depth < 3), self.branch, 2.5 * (self.depth < 3), self.loop
        )

    def branch(self):
        self.depth += 1
        lines = [f"if {self.test()}:", *self.block(2)]
        last = ["break", "continue", "log.append((x, i))", "return y, i", "few = [i, 2]"]
        last += ["assert p > -5", f"raise {self.one(['KeyError', 'StopIteration'])}(i)"] * bool(self.risk)
        lines += [f"    {self.one(last)}"] * (self.random.random() < 0.35)
        lines += ["else:", *self.block(2)] if self.random.random() < 0.3 else []
        self.depth -= 1
        return lines

    def loop(self):
        k, outer = "ijkl"[len(self.indices)], self.one(self.indices or ["n"])
        v, other = self.one(VECTORS), self.one(VECTORS)
        head = self.pick(
            5, [f"for {k} in range(n):"], 2, [f"for {k} in range(1, n - 1):"], 2, [f"for {k} in range({outer}):"],
            1, [f"for {k} in range(n - 1, -1, -{self.one('12')}):"], 0.5, [f"for {k} in reversed(range({outer})):"],
            1, [f"for {k}, y in enumerate({v}):"], 0.7, [f"for {k}, x, y in zip(range(n), {v}, {other}[::-1]):"],
            0.5, [f"for {k} in order:"], 0.5, [f"for {k} in (0, 2, 1):"], 0.5, [f"for {k}, s in enumerate(m):"],
            0.5, [f"for {k} in range(3):"], 1.5, [f"{k} = -1", f"while {k} < {outer} - 1:", f"    {k} += 1"],
        )  # fmt: skip
        self.indices.append(k)
        self.depth += 1
        lines = [*head, *self.block(4 if self.depth == 1 else 2)]
        self.indices.pop()
        self.depth -= 1
        return lines

    def array(self, name, values):
        return f"np.asarray({values})"

    def text(self):
        n, made = self.n, []
        for seed, name in enumerate(VECTORS + MATRICES):
            shape = (n,) if name in VECTORS else (n, n)
            made.append(f"{name} = {self.array(name, f'values({shape}, {self.dtypes[name]!r}, {seed}, {self.risk})')}")
        aliases = ["b = a", "c = a[::-1]", "b = m[1]", "c = m[:, 0]", "w = m.T", "w = m", "a = w[2]", "m = m.T"]
        made += self.random.sample(aliases, self.one(self.ALIASES))
        numbers = ["0", "0.0", "1.5", "a[1]", "b[2]", "np.float32(2)", "True", "2 ** 53 + 1"]
        made += [
            f"x, y = {self.one(numbers)}, {self.one(numbers[:5])}",
            f"p, q = 1, {self.one(['2', '-3', '2 ** 62'])}",
        ]
        made += [
            f"n, s, pair, few, hits = {n}, a, (1, 2.5), [3, 1], 5",
            f"order = np.asarray(places({n}))",
            "kept = a, b, c, m, w",
        ]
        ending = [
            "finally:",
            "    seen(kept, a, b, c, m, w, s, x, y, p, q, lambda: t, lambda: u, lambda: i, lambda: j, hits)",
            "    log.append(few[:1] + [1])",
        ]
        lines = [*made, "try:", *[f"    {line}" for line in self.loop()], *ending]
        return "\n".join([HELPERS, "def nest(np, box, log, seen):", *[f"    {line}" for line in lines], ""])


class RowWriter(Writer):
    """Turns that are independent, but for a count and for a few slips. On several ranks, most arrays are sharded."""

    ALIASES = (0,) * 9 + (1,)

    def array(self, name, values):
        return f"np.asarray({values}, **cut(np, {self.pick(6 * (name != 'c'), '0', 1, '()', 0.1, '-1')}))"

    def row(self):
        return self.pick(1, "i", self.risk / 2, self.index)

    def element(self):
        return self.pick(
            3, f"{self.one('ab')}[{self.row()}]", 1, f"c[{self.index()}]",
            2, f"{self.one(MATRICES)}[{self.row()}, {self.index()}]",
        )  # fmt: skip

    def number(self, depth=2):
        if not depth:
            return super().number(0)
        a, b = self.number(depth - 1), self.number(0)
        return self.pick(5, f"({a} {self.one('+-*')} {b})", 1, f"max({a}, {b})", 1, f"m[{self.row()}].max()")

    def assignment(self):
        i, equals = self.row(), self.one(["=", "=", "+="])
        return self.pick(
            3, lambda: f"{self.one('ab')}[{i}] {equals} {self.number()}", 2, self.temporary, 1.5, "hits += i",
            2, lambda: f"m[{i}, {self.index()}] {equals} {self.number()}", 1, f"w[{i}, 1:] {equals} w[{i}, :-1]",
            0.5, f"s = m[{i}]",
        )  # fmt: skip

    def statement(self):
        inner = self.pick(4, "", 1, lambda: f"if {self.test()}:", 1 * (self.indices == ["i"]), "for j in range(i):")
        if not inner or self.depth > 2:
            return [self.assignment()]
        outer, self.depth = list(self.indices), self.depth + 1
        self.indices += ["j"] * inner.startswith("for")
        lines = [inner, *self.block(2)]
        self.indices, self.depth = outer, self.depth - 1
        return lines

    def loop(self):
        self.indices, self.depth = ["i"], 1
        ranges = ["n", "n", "n", "1, n - 1", "2, n", "n + 1", "-1, n", "0, n, 2"]
        head = self.pick(5, f"for i in range({self.one(ranges)}):", 1, "for i, y in enumerate(c):")
        return [head, *self.block(4)]


def cut(xp, split):
    return {} if xp is numpy else {"split": split}


def values(shape, dtype, seed, risk):
    rng = numpy.random.default_rng(seed)
    numbers = rng.integers(0 if dtype[0] in "u?" else -3, 2 if dtype == "?" else 9, shape).astype(dtype)
    if dtype[0] == "f":
        numbers /= 4
        numbers[rng.random(shape) < risk] = math.nan
    return numbers


def places(n):
    return numpy.random.default_rng(n).integers(0, n, n)


class Box:
    scale = 0.25


def described(value):
    """Granum's scalars and arrays count as NumPy's."""
    if callable(value):
        try:
            value = value()
        except NameError:
            return "unbound"
    if isinstance(value, tuple | list):
        return list(map(described, value))
    if hasattr(value, "dtype"):
        return str(value.dtype), value.shape, repr(numpy.asarray(value).tolist())
    return type(value).__name__, repr(value)


def outcome(text, xp, with_sites):
    """The result or the error with its line, and all variables. Which arrays share memory shows in a last write."""
    tree, state, log = ast.parse(text), [], []
    space = {"math": math, "values": values, "places": places, "cut": cut, "LIMIT": 5}
    exec(rewrite.compiled(tree, FILE) if with_sites else compile(tree, FILE, "exec"), space)

    def seen(kept, *variables):
        state.append(described([kept, variables]))
        state.append([[one is other for other in kept] for one in variables[:5]])
        variables[5][...] = 1
        state.append(described(kept))

    with warnings.catch_warnings(action="ignore"):
        try:
            result = described(space["nest"](xp, Box(), log, seen))
        except Exception as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == FILE]
            in_compiler = "/_loops/" in traceback.extract_tb(error.__traceback__)[-1].filename
            if not lines or (in_compiler and not isinstance(error, UnboundLocalError)):  # which its frames raise
                raise
            result = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins"), lines[-1]
    return result, state, described(log)
