"""Seeded scripts as users write them: small and large work over aliases that die, under any settings.

A script is a list of statements in Python. Each runs on NumPy as it is written, which gives the next its shapes.
Values are whole numbers below 97, so that every result is exact.
"""

import random
import textwrap
import warnings

import numpy

SHAPES = [(184, 180), (181, 190), (2, 16500), (6, 7)]  # the first three are just too large for NumPy to do at once
TURNS = 24
ORDERS = ("'C'", "'F'", "'K'", "'A'")


def namespace(np):
    def data(shape, dtype, seed):
        return numpy.random.default_rng(seed).integers(0, 97, shape).astype(dtype)

    return {"np": np, "data": data, "log": [], "fuse": getattr(np, "fuse", lambda function: function)}


def execute(statement, names):
    """Returns the built-in class of the statement's exception, or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(statement, names)
    except Exception as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    return None


class Writer:
    """Each method without parameters gives one kind of statement."""

    def __init__(self, seed):
        self.rng, self.names, self.statements, self.count = random.Random(seed), namespace(numpy), [], 0
        self.shape = self.rng.choice(SHAPES)
        for dtype in ("f8", self.rng.choice(("f8", "i8", "i2"))):
            self.add(f"{self.fresh()} = np.array(data({self.shape}, {dtype!r}, {self.count}))")

    def add(self, statement):
        execute(statement, self.names)
        self.statements.append(statement)

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def pick(self, *choices):
        return self.rng.choice(choices)

    def value(self, expression):
        return eval(expression, self.names)

    def variable(self):
        return self.rng.choice(variables(self.names))

    def alias(self, name=None, whole=False):
        """An expression for a variable's memory, or for a copy where NumPy makes one. It has axes, and is real."""
        text = name or self.variable()
        if self.value(text).dtype.kind == "c":
            viewable = self.value(text).flags.c_contiguous and not whole
            text += self.pick(".real", ".imag", ".view(float)" if viewable else ".real")
        for _ in range(self.pick(0, 1, 1, 2)):
            reading = (
                self.reading(self.value(text)) if whole or self.rng.random() < 0.6 else self.part(self.value(text))
            )
            text = reading.format(text)
        return text

    def reading(self, array):
        """Of all elements."""
        rows = self.rng.choice([n for n in (1, 2, 3, 4, 5, 6, 10, 180) if array.size % n == 0])
        return self.pick(
            "{}.T",
            "{}.ravel()",
            f"{{}}.ravel({self.pick(*ORDERS)})",
            "{}.reshape(-1)",
            f"{{}}.reshape({rows}, {array.size // rows}, order={self.pick(*ORDERS[:2])})",
            f"np.asarray({{}}, order={self.pick(*ORDERS)})",
            "np.ascontiguousarray({})",
            "{}[::-1]",
            "{}.real",
            "{}.astype(float, copy=False)",
        )

    def part(self, array):
        row = f"{{}}[{self.rng.randrange(len(array))}]" if array.ndim > 1 and array.size else "{}[:3]"
        return self.pick("{}[1:]", "{}[..., :-1]", "{}[::2]", "{}[..., 1::3]", "{}[:3]", "{}[..., -2:]", row)

    def like(self, first):
        """An operand that fits another, and that may overlap it."""
        shape = self.value(first).shape
        for _ in range(6):
            if self.value(text := self.alias()).shape in (shape, shape[-1:]):
                return text
        return self.pick(f"{first}[::-1]", str(self.rng.randint(1, 9)))

    def place(self, text):
        return ", ".join(str(self.rng.randrange(-n, n) if n else 0) for n in self.value(text).shape)

    def formula(self, a):
        b = self.like(a)
        # NumPy's `+` may put its result into a temporary operand, whose order it then has.
        total = f"np.add({a}, {b})" if "(" in a + b else f"({a} + {b})"
        return self.pick(
            f"96 - {a}",
            f"{a} * 1",
            f"{total} % 97",
            f"np.maximum({a}, {b})",
            f"({a} * (1 + 1j)).real",
            f"np.ascontiguousarray(np.where({a} > 40, {b}, 3))",
        )

    def new(self):
        a, order = self.alias(), self.pick(*ORDERS)
        made = self.pick(
            *[self.formula(a)] * 5,
            f"{a}.copy({order})",
            f"{a} * (1 + 1j)",
            f"np.ones_like({a}, order={order})",
            f"np.full({self.shape}, 5.0, order={self.pick(*ORDERS[:2])})",
        )
        return f"{self.fresh()} = {made}"

    def view(self):
        return f"{self.fresh()} = {self.alias()}"

    def renew(self):
        """A variable gets a view of a temporary."""
        name = self.variable()
        return f"{name} = ({self.formula(self.alias(name, whole=True))}).reshape({name}.shape)"

    def late(self):
        """A result is only reduced, and then its source is written."""
        source, name = self.variable(), self.fresh()
        target = self.alias(source)
        reduction = f"log.append({name}.{self.pick('max', 'sum', 'any')}())"
        return f"{name} = 96 - {self.alias(source, whole=True)}\n{reduction}\n{target}[{self.place(target)}] = 50"

    def assign(self):
        a = self.alias()
        # NumPy itself misreads some lines that overlap their target, so there the source is a result.
        return f"{a}[...] = {self.pick(self.formula(a), self.like(a) if self.value(a).ndim > 1 else 7)}"

    def update(self):
        a = self.alias()
        return f"t = {a}\nt {self.pick('+=', '-=', '*=')} {self.like(a)}\nt %= 97\ndel t"

    def out(self):
        a = self.alias()
        b = self.like(a)
        return self.pick(
            f"np.minimum({a}, {b}, out={a})",
            f"np.subtract(96, {a}, {a})",
            f"np.maximum({a}, {b}, out={a}, where={a} > 30)",
            f"np.clip({a}, 5, 90, {a})",
            f"np.copyto({a}, 4, where={a} < 9)",
            f"np.putmask({a}, {a} > 80, 2)",
            f"np.put({a}, [0, -1], 6)",
            f"np.minimum.at({a}, [0, 0, -1], 8)",
            f"np.nan_to_num({a}, copy=False)",
        )

    def element(self):
        a, b = self.alias(), self.alias()
        target, source = f"{a}[{self.place(a)}]", f"{b}[{self.place(b)}]"
        direct = f"t = {a}\nt[{self.place(a)}] = {source}\ndel t"
        return self.pick(f"{target} = {source}", direct, f"{target} //= 2", f"log.append({source})")

    def scratch(self):
        """NumPy may leave anything in its input."""
        name, function = self.variable(), self.pick("median({}", "percentile({}, 50", "nanmedian({}")
        backup = f"{self.fresh()} = {name}.copy()"
        return (
            f"{backup}\nt = {self.alias(name)}[:3]\nnp.{function.format('t')}, overwrite_input=True)\nt[...] = 1\ndel t"
        )

    def mask(self):
        a = self.alias()
        marks = f"{a} {self.pick('> 95', '> 48', '< 90', '> 200')}"
        use = self.pick(
            f"{a}[m] = 96 - {a}[m]",
            f"{a}[m] //= 2",
            f"{a}[m] = 3",
            f"{self.fresh()} = {a}[m]",
            f"log.append({a}[m])",
            f"log.append({a}[1:][m[1:]].sum())",
        )
        return f"m = {marks}\n{use}\ndel m"

    def reduce(self):
        a, function = self.alias(), self.pick("sum", "max", "min")
        if self.value(a).ndim > 1 and self.rng.random() < 0.5:
            return f"{self.fresh()} = ({self.formula(a)}).{function}(axis={self.pick(0, 1)}) % 97"
        return f"log.append(({self.formula(a)}).{function}())"

    def sweep(self):
        """A temporary that is written to, and reduced along an axis."""
        a = self.alias(whole=True)
        return f"t = {a} * 2\nt[:1] = 0\nlog.append(t.sum(axis=0))\ndel t"

    def algorithm(self):
        a = self.alias()
        made = self.pick(f"np.cumsum({a}, axis=0) % 97", f"np.sort({a})", f"{a}[[0, -1, 0]]", f"np.roll({a}, 2, -1)")
        return f"{self.fresh()} = np.ascontiguousarray({made})"

    def rounding(self):
        """One expression has one value, whatever it is fused with."""
        a, function = self.alias(), self.pick("tanh", "cos", "exp", "log1p")
        y = f"np.{function}({a} / 64)"
        return f"log.append(bool(np.where({y} == {y}.max(), {a} + 1, 0).any()))"

    def mistake(self):
        a = self.alias()
        return self.pick(
            f"{a}[{len(self.value(a))}]",
            f"{a}[[0, 10**6]] = 1",
            f"{a}[{self.place(a)}] = {self.pick('np.int64(70_000)', 'float(' + repr('nan') + ')', '1j')}\n{a}[...] = 2",
            f"{a} + np.ones(11)",
            f"np.add({a}, 0.5, out={a})\n{a}[...] = 3",
            f"np.broadcast_to({a}, (2, *{a}.shape))[0] = 1",
            f"with np.errstate(divide='raise'):\n    1 / ({a} * 1.0)",
            f"with np.errstate(invalid='raise'):\n    np.sqrt({a} - {self.pick(0.0, 1.0)})",
        )

    def drop(self):
        return f"del {self.variable()}" if len(variables(self.names)) > 2 else "pass"

    def fused(self):
        name, function = self.variable(), f"step{self.count}"
        body = f"{self.alias(name)}[...] //= 2\nreturn {self.formula(self.alias(name))}"
        definition = f"@fuse\ndef {function}({name}):\n{textwrap.indent(body, '    ')}"
        return f"{definition}\nfor k in range(3):\n    {self.fresh()} = {function}({name})"

    def loop(self):
        kinds = (self.renew, self.renew, self.sweep, self.assign, self.update, self.element, self.mask, self.reduce)
        body = "\n".join(kind() for kind in self.rng.sample(kinds, self.pick(1, 1, 2)))
        return f"for k in range({TURNS}):\n{textwrap.indent(body, '    ')}"


KINDS = {
    **{"new": 4, "view": 3, "renew": 1, "late": 2, "assign": 2, "update": 2, "out": 2, "element": 3, "scratch": 0.5},
    **{"mask": 2, "reduce": 2, "algorithm": 0.5, "rounding": 0.3, "mistake": 1, "drop": 2, "fused": 0.3, "loop": 0.5},
}


def variables(names):
    return [name for name in names if name[0] == "v"]


def script(seed, length=14):
    """Its last statements write through each variable, which tells the views from the copies."""
    writer = Writer(seed)
    for kind in writer.rng.choices(list(KINDS), list(KINDS.values()), k=length):
        writer.add(getattr(writer, kind)())
    for number, name in enumerate(variables(writer.names)):
        writer.add(f"{name}[-1:] += {number + 1}")
    return writer.statements
