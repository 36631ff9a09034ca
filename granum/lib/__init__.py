"""`numpy.lib`. Apart from `stride_tricks`, its names are NumPy's, which work on whole copies."""

from functools import partial as _partial

from numpy.lib import array_utils as array_utils

from .._core.ordinary.names import missing as _missing
from . import stride_tricks as stride_tricks

__getattr__ = _partial(_missing, __name__)
