"""Sparse matrices sharded by rows, with SciPy's names, and iterative solvers with their preconditioners."""

from ._construction import (
    Assembler,
    block_array,
    block_diag,
    diags,
    diags_array,
    eye,
    eye_array,
    hstack,
    identity,
    kron,
    kronsum,
    vstack,
)
from ._csr import csr_array, csr_matrix, issparse
from ._preconditioners import Jacobi, SmoothedAggregation
from ._solvers import bicgstab, cg, gmres

__all__ = [
    "csr_array",
    "csr_matrix",
    "Assembler",
    "block_array",
    "block_diag",
    "diags",
    "diags_array",
    "eye",
    "eye_array",
    "hstack",
    "identity",
    "issparse",
    "kron",
    "kronsum",
    "vstack",
    "bicgstab",
    "cg",
    "gmres",
    "Jacobi",
    "SmoothedAggregation",
]
