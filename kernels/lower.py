"""Turns a body and its blocks into launches: orders and merges the axes, emits the workunit, binds its arguments."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any

from .body import SCRATCH, ZERO, Access, Block, Body, Shape, contiguous_strides
from .emit import cuda, openmp
from .emit.writer import BROADCAST, STRIDED, UNIT, Loops, ceil_divide
from .launch import Launch, Task
from .translate import Source, Translation, translate

EMITTERS = {"openmp": openmp, "cuda": cuda}
_SHORT_ROW = 8

Run = list[int]  # axes that one loop walks together, slowest first; an empty run is a loop of one turn


@lru_cache(maxsize=4096)
def translated(backend: str, body: Body, loops: Loops) -> Translation:
    functions = {function.__name__: function for operator, _ in body.steps for function in operator.functions}
    return translate(Source(EMITTERS[backend].emit(body, loops), namespace=functions))


def _merge(axes: list[int], blocks: Sequence[Block]) -> list[Run]:
    runs: list[Run] = []
    for axis in axes:
        outer = runs[-1][-1] if runs else None
        if outer is not None and all(
            access.strides[outer] == access.strides[axis] * block.shape[axis]
            for block in blocks
            for access in block.accesses
        ):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _regroup(block: Block, runs: list[Run]) -> Block:
    return Block(
        tuple(prod(block.shape[axis] for axis in run) for run in runs),
        tuple(
            Access(a.entry, a.offset, tuple(a.strides[run[-1]] if run else 0 for run in runs)) for a in block.accesses
        ),
        block.fresh,
    )


def _stride_kind(array: int, inner: int, blocks: Sequence[Block]) -> str:
    strides = {block.accesses[array].strides[inner] for block in blocks if block.shape[inner] > 1}
    return UNIT if strides <= {1} else BROADCAST if strides == {0} else STRIDED


class Lowering:
    """Lowers the blocks of one step. `scratch_bytes` is the room that their partial results need."""

    def __init__(self, backend: str, serial: bool) -> None:
        self._backend, self._emitter = backend, EMITTERS[backend]
        self._serial = serial  # the result must not depend on the count of threads
        self.scratch_bytes = 0
        self.resizable: Resizable | None = None  # its launch, if it has made just one of a kind that can be

    def tasks(
        self, body: Body, blocks: Sequence[Block], constants: Sequence[int] = (), reduced: Shape = (), guide: int = 0
    ) -> list[list[Task]]:
        """The tasks of each block, all from one kernel.

        `constants` are the table entries of the body's constants. Loops follow the memory order of the access
        `guide`. A block may list more accesses than the body has arrays; these only restrict the merging of axes.
        """
        if not blocks:
            return []
        kept, summed, inner = self._arrange(body, blocks, reduced, guide)
        blocks = [_regroup(block, kept + summed) for block in blocks]
        kinds = tuple(_stride_kind(array, inner, blocks) for array in range(len(body.arrays)))
        loops = Loops(len(kept), len(summed), inner, kinds)
        if self._emitter is openmp:
            loops = loops._replace(streamed=openmp.streamed(body, loops, max((b.shape for b in blocks), key=prod)))
        tasks = [self._launches(body, loops, block, constants) for block in blocks]
        simple = len(blocks) == 1 and not (kept and summed) and max(map(len, kept + summed)) <= 1
        self.resizable = Resizable(self, body, loops, kept + summed, tasks[0][0]) if simple else None
        return tasks

    def _arrange(
        self, body: Body, blocks: Sequence[Block], reduced: Shape, guide: int
    ) -> tuple[list[Run], list[Run], int]:
        largest = max(blocks, key=lambda block: prod(block.shape))
        axes = [axis for axis in range(len(largest.shape)) if any(block.shape[axis] != 1 for block in blocks)]
        axes.sort(key=lambda axis: -abs(largest.accesses[guide].strides[axis]) or float("-inf"))
        kept = _merge([axis for axis in axes if axis not in reduced], blocks)
        summed = _merge([axis for axis in axes if axis in reduced], blocks)
        if body.reductions and kept:
            along = bool(summed) and axes[-1] in reduced and prod(largest.shape[k] for k in summed[-1]) >= _SHORT_ROW
            return kept, summed or [[]], len(kept) + len(summed) - 1 if along else len(kept) - 1
        runs = kept or summed
        self._pair_transposed_axes(runs, largest)
        runs = [[]] * (self._emitter.LOWEST_RANK - len(runs)) + runs
        return ([], runs, len(runs) - 1) if body.reductions else (runs, [], len(runs) - 1)

    @staticmethod
    def _pair_transposed_axes(runs: list[Run], block: Block) -> None:
        """Tiles span the last two loops, so the axis along which a transposed array is contiguous moves there."""
        for access in block.accesses if len(runs) > 2 else ():
            contiguous = [run for run in runs[:-1] if abs(access.strides[run[-1]]) == 1]
            if contiguous and abs(access.strides[runs[-1][-1]]) > 1:
                runs.remove(contiguous[0])
                runs.insert(-1, contiguous[0])
                return

    def _launches(self, body: Body, loops: Loops, block: Block, constants: Sequence[int]) -> list[Task]:
        tiling = self._emitter.tile(body, loops, block.shape, self._serial)
        accesses = list(block.accesses[: len(body.arrays)])
        numbers = {**tiling.arguments, "fresh": int(block.fresh or tiling.splits > 1)}
        second_pass: list[Task] = []
        if loops.kept and loops.reduced:
            numbers["split_length"] = ceil_divide(block.shape[loops.kept], tiling.splits)
            numbers["split_size"] = prod(block.shape[: loops.kept])
            if tiling.splits > 1:
                second_pass = self._through_scratch(body, loops, block, accesses, tiling.splits)
                if loops.inner < loops.kept:
                    partials = {array for array, _, _ in body.reductions}
                    loops = loops._replace(kinds=tuple(UNIT if k in partials else v for k, v in enumerate(loops.kinds)))
        numbers.update((f"n{axis}", extent) for axis, extent in enumerate(block.shape))
        numbers.update(
            (f"s{k}_{axis}", s) for k, access in enumerate(accesses) for axis, s in enumerate(access.strides)
        )
        arguments = {name: (ZERO, number) for name, number in numbers.items()}
        arguments.update((f"a{array}", access[:2]) for array, access in enumerate(accesses))
        arguments.update((f"c{number}", (entry, 0)) for number, entry in enumerate(constants))
        launch = Launch(translated(self._backend, body, loops), tiling.items, arguments, _traffic(body, block))
        return [launch, *second_pass]

    def _through_scratch(
        self, body: Body, loops: Loops, block: Block, accesses: list[Access], splits: int
    ) -> list[Task]:
        """Point the results in `accesses` at scratch memory, and return the tasks that finish from there."""
        shape = (splits, *block.shape[: loops.kept])
        strides = contiguous_strides(shape)
        partials, results = [], []
        for array, operator, _ in body.reductions:
            target = accesses[array]
            partials.append(Access(SCRATCH, self.scratch_bytes, strides))
            results.append(target._replace(strides=(0, *target.strides[: loops.kept])))
            accesses[array] = Access(SCRATCH, self.scratch_bytes, strides[1:])
            self.scratch_bytes += ceil_divide(prod(shape) * operator.output.itemsize, 256) * 256
        operators = [operator for _, operator, _ in body.reductions]
        finish = Body(
            tuple(operator.output for operator in operators) * 2,
            reductions=tuple((len(operators) + k, operator, f"x{k}") for k, operator in enumerate(operators)),
        )
        return self.tasks(finish, [Block(shape, (*partials, *results), block.fresh)], reduced=(0,))[0]


class Resizable:
    """A launch that serves other extents too, given the same strides and axes of length one, and no axes to merge."""

    def __init__(self, lowering: Lowering, body: Body, loops: Loops, runs: list[Run], launch: Any) -> None:
        self._lowering, self._body, self._loops, self._runs, self._launch = lowering, body, loops, runs, launch

    def resized(self, shape: Shape) -> Task | None:
        lowering, body, loops = self._lowering, self._body, self._loops
        extents = tuple([shape[run[0]] if run else 1 for run in self._runs])
        if lowering._emitter is openmp and openmp.streamed(body, loops, extents) != loops.streamed:
            return None
        tiling, places = lowering._emitter.tile(body, loops, extents, lowering._serial), self._places
        numbers = [*zip(places.values(), extents), *[(places[name], n) for name, n in tiling.arguments.items()]]
        resized: Task = self._launch.changed(tiling.items, numbers)
        return resized

    @cached_property
    def _places(self) -> dict[str, int]:
        """Of each parameter's number among the words. The extents come first, and then the tiling's."""
        parameters = translated(self._lowering._backend, self._body, self._loops).parameters
        return {name: 2 * position + 3 for position, name in enumerate(parameters)}


def may_merge(shape: Shape, strides: Sequence[Shape]) -> bool:
    """Whether one loop could walk two axes of all these arrays."""
    long = [axis for axis in range(len(shape)) if shape[axis] > 1]
    pairs = [(outer, inner) for outer in long for inner in long if outer != inner]
    return any([all([own[outer] == own[inner] * shape[inner] for own in strides]) for outer, inner in pairs])


def _traffic(body: Body, block: Block) -> int:
    """The fewest bytes that a block moves: each buffer is read once and written once."""
    total = 0
    for arrays in (body.loads(), [array for array, _ in body.stores]):
        sizes = {
            block.accesses[array].entry: dtype.itemsize
            * prod(n for n, stride in zip(block.shape, block.accesses[array].strides) if stride)
            for array in arrays
            if (dtype := body.arrays[array]) is not None
        }
        total += sum(sizes.values())
    return total
