"""Which dtypes, and which fields of a structured one, are held in Granum's arrays."""

from typing import Any

import numpy

from ...kernels.operations import CPP_TYPES, DType


def is_numeric(dtype: DType) -> bool:
    """Whether a Granum array can hold such values, which may come in either byte order."""
    return dtype.kind in "biufc" and dtype.newbyteorder("=") in CPP_TYPES


def is_records(dtype: Any) -> bool:
    """Whether this is a structured dtype with numbers among its fields. One without is left to NumPy."""
    if not isinstance(dtype, numpy.dtype) or dtype.names is None:
        return False
    return any(is_numeric(dtype[name].base) or is_records(dtype[name].base) for name in dtype.names)


def names_of(dtype: DType) -> tuple[str, ...]:
    return dtype.names or ()


def native(dtype: DType) -> DType:
    """In the machine's byte order. `isnative` would not look into fields that have axes."""
    return dtype.newbyteorder("=")
