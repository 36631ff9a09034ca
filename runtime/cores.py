"""BLAS's share of a node's cores."""

from functools import cache

from .context import context


@cache
def share_with_blas(library: str) -> None:
    """Once for each library, since NumPy and SciPy each bring a BLAS that would take all of the node's cores."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(context().job.threads, "blas")
