"""NumPy's seeding, with fresh entropy that all ranks share."""

import secrets
from typing import Any

import numpy

from ..runtime.context import context


def agreed(seed: Any) -> Any:
    """`seed`, or for None the entropy of rank 0. That is collective."""
    if seed is not None:
        return seed
    job, entropy = context().job, bytearray(secrets.token_bytes(16))
    job.broadcast(entropy)
    return int.from_bytes(entropy)


class SeedSequence(numpy.random.SeedSequence):
    """NumPy's class; without entropy, all ranks get the same."""

    __module__ = "granum.random"

    def __init__(self, entropy: Any = None, **options: Any) -> None:
        super().__init__(agreed(entropy), **options)


class PCG64(numpy.random.PCG64):
    """NumPy's class; without a seed, all ranks get the same."""

    __module__ = "granum.random"

    def __init__(self, seed: Any = None) -> None:
        super().__init__(agreed(seed))

    def __reduce__(self) -> tuple[Any, ...]:
        """NumPy's would start without a seed, which is collective."""
        return type(self), (0,), super().__reduce__()[2]
