"""Weights from safetensors files. Each rank reads one stretch of each tensor."""

import os
from math import prod
from typing import Any

import numpy
from numpy.typing import NDArray

from .._core.array import ndarray
from ..comms.geometry.layouts import REPLICATED, in_flat_order
from ..comms.geometry.views import Shape, whole
from ..kernels.operations import FLOAT32, DType, Operator
from ..kernels.spaces.memory import Buffer
from ..runtime.algorithms import storage
from ..runtime.context import context
from ..runtime.graph import record, transfer
from ..runtime.graph.bases import Base

_STORED_AS = {
    "BOOL": "?", "U8": "u1", "U16": "u2", "U32": "u4", "U64": "u8", "I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8",
    "BF16": "u2", "F16": "f2", "F32": "f4", "F64": "f8", "C64": "c8",
}  # fmt: skip


class _WidenBfloat16(Operator):
    """A bfloat16 is the upper half of a float32."""

    def spell(self, operands: list[str]) -> str:
        return f"pk.bits_as_float32(pk.uint32({operands[0]}) << 16)"

    def evaluate(self, *operands: Any) -> Any:
        return (operands[0].astype(numpy.uint32) << 16).view(FLOAT32)


_WIDEN = _WidenBfloat16("widen_bfloat16", (numpy.dtype("u2"),), FLOAT32)


def _contents(filename: str | os.PathLike[str]) -> list[tuple[str, str, Shape]]:
    """Each tensor's name, type and shape, in the order of the file."""
    from safetensors import SafetensorError, safe_open

    try:
        file: Any = safe_open(filename, "numpy")
    except SafetensorError as error:
        raise ValueError(f"{filename} is not a valid safetensors file: {error}") from None
    with file:
        tensors = {name: file.get_slice(name) for name in file.offset_keys()}
        return [(name, tensor.get_dtype(), tuple(tensor.get_shape())) for name, tensor in tensors.items()]


def _own_part(tensor: NDArray[Any], mmap: bool) -> Base:
    """A base over a copy of this rank's stretch of the tensor, or with `mmap` over the map if kernels can read it."""
    state = context()
    small = not tensor.ndim or state.replicates(tensor.size)
    layout = REPLICATED if small else in_flat_order(tensor.shape, state.ranks)
    box = layout.box(tensor.shape, state.rank)
    part = tensor[:0] if box is None else tensor[transfer.slices(box)] if box else tensor
    if mmap and state.space.on_host and tensor.size and tensor.flags.aligned:
        base = Base(tensor.shape, tensor.dtype, layout, Buffer(part.ctypes.data, part.nbytes, part))
        base.pinned = True  # no kernel may reuse this memory for its result
        return base
    base = record.new_base(tensor.shape, tensor.dtype, layout)
    if part.size:
        state.space.from_host(base.shard(), part)
    return base


def load_file(filename: str | os.PathLike[str], *, mmap: bool = False) -> dict[str, ndarray]:
    """The tensors of a safetensors file, as read-only arrays split along their first axes. bfloat16 becomes float32.

    With `mmap`, arrays on a CPU are the file's own memory, as a `numpy.memmap` is, and show later writes to it.
    """
    contents = _contents(filename)
    dtypes: list[DType] = []
    for name, kind, _ in contents:
        if kind not in _STORED_AS:
            raise TypeError(f"{name} in {filename} has the type {kind}; Granum reads {', '.join(_STORED_AS)}")
        dtypes.append(numpy.dtype(_STORED_AS[kind]))
    # The library hands out copies only. It has checked that the tensors fill the end of the file without a gap.
    mapped = numpy.memmap(filename, mode="r")
    slabs = (
        mapped[start : start + storage.SLAB_BYTES].tobytes() for start in range(0, mapped.size, storage.SLAB_BYTES)
    )
    storage.require_same_source(os.fspath(filename), slabs)
    offset = mapped.size - sum(prod(shape) * dtype.itemsize for (_, _, shape), dtype in zip(contents, dtypes))
    tensors = {}
    for (name, kind, shape), dtype in zip(contents, dtypes):
        tensor = numpy.ndarray(shape, dtype, mapped, offset)
        offset += tensor.nbytes
        base = _own_part(tensor, mmap)
        if kind == "BF16":
            base = record.define(_WIDEN, whole(shape), [(base, whole(shape))], base.layout)
        tensors[name] = ndarray(base, whole(shape), writeable=False)
    return tensors
