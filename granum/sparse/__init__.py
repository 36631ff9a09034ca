"""Sparse matrices sharded by rows, with SciPy's names, and iterative solvers with their preconditioners."""

from ._construction import Assembler, block_array, diags, diags_array, eye, eye_array, kron, kronsum
from ._csr import csr_array, csr_matrix
from ._preconditioners import Jacobi, SmoothedAggregation
from ._solvers import bicgstab, cg, gmres

__all__ = [
    "csr_array",
    "csr_matrix",
    "Assembler",
    "block_array",
    "diags",
    "diags_array",
    "eye",
    "eye_array",
    "kron",
    "kronsum",
    "bicgstab",
    "cg",
    "gmres",
    "Jacobi",
    "SmoothedAggregation",
]
