"""NumPy's `fft` on sharded arrays."""

from .._numpy.small_work import publish as _publish
from . import _gradients as _gradients
from ._helpers import fftfreq, fftshift, ifftshift, rfftfreq
from ._transforms import fft, fft2, fftn, hfft, ifft, ifft2, ifftn, ihfft, irfft, irfft2, irfftn, rfft, rfft2, rfftn

__all__ = [
    "fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn",
    "irfftn", "fftfreq", "rfftfreq", "fftshift", "ifftshift",
]  # fmt: skip

_publish(globals())
