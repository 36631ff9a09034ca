"""NumPy for a cluster: `import granum as np`, and run the script under mpirun."""

import sys as _sys
from importlib import import_module as _import_module
from typing import Any as _Any

from .comms.job.failure import abort_on_uncaught_exception as _abort_on_uncaught_exception

_abort_on_uncaught_exception()

from ._core.array import ndarray as ndarray
from ._core.array import scalar as scalar

# isort: split
from . import _adapters, _stored_names
from ._core import deferral as _deferral
from ._core import protocols as _protocols
from ._core.control import *
from ._core.flat import *
from ._core.gathers import *
from ._core.layouts import *
from ._core.memory import *
from ._core.namespace import public as _public
from ._core.protocols import __array_api_version__ as __array_api_version__
from ._core.protocols import __array_namespace_info__ as __array_namespace_info__
from ._core.sharing import *
from ._core.startup import *
from ._io.datasets import *
from ._io.files import *
from ._io.zarr import *
from ._numpy import small_work as _small_work
from ._numpy import ufuncs as _ufuncs
from ._numpy.assembly import *
from ._numpy.bits import *
from ._numpy.constants import *
from ._numpy.contractions import *
from ._numpy.counting import *
from ._numpy.creation import *
from ._numpy.diagonals import *
from ._numpy.differences import *
from ._numpy.formulas import *
from ._numpy.grids import *
from ._numpy.overlap import *
from ._numpy.polynomials import *
from ._numpy.printing import *
from ._numpy.printing import print as print
from ._numpy.products import *
from ._numpy.reductions import *
from ._numpy.scans import *
from ._numpy.selection import *
from ._numpy.sets import *
from ._numpy.shapes import *
from ._numpy.signal import *
from ._numpy.sorting import *
from ._numpy.statistics import *
from ._numpy.types import *
from ._numpy.ufuncs import *
from ._numpy.user_functions import *
from ._version import __version__ as __version__
from .kernels.errors import SetupError as SetupError
from .kernels.settings import settings as _settings
from .runtime.context import context as _context

_settings()  # a bad variable is reported at the import, not at the first array
globals().update(_ufuncs.BY_NAME)
_deferral.install(globals())  # behind the shortcuts, so that small work does not pay for it
_small_work.publish(globals())
_public.module = _sys.modules[__name__]
_stored_names.register()
_adapters.install()


_SUBMODULES = ("checkpoint", "fft", "lib", "linalg", "ndimage", "nn", "pk", "random", "sparse", "special", "testing")


def __getattr__(name: str) -> _Any:
    if name in _SUBMODULES:
        return _import_module(f".{name}", __name__)
    if name == "comm":
        return _context().communicator
    raise _protocols.missing_attribute(__name__, name)


def __dir__() -> list[str]:
    return [*globals(), *_SUBMODULES]
