"""The PyKokkos workunit language, compiled by Granum against Kokkos."""

# ruff: noqa: F403

from ..kernels.errors import WorkunitError as WorkunitError
from ._bins import *
from ._classes import *
from ._host import *
from ._host import HOST_FUNCTIONS as _HOST_FUNCTIONS
from ._launch import *
from ._names import *
from ._names import CONSTANTS as _CONSTANTS
from ._operands import *
from ._policies import *
from ._random import *
from ._views import *

globals().update(_CONSTANTS | _HOST_FUNCTIONS)
