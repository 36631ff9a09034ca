"""What a GPU's library leaves undone around a Fourier transform."""

from __future__ import annotations

from .. import language


@language.workunit
def multiply_by(k, values, factor):
    values[k] *= factor


@language.workunit
def copy_symmetric(item, target, source, factor, planes, rows, length):
    """The part of half spectra that has Hermitian symmetry, times `factor`. NumPy's real result depends on that alone.

    Each spectrum has `planes` by `rows` lines, of which each stands for `length` points.
    """
    half = (length >> 1) + 1
    line = pk.quotient(item, half)
    point, value = item - line * half, source[item]
    real, imaginary = value.real * factor, value.imag * factor
    if point == 0 or 2 * point == length:
        row, plane = line % rows, line // rows % planes
        opposite = line + ((planes - plane) % planes - plane) * rows + (rows - row) % rows - row
        other = source[opposite * half + point]
        real = real / 2 + other.real * factor / 2
        imaginary = 0 if opposite == line else imaginary / 2 - other.imag * factor / 2
    target[item] = complex(real, imaginary)
