"""NumPy for a cluster: `import granum as np`, and run the script under mpirun.

    import granum as np

    u = np.zeros((4096, 4096))  # each rank holds a block
    u[1:-1] = 0.5 * (u[:-2] + u[2:]) + 1  # one compiled kernel
    np.print(u.sum())

Names, arguments and results are NumPy's. Four rules hold for all of them:

- Every rank runs the whole script, and must make the same calls on arrays with the same host data. Only a scalar,
  such as the result of `u.sum()`, may then be used by one rank alone.
- Work on large arrays is recorded, fused, and run when a value is needed. Call `sync()` before reading a clock.
- No rank gets a whole array unless you ask, as with `u.to_numpy()`. `layout(u)` shows who holds what. What Granum has
  no version of, such as strings and `ma`, runs through NumPy on whole copies, with a warning if they are large.
- A NumPy array is copied when it is passed in, so later changes to it do not show.

`grad` differentiates a function as it is written, and `teams` divides the ranks among shots or members of an ensemble.
`comm` is the job's mpi4py communicator. The submodules are checkpoint, fft, linalg, ndimage, nn, particles, pk,
random, sparse, special and testing.
"""

import gc as _gc
import sys as _sys
import typing as _typing
from importlib import import_module as _import_module

# The imports make many objects and no garbage, and looking for some would take a fifth of their time.
_collects = _gc.isenabled()
_gc.disable()
try:
    from .comms.job.failure import abort_on_uncaught_exception as _abort_on_uncaught_exception

    _abort_on_uncaught_exception()

    from ._core.array import ndarray as ndarray
    from ._core.scalars import scalar as scalar

    # isort: split
    from . import _adapters, _stored_names
    from ._core import deferral as _deferral
    from ._core.control import *
    from ._core.flat import *
    from ._core.gathers import *
    from ._core.layouts import *
    from ._core.memory import *
    from ._core.namespace import public as _public
    from ._core.ordinary import names as _names
    from ._core.profile import *
    from ._core.protocols import __array_api_version__ as __array_api_version__
    from ._core.protocols import __array_namespace_info__ as __array_namespace_info__
    from ._core.sharing import *
    from ._core.startup import *
    from ._io.datasets import *
    from ._io.files import *
    from ._io.netcdf import *
    from ._io.raw import tofile as _tofile  # noqa: F401  (the method calls it)
    from ._io.series.frames import *
    from ._io.zarr import *
    from ._numpy import small_work as _small_work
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
    from ._numpy.records import functions as _record_functions
    from ._numpy.reductions import *
    from ._numpy.scans import *
    from ._numpy.selection import *
    from ._numpy.sets import *
    from ._numpy.shapes import *
    from ._numpy.signal import *
    from ._numpy.sorting import *
    from ._numpy.statistics import *
    from ._numpy.types import *
    from ._numpy.ufunc_names import *
    from ._numpy.ufuncs import *
    from ._numpy.user_functions import *
    from ._version import __version__ as __version__
    from .kernels.errors import GradientError as GradientError
    from .kernels.errors import SetupError as SetupError
    from .kernels.settings import settings as _settings
    from .runtime.context import context as _context

    _settings()  # a bad variable is reported at the import, not at the first array
    _for_plain_arrays = dict(globals())
    _record_functions.install(globals())
    _deferral.install(globals())  # behind the shortcuts, so that small work does not pay for it
    _small_work.publish(globals(), _for_plain_arrays)
    del _for_plain_arrays

    # These take functions, and have no way through NumPy.
    from ._autodiff.custom import *
    from ._autodiff.teams import *
    from ._autodiff.transforms import *
finally:
    if not _gc.get_freeze_count():  # this makes them old without a look, and no program's frozen objects thaw
        _gc.freeze()
        _gc.unfreeze()
    if _collects:
        _gc.enable()

_public.module = _sys.modules[__name__]
_stored_names.register()
_adapters.install()


_SUBMODULES = (
    "checkpoint",
    "fft",
    "lib",
    "linalg",
    "ndimage",
    "nn",
    "particles",
    "pk",
    "random",
    "sparse",
    "special",
    "testing",
)
_OF_LOOPS = {"load_ipython_extension": "notebook", "unload_ipython_extension": "notebook", "_give_sites": "rewrite"}


def _on_first_use(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _import_module(f".{name}", __name__)
    if name in _OF_LOOPS:
        return getattr(_import_module(f"._loops.{_OF_LOOPS[name]}", __name__), name.lstrip("_"))
    if name == "comm":
        return _context().communicator
    return _names.missing(__name__, name)


def __dir__() -> list[str]:
    return [*globals(), *_SUBMODULES]


if _typing.TYPE_CHECKING:  # a `__getattr__` would hide these types, and every misspelt name
    from . import checkpoint as checkpoint
    from . import fft as fft
    from . import lib as lib
    from . import linalg as linalg
    from . import ndimage as ndimage
    from . import nn as nn
    from . import particles as particles
    from . import pk as pk
    from . import random as random
    from . import sparse as sparse
    from . import special as special
    from . import testing as testing
    from .comms.job.library import Communicator as _Communicator

    comm: _Communicator
else:
    __getattr__ = _on_first_use
