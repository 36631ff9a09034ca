"""Turns a block into the pipeline that a GPU's warp runs, and chooses how many cells the warp takes."""

from ....comms.geometry.boxes import contains, hull
from ....comms.geometry.layouts import Box
from ....kernels.emit.pipelines import Pipeline, Transfer, Update, Use, Warp
from ....kernels.emit.writer import ceil_divide
from .block import Block, reach_of
from .grid import AXES, Refusal

LANES = 32
STACKED = 8  # warps in a tile of three dimensions, which take all registers of a multiprocessor
REGISTERS = 156  # that a lane may fill with values of earlier planes
_SPILLING = 1.45  # times as many, where a warp is not quiet
_AHEAD = 1  # turns between a load and its first use
_MOST_CELLS = 30  # of a lane, where each has a bit in a mask
_USUAL_COLUMNS = 4
_STACKED_ROWS, _STACKED_COLUMNS = 8, 2  # the usual ones in three dimensions


def boxes_of(block: Block) -> list[Box]:
    return list(dict.fromkeys([stage.box for stage in block.stages]))


def lower(block: Block, quiet: bool = False) -> Pipeline:
    """The `quiet` pipeline is for points that lie in every sweep, and far from all other stages."""
    fields, current, loads = list[int](), dict[int, int](), list[int]()  # of each version; of each field; versions
    boxes, updates = boxes_of(block), []

    def new_version(field: int) -> int:
        current[field] = len(fields)
        fields.append(field)
        return current[field]

    def version_of(field: int) -> int:
        if field not in current:
            loads.append(new_version(field))
        return current[field]

    def transfer(version: int) -> Transfer:
        field = block.fields[fields[version]]
        return Transfer(version, fields[version], field.whole and field.axes[-1:] == (2,))

    for number, stage in enumerate(block.stages):
        if (written := [field for field, _ in stage.code.stores()]) and (stage.sweep or not quiet):
            inputs = tuple([Use(version_of(field), shift) for field, shift in stage.code.loads()])
            covered = [quiet or contains(stage.box, block.fields[field].box) for field in written]
            olds = tuple([None if whole else version_of(field) for field, whole in zip(written, covered)])
            outputs = tuple(map(new_version, written))
            updates.append(Update(number, stage.code.body, inputs, outputs, olds, boxes.index(stage.box), stage.sweep))
    return Pipeline(
        tuple([block.fields[field].dtype for field in fields]),
        _lags(updates, loads, ahead=_AHEAD * (0 in _axes(block))),
        tuple(map(transfer, loads)),
        tuple(updates),
        tuple([transfer(current[field]) for field, _ in block.results if field in current]),
    )


def _lags(updates: list[Update], loads: list[int], ahead: int) -> tuple[int, ...]:
    """Updates run as early as they can. Loads come as late as they can, but `ahead` turns before their first use."""
    lags = dict.fromkeys(loads, 0)
    for update in updates:
        earliest = [lags[version] + shift[0] + ahead * (version in loads) for version, shift in update.uses()]
        lags |= dict.fromkeys(update.outputs, max([0, *earliest]))
    for load in loads:
        uses = [(update, use) for update in updates for use in update.uses() if use.version == load]
        lags[load] = min([lags[update.outputs[0]] - use.shift[0] - ahead for update, use in uses])
    return tuple([lags[version] for version in range(len(lags))])


def _axes(block: Block) -> tuple[int, ...]:
    spans = hull([field.box for field in block.fields])
    return tuple([axis for axis in AXES if axis == 2 or spans[axis] != range(1) or block.periods[axis]])


def registers(block: Block) -> float:
    """For each cell."""

    def count(pipeline: Pipeline) -> int:
        return sum([age * ceil_divide(pipeline.dtypes[k].itemsize, 4) for k, age in pipeline.oldest().items()])

    return max(count(lower(block, quiet=True)), count(lower(block)) / _SPILLING, 1)


def warp_for(block: Block) -> Warp:
    """A refusal follows from the operations alone, and not from which of their results are alive."""
    reach, axes = reach_of(block.stages), _axes(block)
    halo = hull([*reach.fields.values(), *reach.stages])
    stacked = STACKED if 1 in axes else 1
    fewest_rows = ceil_divide(len(halo[1]) + (1 in axes), stacked)
    fewest_columns = ceil_divide(len(halo[2]) + 1, LANES)
    if fewest_rows * fewest_columns > _MOST_CELLS:
        raise Refusal("it reaches too far for a GPU's registers")
    if any([any(shift) for stage in block.stages for _, shift in stage.writes]):
        raise Refusal("one kernel writes at several shifts")
    if any([stage.may_spin for stage in block.stages]):
        raise Refusal("a function's loop might never end on the values that a GPU makes up beyond a tile")
    if max([len(span) for field in block.fields for span in field.box[:2]]) >= 1 << 30:
        raise Refusal("an outer axis has 2**30 points or more")
    cells, periodic = min(int(REGISTERS / registers(block)), _MOST_CELLS), tuple([a for a in AXES if block.periods[a]])
    if 1 not in axes:
        return Warp(LANES, 1, 1, max(min(cells, _USUAL_COLUMNS), fewest_columns), halo, axes, periodic)
    # A second column halves the shuffles, but rows come first until the halo is no more than half of them.
    columns = max(min(cells * stacked // max(2 * len(halo[1]) - 2, 1), _STACKED_COLUMNS), fewest_columns)
    rows = max(min(cells // columns, _STACKED_ROWS), fewest_rows)
    covering = len(hull([field.box for field in block.fields])[1]) + len(halo[1])
    while stacked > 2 and stacked // 2 * rows >= covering:
        stacked //= 2
    return Warp(LANES, stacked, rows, columns, halo, axes, periodic)
