"""The standard layers. Their parameters are constants that take no memory until real ones are loaded."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy
from numpy.typing import DTypeLike, NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.forms import as_shape
from .._numpy.shapes import broadcast_to
from . import functional
from ._hadamard import checked_seed, hadamard, inverse_hadamard
from ._module import Module


def _constant(value: int, shape: Any, dtype: DTypeLike) -> ndarray:
    return broadcast_to(as_array(value, dtype), shape)


class Linear(Module):
    """`input @ weight.T + bias`. The weight has the shape (out_features, in_features), and is zero until loaded."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: DTypeLike = numpy.float32
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = _constant(0, (out_features, in_features), dtype)
        self.bias = _constant(0, out_features, dtype) if bias else None

    def forward(self, input: Any) -> ndarray:
        """The layer's output, with `out_features` along the last axis."""
        return functional.linear(input, self.weight, self.bias)


class HadamardLinear(Linear):
    """Holds `hadamard(weight, dim=0, seed=seed)` and a plain bias, and computes what the plain `Linear` does."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        seed: int | None = None,
        dtype: DTypeLike = numpy.float32,
    ) -> None:
        super().__init__(in_features, out_features, bias, dtype=dtype)
        self.seed = checked_seed(seed)

    def _settings(self, prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
        """Whether there is a seed, and the seed."""
        yield f"{prefix}rotation", numpy.array([self.seed is not None, self.seed or 0], numpy.uint64)
        yield from super()._settings(prefix)

    @classmethod
    def from_linear(cls, linear: Linear, *, seed: int | None = None) -> Self:
        """The layer that computes what `linear` does, with its weight rotated."""
        if isinstance(linear, HadamardLinear):
            raise TypeError("the weight of a HadamardLinear is rotated already")
        layer = cls(linear.in_features, linear.out_features, seed=seed)
        layer.weight, layer.bias = hadamard(linear.weight, 0, seed=seed), linear.bias
        return layer

    def forward(self, input: Any) -> ndarray:
        """The product with the rotated weight, rotated back, plus the bias."""
        result = inverse_hadamard(functional.linear(input, self.weight), seed=self.seed)
        return result if self.bias is None else (result + self.bias).astype(result.dtype, copy=False)


class Embedding(Module):
    """A table with one row of `embedding_dim` numbers for each id. It may be sharded."""

    def __init__(self, num_embeddings: int, embedding_dim: int, *, dtype: DTypeLike = numpy.float32) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = _constant(0, (num_embeddings, embedding_dim), dtype)

    def forward(self, input: Any) -> ndarray:
        """The rows for these ids. An id outside the table, negative too, is an IndexError."""
        return functional.embedding(input, self.weight)


class LayerNorm(Module):
    """Gives the last axes zero mean and unit variance, then applies `weight` and `bias`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike = numpy.float32,
    ) -> None:
        self.normalized_shape, self.eps = as_shape(normalized_shape), eps
        self.weight = _constant(1, self.normalized_shape, dtype) if elementwise_affine else None
        self.bias = _constant(0, self.normalized_shape, dtype) if elementwise_affine and bias else None

    def forward(self, input: Any) -> ndarray:
        """The normalized input, in the input's shape and dtype."""
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Gives the last axes a mean square of one, then applies `weight`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DTypeLike = numpy.float32,
    ) -> None:
        self.normalized_shape, self.eps = as_shape(normalized_shape), eps
        self.weight = _constant(1, self.normalized_shape, dtype) if elementwise_affine else None

    def forward(self, input: Any) -> ndarray:
        """The normalized input, in the input's shape and dtype."""
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.eps)
