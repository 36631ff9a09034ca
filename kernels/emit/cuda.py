"""Loops for a GPU: neighbouring work items take neighbouring elements, and each takes several."""

from math import prod

from ..body import Body, Shape
from .writer import Loops, Tiling, Writer, ceil_divide, start_value, type_name

LOWEST_RANK = 1
_WARP = 32
_RUN_BITS = 8  # in one dimension, an item's elements lie 256 apart
_ENOUGH_ITEMS = 1 << 21  # the device is full sooner, but shorter stretches of a shared operand stay in its first cache
_SHORTEST_SPLIT = 32


def _is_light(body: Body) -> bool:
    return len(body.arrays) <= 9 and len(body.steps) <= 24


def _depth(body: Body) -> int:
    """Elements for each work item: enough loads in flight, few enough registers.

    That of a reduction sets the order of its terms, so it must not depend on what else is alive in the kernel.
    """
    return 4 if body.reductions or _is_light(body) else 2 if len(body.steps) <= 96 else 1


def tile(body: Body, loops: Loops, shape: Shape, serial: bool) -> Tiling:
    if loops.kept and loops.reduced:
        return _tile_reduction(loops, shape)
    depth = _depth(body)
    if len(shape) == 1:
        return Tiling(max(ceil_divide(shape[0], depth << _RUN_BITS), 1) << _RUN_BITS, {})
    row_groups = ceil_divide(shape[-2], depth)
    items = prod(shape[:-2]) * row_groups * shape[-1]
    return Tiling(max(items, 1), {"row_groups": row_groups, "items": items})


def _tile_reduction(loops: Loops, shape: Shape) -> Tiling:
    results, reduced = prod(shape[: loops.kept]), shape[loops.kept :]
    lane_bits = min(max(reduced[-1] // 4, 1), _WARP).bit_length() - 1 if loops.inner >= loops.kept else 0
    items = results << lane_bits
    splits = max(min(_ENOUGH_ITEMS // items, (prod(reduced) >> lane_bits) // _SHORTEST_SPLIT, reduced[0]), 1)
    arguments = {"lane_bits": lane_bits, "results": results, "splits": splits}
    return Tiling(ceil_divide(items * splits, _WARP) * _WARP, arguments, splits)


def emit(body: Body, loops: Loops) -> str:
    writer = Writer(body, loops)
    if loops.kept and loops.reduced:
        _reduce_axes(writer)
        return writer.source("item", ["lane_bits", "results", "splits", "split_length", "split_size", "fresh"])
    _sweep(writer)
    return writer.source("item", ["items", "row_groups"] if loops.rank > 1 else [])


def _sweep(writer: Writer) -> None:
    """A map, or a reduction of everything. All loads come first, so that they are in flight together."""
    body, rank, depth = writer.body, writer.loops.rank, _depth(writer.body)
    axis = max(rank - 2, 0)
    if rank == 1:
        writer.line(f"first = (item >> {_RUN_BITS}) * {depth << _RUN_BITS} + (item & {(1 << _RUN_BITS) - 1})")
        outside, position = "first >= n0", f"first + (k << {_RUN_BITS})"
    else:
        outside, position = "item >= items", "first + k"
    with writer.block(f"if {outside}"):
        writer.line("return")
    if rank > 1:
        names = ["group" if k == axis else f"i{k}" for k in range(rank)]
        writer.unravel("item", names, ["row_groups" if k == axis else f"n{k}" for k in range(rank)])
        writer.line(f"first = group * {depth}")
    if body.reductions and not _is_light(body):
        with writer.nest([f"for k in range({depth})", f"if {position} < n{axis}"]):
            writer.line(f"i{axis} = {position}")
            writer.load()
            return writer.compute("a{}")
    loads = body.loads()
    writer.line(*(f"loaded{k}: list[{type_name(body.dtype_of(f'x{k}'))}] = pk.empty({depth})" for k in loads))
    # Past the end, an item reads its first element again: branches would keep loads from overlapping.
    within = f"i{axis} = {position} if {position} < n{axis} else first"
    with writer.block(f"for k in pk.unrolled({depth})"):
        writer.line(within, *(f"loaded{array}[k] = {writer.element(array)}" for array in loads))
    with writer.block(f"for k in pk.unrolled({depth})"):
        writer.line(within, *(f"x{array} = loaded{array}[k]" for array in loads))
        writer.run_steps()
        with writer.block(f"if {position} < n{axis}"):
            writer.output("a{}")


def _reduce_axes(writer: Writer) -> None:
    """Up to a warp of lanes shares each result."""
    kept, last, reductions = writer.loops.kept, writer.loops.rank - 1, writer.body.reductions
    writer.line("lanes = 1 << lane_bits", "lane = item & (lanes - 1)", "team = item >> lane_bits")
    writer.unravel("team", ["split", "result"], ["", "results"])
    writer.unravel("result", [f"i{axis}" for axis in range(kept)], [f"n{axis}" for axis in range(kept)])
    writer.line("low = split * split_length", f"high = min(low + split_length, n{kept}) if split < splits else low")
    writer.line(*(f"total{array}: {type_name(op.output)} = {start_value(op)}" for array, op, _ in reductions))
    low, high = ("low", "high") if last == kept else ("0", f"n{last}")
    outer = [f"for i{axis} in range({'low, high' if axis == kept else f'n{axis}'})" for axis in range(kept, last)]
    with writer.nest([*outer, f"for k in pk.simd(({high} - {low} - lane + lanes - 1) >> lane_bits)"]):
        writer.line(f"i{last} = {low} + lane + k * lanes")
        writer.load()
        writer.compute("total{}")
    join_lanes(writer, "pk.shuffle_down(total{}, distance)")
    with writer.block("if lane == 0 and split < splits"):
        for array, operator, _ in reductions:
            writer.deliver(array, operator, f"total{array}")


def join_lanes(writer: Writer, shuffle: str) -> None:
    """Join the totals of a team's lanes. `shuffle`, with an array's number put in, gets one from a `distance`."""
    writer.line("distance = lanes")
    with writer.block("while distance > 1"):
        writer.line("distance >>= 1")
        for array, operator, _ in writer.body.reductions:
            writer.line(f"other{array} = {shuffle.format(array)}")
            writer.accumulate(operator, f"total{array}", f"other{array}")
