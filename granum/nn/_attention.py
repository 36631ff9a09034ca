"""Causal attention, and the cache of keys and values that lets it take one token at a time."""

import operator
from math import inf, prod
from typing import Any

from .._core.array import ndarray
from .._core.elementwise import apply, broadcast_shapes
from .._core.handle import from_base
from .._numpy.creation import positions
from ..comms.geometry.layouts import balanced
from ..comms.geometry.views import Shape, whole
from ..kernels.operations import DType, copy_as
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.bases import check_room
from ._arithmetic import narrowed, real_floats, row_products, transposed, widened
from .functional import softmax

# The cache is read and written in whole blocks of tokens, under a mask. Within a block only constants change from
# token to token, so plans are reused.
_BLOCK = 64


def _whole_blocks(tokens: int) -> int:
    return -(-tokens // _BLOCK) * _BLOCK


def _zeros_split_by_head(shape: Shape, dtype: DType) -> ndarray:
    check_room(shape, dtype)
    state, leading = context(), tuple(range(len(shape) - 2))
    layout = state.default_layout(shape)
    if not state.replicates(prod(shape)) and prod(shape[:-2]) >= state.ranks:
        layout = balanced(shape, state.ranks, leading)
    return from_base(record.define(copy_as(dtype), whole(shape), [0.0], layout))


class KVCache:
    """The keys and values of one attention layer, for up to `capacity` tokens. `len` is the number held.

    The first use sets the other axes and the dtype, and takes all the memory.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = operator.index(capacity)
        if self.capacity < 0:
            raise ValueError(f"the capacity must not be negative, but is {capacity}")
        self._length = 0
        self._stores: list[ndarray] = []

    def __len__(self) -> int:
        return self._length

    def _extend(self, key: ndarray, value: ndarray) -> list[ndarray]:
        """Append, and return all keys and all values, padded with zeros to whole blocks."""
        start, stop = self._length, self._length + key.shape[-2]
        if stop > self.capacity:
            raise ValueError(f"{stop} tokens do not fit into a cache with a capacity of {self.capacity}")
        shapes = [(*new.shape[:-2], _whole_blocks(self.capacity), new.shape[-1]) for new in (key, value)]
        if not self._stores:
            self._stores = [_zeros_split_by_head(shape, new.dtype) for shape, new in zip(shapes, (key, value))]
        for store, new, shape in zip(self._stores, (key, value), shapes):
            if (store.shape, store.dtype) != (shape, new.dtype):
                held = (*store.shape[:-2], start, store.shape[-1])
                raise ValueError(f"the cache holds {store.dtype} of shape {held}, not {new.dtype} of shape {new.shape}")
        for store, new in zip(self._stores, (key, value)):
            if stop - start == 1:
                # The extra axis keeps the first block from fusing with its readers, in a kernel that no later one uses.
                block = store[None, ..., _whole_blocks(stop) - _BLOCK : _whole_blocks(stop), :]
                block[...] = apply("where", _distances(block.shape, (1, 0)) == start % _BLOCK, new, block)
            else:
                store[..., start:stop, :] = new
        self._length = stop
        return [store[..., : _whole_blocks(stop), :] for store in self._stores]


def _distances(shape: Shape, weights: tuple[int, int]) -> ndarray:
    """The weighted sum of each element's last two indices."""
    return positions(shape, (0,) * (len(shape) - 2) + weights)


def causal_attention(
    query: Any, key: Any, value: Any, cache: KVCache | None = None, *, scale: float | None = None
) -> ndarray:
    """Each token attends to itself and to those before it. The shapes are (..., tokens, features).

    The leading axes, such as batch and heads, broadcast. With a cache, the tokens follow those that it holds, and are
    added to it. `scale` defaults to 1 / sqrt(features).
    """
    q, k, v = (real_floats(array, "causal_attention") for array in (query, key, value))
    if min(q.ndim, k.ndim, v.ndim) < 2 or not q.shape[-1] or q.shape[-2:] != k.shape[-2:] or v.shape[-2] != k.shape[-2]:
        raise ValueError(
            "query, key and value need the same number of tokens, and query and key the same features: "
            f"got the shapes {q.shape}, {k.shape} and {v.shape}"
        )
    broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])  # a refusal must leave the cache as it is
    factor = q.shape[-1] ** -0.5 if scale is None else float(scale)
    past = 0
    if cache is not None:
        past = len(cache)
        k, v = cache._extend(k, v)
    scores = row_products(widened(q), k)
    scores = apply("where", _distances(scores.shape, (-1, 1)) <= past, scores * factor, -inf)
    return narrowed(row_products(softmax(scores), transposed(v)), q)
