"""Private module paths that stored pickles name. They must load for ever."""

import sys
from types import ModuleType

from ._core.handle import host_scalar
from ._numpy.creation import asarray
from ._numpy.ufuncs import BY_NAME

_STORED: dict[str, dict[str, object]] = {
    "granum._array": {"host_scalar": host_scalar},
    "granum._creation": {"asarray": asarray},
    "granum._ufuncs": {"_named": BY_NAME.__getitem__},
}


def register() -> None:
    for path, names in _STORED.items():
        module = sys.modules[path] = ModuleType(path)
        vars(module).update(names)
