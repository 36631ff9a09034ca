"""SciPy's filters of images and volumes, on sharded arrays. Only halos travel."""

from . import _gradients as _gradients
from ._extremes import maximum_filter, maximum_filter1d, minimum_filter, minimum_filter1d
from ._linear import convolve, convolve1d, correlate, correlate1d
from ._separable import (
    gaussian_filter,
    gaussian_filter1d,
    gaussian_gradient_magnitude,
    gaussian_laplace,
    laplace,
    prewitt,
    sobel,
    uniform_filter,
    uniform_filter1d,
)

__all__ = [
    "convolve", "convolve1d", "correlate", "correlate1d", "gaussian_filter", "gaussian_filter1d",
    "gaussian_gradient_magnitude", "gaussian_laplace", "laplace", "maximum_filter", "maximum_filter1d",
    "minimum_filter", "minimum_filter1d", "prewitt", "sobel", "uniform_filter", "uniform_filter1d",
]  # fmt: skip
