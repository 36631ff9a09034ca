"""Compiles Kokkos and the kernels, and keeps them on disk."""
