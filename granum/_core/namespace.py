"""The finished package, in which array methods and NumPy's protocols find the function of their name.

Those functions are built on the array class, so the class cannot import them.
"""

from types import ModuleType
from typing import Any


class _Public:
    module: ModuleType

    def __getattr__(self, name: str) -> Any:
        value = self.__dict__[name] = getattr(self.module, name)
        return value


public = _Public()
