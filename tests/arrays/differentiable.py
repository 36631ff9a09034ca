"""Seeded programs with views and writes in place, which NumPy and Granum both run, and their finite differences."""

import random

import numpy

import granum

SHAPES = [(7, 9), (8, 5), (6, 6), (4, 3, 5), (23,)]


def differences(function, values, directions, step=1e-5):
    """The derivative along the directions, by NumPy, to fourth order."""

    def at(distance):
        return function(numpy, *[value + distance * direction for value, direction in zip(values, directions)])

    return (8 * (at(step) - at(-step)) - (at(2 * step) - at(-2 * step))) / (12 * step)


def check(function, *values, seed=0, tolerance=1e-7, **options):
    """`function(np, *values)` gives a real number. Its gradient must match along a random direction of each value."""
    places, rng = tuple(range(len(values))), numpy.random.default_rng(seed)
    value, gradients = granum.value_and_grad(lambda *given: function(granum, *given), places, **options)(*values)
    gradients = [numpy.asarray(gradient) for gradient in gradients]
    numpy.testing.assert_allclose(value, function(numpy, *[numpy.array(each)[()] for each in values]), 1e-9, 1e-9)
    for place, gradient in enumerate(gradients):
        assert (gradient.shape, gradient.dtype) == (numpy.shape(values[place]), numpy.asarray(values[place]).dtype)
        direction = rng.normal(size=gradient.shape) + (
            gradient.dtype.kind == "c" and 1j * rng.normal(size=gradient.shape)
        )
        directions = [direction if other == place else 0 for other in places]
        terms = gradient * direction
        # Differences are wrong across a kink, which a shorter step then misses.
        errors = (abs(terms.sum().real - differences(function, values, directions, step)) for step in (1e-5, 1e-7))
        assert any(error <= tolerance * (abs(terms).sum() + abs(value) + 1) for error in errors), place
    return gradients


class Program:
    """Its `text` defines `function(np, a, b, s)`, of two arrays and a number."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self.shape = self._random.choice(SHAPES)
        lines = ["c, d = np.zeros_like(a), np.asarray(weights) + 0.0", "flat, total = c.reshape(-1), 0.0"]
        for _ in range(self._random.randint(2, 4)):
            body = [self._statement() for _ in range(self._random.randint(1, 4))]
            lines += [f"for t in range({self._random.randint(2, 5)}):", *["    " + line for line in body]]
            lines.append(self._statement().replace("[t]", "[0]"))
        lines.append("return total + (np.sin(a + 2 * b - c) * weights).sum() + s * (d * weights[::-1]).mean()")
        self.text = "\n    ".join(["def function(np, a, b, s):", *lines])
        rng = numpy.random.default_rng(seed)
        names = {"weights": rng.normal(size=self.shape), "series": rng.normal(size=5)}
        exec(self.text, names)
        self.function = names["function"]
        self.values = rng.normal(size=self.shape), rng.normal(size=self.shape), rng.normal()

    def _name(self):
        return self._random.choice("abcd")

    def _view(self, extents):
        slices = []
        for extent, whole in zip(extents, self.shape):
            step = self._random.choice([1, 1, 1, 1, -1] + [2] * (2 * extent - 1 <= whole))
            span = (extent - 1) * abs(step) + 1
            start = self._random.randint(0, whole - span)
            stop = start - 1 if start else ""
            slices.append(f"{start}:{start + span}:{step}" if step > 0 else f"{start + span - 1}:{stop}:-1")
        return f"[{', '.join(slices)}]"

    def _operand(self, extents):
        name, axis = self._name(), self._random.randrange(len(extents))
        narrow = [1 if own == axis else extent for own, extent in enumerate(extents)]
        return self._random.choice(
            [
                *[name + self._view(extents)] * 5,
                f"np.roll({name}{self._view(extents)}, {self._random.randint(-2, 3)}, {axis})",
                f"np.roll({name}, 1, {axis}){self._view(extents)}",
                f"np.broadcast_to({name}{self._view(narrow)}, {tuple(extents)})",
                f"flat.reshape({self.shape}){self._view(extents)}",
                f"{name}.T.copy().T{self._view(extents)}",
            ]
        )

    def _expression(self, extents, depth=2):
        if not depth or self._random.random() < 0.2:
            return self._operand(extents)
        x, y = self._expression(extents, depth - 1), self._expression(extents, depth - 1)
        name, axis = self._name(), self._random.randrange(len(extents))
        return self._random.choice(
            [
                *[f"0.5 * ({x} + {y})", f"({x} - 0.3 * {y}) / 2", f"0.7 * {x} * np.cos({y})"] * 2,
                f"np.sin({x})",
                f"np.tanh({x} * {y})",
                f"{x} / (1 + ({y}) ** 2)",
                f"np.where({x} > 0.1, 0.5 * {y}, -np.sin({y}))",
                f"np.maximum({x}, 0.9 * {y} + 0.01)",
                f"np.sin(s) * {x}",
                f"({x} - ({y}).mean({axis}, keepdims=True)) / 2",
                f"({x} + np.sin({name}.sum())) / 2",
                f"{x} * np.cos({name}{self._element()})",
                f"np.cumsum({x}, {axis}) / {extents[axis]}",
                f"(np.exp(1j * ({x})) * ({y})).real",
            ]
        )

    def _element(self):
        return str([self._random.randrange(extent) for extent in self.shape])

    def _statement(self):
        pick, name, other = self._random, self._name(), self._name()
        extents = [max(whole - pick.choice([0, 1, 2, 2, whole // 2, whole]), 1) for whole in self.shape]
        target, value, whole = name + self._view(extents), self._expression(extents), self._expression(self.shape)
        inner = [extent - 2 for extent in self.shape]
        stencil = " + ".join(other + self._view(inner) for _ in range(4))
        rows = [pick.randrange(self.shape[0]) for _ in range(4)]
        return pick.choice(
            [
                *[f"{target} = {value}", f"{target} += 0.3 * {value}"] * 2,
                f"{name}{self._view(inner)} = ({stencil}) * np.cos({self._operand(inner)}) / 4",
                f"{target} *= np.cos({value})",
                f"{target} = 0.25",
                f"{name}[...] = {whole}",
                f"{name} = 1.0 * {whole}",
                f"{name}, {other} = {other}, {name}",
                f"{name}{self._element()} += s * series[t]",
                f"{name}{self._element()} = {other}{self._element()} * np.sin({name}{self._element()})",
                f"flat[{pick.randrange(4)}::3] *= np.cos(s)",
                f"{name}[{rows}] = np.sin({other}[{rows[::-1]}] + weights[{[0, 1, 2, 3]}])",
                f"np.add.at({name}, {rows}, 0.2 * np.sin({other}[:4]))",
                f"{name}[{other} > 0.2] *= 0.5",
                f"total = total + (({value}) ** 2).sum()",
                f"total += np.sin({name}[{other} < 0.3]).sum() + ({value}).max()",
                f"s = np.cos(s) if {name}{self._element()} > 0.05 else s * np.tanh({other}.mean())",
            ]
        )
