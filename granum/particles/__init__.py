"""Particles on a grid of cells: their rows follow their cells from rank to rank, for workunits to use."""

from ._domain import Domain, Neighbours

__all__ = ["Domain", "Neighbours"]
