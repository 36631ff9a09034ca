"""One class of error for a damaged file, whichever library reads it."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager


class _BadArchive(ValueError, zipfile.BadZipFile):
    """Also the class that NumPy raises for a damaged .npz file."""


@contextmanager
def as_value_error(
    claim: str, kinds: tuple[type[Exception], ...] = (Exception,), keep: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Parsers and decompressors meet bad bytes with errors of many classes. Those of the system pass unchanged."""
    try:
        yield
    except kinds as error:
        # The HDF5, NetCDF and bzip2 libraries raise an OSError whose number is missing or their own.
        of_system = type(error) is FileNotFoundError or (isinstance(error, OSError) and (error.errno or 0) > 0)
        if of_system or isinstance(error, (MemoryError, ImportError, *keep)):
            raise
        kind = _BadArchive if isinstance(error, zipfile.BadZipFile) else ValueError
        raise kind(f"{claim}: {str(error) or type(error).__name__}") from None
