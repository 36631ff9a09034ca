"""What a fused kernel does at one point, and the memory it does it on."""

from typing import NamedTuple

from .operations import INT64, DType, Operator

Shape = tuple[int, ...]

# A launch finds addresses and scalars in a table that is filled for each run. Its first two entries are fixed.
ZERO, SCRATCH = 0, 1


class Body(NamedTuple):
    """Values have names: x3 is the element of array 3, c0 is constant 0, and t2 is the result of step 2.
    a3 is array 3 itself, for a step that takes from it.

    An array whose dtype is None is an index: its value is the position itself.
    """

    arrays: tuple[DType | None, ...]
    constants: tuple[DType, ...] = ()
    steps: tuple[tuple[Operator, tuple[str, ...]], ...] = ()
    stores: tuple[tuple[int, str], ...] = ()
    reductions: tuple[tuple[int, Operator, str], ...] = ()

    def dtype_of(self, name: str) -> DType:
        number = int(name[1:])
        if name[0] == "t":
            return self.steps[number][0].output
        dtype = self.constants[number] if name[0] == "c" else self.arrays[number]
        return INT64 if dtype is None else dtype

    def loads(self) -> list[int]:
        used = {name for _, operands in self.steps for name in operands}
        used.update([name for _, name in self.stores], [name for _, _, name in self.reductions])
        return [array for array in range(len(self.arrays)) if f"x{array}" in used]

    def label(self) -> str:
        names = list(dict.fromkeys(operator.name for operator, _ in self.steps))[:3]
        names += dict.fromkeys(f"reduce_{operator.name}" for _, operator, _ in self.reductions)
        return "fused_" + ("_".join(names) or "copy")


class Access(NamedTuple):
    """The first element lies `offset` bytes past the address in a table entry. Strides count elements."""

    entry: int
    offset: int
    strides: Shape


class Block(NamedTuple):
    """A box of points on which every array is strided. `fresh` says that reductions start here."""

    shape: Shape
    accesses: tuple[Access, ...]
    fresh: bool = True


def contiguous_strides(shape: Shape) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)
