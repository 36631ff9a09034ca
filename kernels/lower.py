"""Turns a body and its blocks into launches: orders and merges the axes, emits the workunit, binds its arguments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from math import prod
from typing import Any

from .axes import Run, merge
from .body import SCRATCH, Access, Block, Body, Shape, contiguous_strides
from .budgets import translations
from .emit import cuda, openmp, rows
from .emit.writer import BROADCAST, STRIDED, UNIT, Loops, Tiling, ceil_divide
from .launch import Launch, Task
from .table import Argument, fixed, looked_up
from .translate import Source, Translation, translate, translate_later

EMITTERS = {"openmp": openmp, "cuda": cuda}
ROW_EMITTERS: dict[str, type[rows.Cores | rows.Warps]] = {"openmp": rows.Cores, "cuda": rows.Warps}
_SHORT_ROW = 8  # points, which cannot fill a vector
_NARROW = 4  # results that lie side by side: so few are reduced one after the other
_LONG_ROW = 64  # no choice of loops tells longer axes apart


@translations.cached(lambda backend, body, loops: 6000 + 400 * len(body.steps))
def translated(backend: str, body: Body, loops: Loops) -> Translation:
    return translate_bodies(backend, EMITTERS[backend].emit(body, loops), [body])


@translations.cached(lambda backend, program: 10_000 * len(program.stages))
def _translated_rows(backend: str, program: rows.Program) -> Translation:
    return translate_bodies(backend, ROW_EMITTERS[backend].emit(program), [stage.body for stage in program.stages])


def translate_bodies(
    backend: str, text: str, bodies: Iterable[Body], *helpers: Callable[..., Any], team: int = 0
) -> Translation:
    """A workunit that was written for these bodies. It may call their operators' functions, and the `helpers`."""
    functions = [function for body in bodies for operator, _ in body.steps for function in operator.functions]
    if backend == "openmp" and not functions:  # on CUDA, a stand-in is made from the C++ too
        return translate_later(text, helpers)
    namespace = {function.__name__: function for function in (*functions, *helpers)}
    return translate(Source(text, namespace=namespace), team=team)


def scratch_size(nbytes: int) -> int:
    """Parts of scratch memory begin where a GPU reads best."""
    return ceil_divide(nbytes, 256) * 256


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
        shape, blocks = blocks[0].shape, [_regroup(block, kept + summed) for block in blocks]
        kinds = tuple(_stride_kind(array, inner, blocks) for array in range(len(body.arrays)))
        loops = Loops(len(kept), len(summed), inner, kinds)
        if self._emitter is openmp:
            largest = max(blocks, key=lambda block: prod(block.shape))
            crossed = not body.reductions and any(
                [0 < abs(a.strides[-2]) < abs(a.strides[-1]) for a in largest.accesses]
            )
            loops = loops._replace(streamed=openmp.streamed(body, loops, largest.shape), crossed=crossed)
        tasks = [self._launches(body, loops, block, constants) for block in blocks]
        simple = len(blocks) == 1 and len(tasks[0]) == 1 and not (kept and len(summed) > 1)
        self.resizable = Resizable(self, body, loops, kept + summed, shape, tasks[0][0]) if simple else None
        return tasks

    def _arrange(
        self, body: Body, blocks: Sequence[Block], reduced: Shape, guide: int
    ) -> tuple[list[Run], list[Run], int]:
        largest = max(blocks, key=lambda block: prod(block.shape))
        axes = [axis for axis in range(len(largest.shape)) if any(block.shape[axis] != 1 for block in blocks)]
        # On a CPU the order of a sum is kept from depending on how axes merge, and on whether its terms were stored.
        strides, ordered = largest.accesses[guide].strides, bool(body.reductions) and self._emitter is openmp
        if not (ordered and any(not strides[axis] for axis in axes) and largest.shape[axes[-1]] >= openmp.LANES):
            axes.sort(key=lambda axis: -abs(strides[axis]) or float("-inf"))
        walks = [(block.shape, [access.strides for access in block.accesses]) for block in blocks]
        kept = merge([axis for axis in axes if axis not in reduced], walks)
        summed = merge([axis for axis in axes if axis in reduced], walks)
        if body.reductions and kept:
            along = self._runs_along_terms(largest.shape, axes, reduced, summed)
            return kept, summed or [[]], len(kept) + len(summed) - 1 if along else len(kept) - 1
        runs = kept or summed
        if ordered:
            return [], runs or [[]], max(len(runs) - 1, 0)
        self._pair_transposed_axes(runs, largest)
        if self._emitter is openmp and len(runs) > 1:
            height, width = [prod([largest.shape[axis] for axis in run]) for run in runs[-2:]]
            if width < _SHORT_ROW and height >= _LONG_ROW:  # as for the components of a field
                runs[-2:] = runs[-1], runs[-2]
        runs = [[]] * (self._emitter.LOWEST_RANK - len(runs)) + runs
        return ([], runs, len(runs) - 1) if body.reductions else (runs, [], len(runs) - 1)

    def _runs_along_terms(self, shape: Shape, axes: list[int], reduced: Shape, summed: list[Run]) -> bool:
        """Whether the innermost loop takes the terms of one result, or else one term of many results."""
        stretches = [[shape[axis] for axis in run] for _, run in groupby(axes, reduced.__contains__)]
        ends_in_terms = axes[-1] in reduced
        if self._emitter is not openmp:
            return ends_in_terms and prod([shape[axis] for axis in summed[-1]]) >= _SHORT_ROW
        if prod([shape[axis] for axis in reduced]) < openmp.LANES:  # so few terms are added one by one in any case
            return False
        if ends_in_terms:
            return prod(stretches[-1]) >= _SHORT_ROW
        return prod(stretches[-1]) <= _NARROW and prod(stretches[-2]) >= openmp.LANES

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
            numbers.setdefault("split_length", ceil_divide(block.shape[loops.kept], tiling.splits))
            numbers["split_size"] = prod(block.shape[: loops.kept])
            if tiling.splits > 1:
                second_pass = self._through_scratch(body, loops, block, accesses, tiling.splits)
                if loops.inner < loops.kept:
                    partials = {array for array, _, _ in body.reductions}
                    loops = loops._replace(kinds=tuple(UNIT if k in partials else v for k, v in enumerate(loops.kinds)))
        arguments = _arguments(numbers, block.shape, accesses, constants)
        return [self._task(body, loops, block, tiling, arguments), *second_pass]

    def _task(self, body: Body, loops: Loops, block: Block, tiling: Tiling, arguments: Mapping[str, Argument]) -> Task:
        return Launch(translated(self._backend, body, loops), tiling.items, arguments, _traffic(body, block))

    def row_tasks(self, stages: Sequence[rows.Stage], block: Block, constants: Sequence[int]) -> list[Task]:
        """One pass over a block with two axes. Along a row, all strides are 0 or 1."""
        emitter, accesses = ROW_EMITTERS[self._backend], list(block.accesses)
        kinds = tuple([UNIT if access.strides[1] else BROADCAST for access in accesses])
        tiling, program = emitter.tile(block.shape), rows.Program(tuple(stages), kinds, emitter.team(block.shape))
        summed = [total for stage in stages if stage.reduced == rows.OVER_ROWS for total in stage.body.reductions]
        second_pass: list[Task] = []
        if summed:
            columns = [access._replace(strides=access.strides[1:]) for access in accesses]
            totals, row = Body((), reductions=tuple(summed)), Block(block.shape[1:], ())
            second_pass = self._through_scratch(totals, Loops(1, 1, 0, ()), row, columns, tiling.splits)
            for array, _, _ in summed:
                accesses[array] = columns[array]
        arguments = _arguments(tiling.arguments, block.shape, accesses, constants)
        return [Launch(_translated_rows(self._backend, program), tiling.items, arguments), *second_pass]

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
            self.scratch_bytes += scratch_size(prod(shape) * operator.output.itemsize)
        operators = [operator for _, operator, _ in body.reductions]
        finish = Body(
            tuple(operator.output for operator in operators) * 2,
            reductions=tuple((len(operators) + k, operator, f"x{k}") for k, operator in enumerate(operators)),
        )
        return self.tasks(finish, [Block(shape, (*partials, *results), block.fresh)], reduced=(0,))[0]


def _arguments(
    tiling: dict[str, int], shape: Shape, accesses: Sequence[Access], constants: Sequence[int]
) -> dict[str, Argument]:
    numbers = tiling | {f"n{axis}": extent for axis, extent in enumerate(shape)}
    numbers |= {f"s{k}_{axis}": s for k, access in enumerate(accesses) for axis, s in enumerate(access.strides)}
    arguments = {name: fixed(number) for name, number in numbers.items()}
    arguments |= {f"a{array}": access[:2] for array, access in enumerate(accesses)}
    return arguments | {f"c{number}": looked_up(entry) for number, entry in enumerate(constants)}


def _outline(shape: Shape) -> list[int]:
    """What a CPU's choice among several loops depends on. That of a sum shows in its bits."""
    return [min(extent, _LONG_ROW) for extent in shape]


class Resizable:
    """A launch that serves other extents and strides too, as long as they have the same `pattern`."""

    def __init__(self, lowering: Lowering, body: Body, loops: Loops, runs: list[Run], shape: Shape, launch: Any):
        self._body, self._loops, self._runs, self._launch = body, loops, runs, launch
        self._emitter, self._serial, self._backend = lowering._emitter, lowering._serial, lowering._backend
        self._partial = bool(loops.kept and loops.reduced)
        self._short = prod([shape[axis] for axis in runs[-1]]) < _SHORT_ROW
        self._outline = _outline(shape) if self._emitter is openmp and len(runs) > 1 and runs[-2] else None
        self._places: dict[str, int] = {}  # of each parameter's number among the words
        self._stride_places: list[tuple[int, int, int]] = []  # a place, its array and its axis

    def resized(self, shape: Shape, strides: list[Shape]) -> Task | None:
        body, loops, places, extents = self._body, self._loops, self._places or self._find_places(), []
        if self._outline is not None and self._outline != _outline(shape):
            return None
        for run in self._runs:
            extent = 1
            for axis in run:
                extent *= shape[axis]
            extents.append(extent)
        if self._emitter is openmp and openmp.streamed(body, loops, tuple(extents)) != loops.streamed:
            return None
        items, arguments, splits = self._emitter.tile(body, loops, tuple(extents), self._serial)
        if self._partial:
            if splits > 1 or (extents[-1] < _SHORT_ROW) != self._short:
                return None
            arguments = {"split_length": extents[loops.kept], "split_size": prod(extents[: loops.kept]), **arguments}
        launch: Launch = self._launch.with_items(items)
        words = launch.words
        for axis in range(len(extents)):
            words[2 * axis + 3] = extents[axis]  # these are the first parameters
        for name, number in arguments.items():
            words[places[name]] = number
        for place, array, axis in self._stride_places:
            words[place] = strides[array][axis]
        return launch

    def _find_places(self) -> dict[str, int]:
        """Only constants, which come last, may take more than one pair of words."""
        parameters = translated(self._backend, self._body, self._loops).parameters
        places = {name: 2 * position + 3 for position, name in enumerate(parameters)}
        for array in range(len(self._body.arrays)):
            for loop, run in enumerate(self._runs):
                if run and f"s{array}_{loop}" in places:
                    self._stride_places.append((places[f"s{array}_{loop}"], array, run[-1]))
        self._places = places
        return places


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
