"""Modules: trees of layers whose arrays have dotted names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from .._core.array import ndarray
from .._core.convert import as_array
from .._numpy.shapes import shape


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """A layer or a model. Attributes that are Granum arrays are its parameters; those that are modules, its parts."""

    def forward(self, *arguments: Any, **options: Any) -> Any:
        """What a call of the module computes. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.forward(*arguments, **options)

    def eval(self) -> Self:
        """Modules are always in evaluation mode."""
        return self

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules among the attributes, each with its name."""
        return ((name, value) for name, value in vars(self).items() if isinstance(value, Module))

    def _places(self, prefix: str = "") -> Iterator[tuple[str, Module, str]]:
        """Each parameter's dotted name, its module and its attribute."""
        yield from ((prefix + name, self, name) for name, value in vars(self).items() if isinstance(value, ndarray))
        for name, child in self.named_children():
            yield from child._places(f"{prefix}{name}.")

    def _named_arrays(self) -> dict[str, ndarray]:
        return {name: getattr(module, attribute) for name, module, attribute in self._places()}

    def _settings(self, prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
        """The numbers without which the parameters would be misread. A state must agree with them."""
        for name, child in self.named_children():
            yield from child._settings(f"{prefix}{name}.")

    def state_dict(self) -> dict[str, ndarray]:
        """All parameters by their dotted names, themselves and not copies, and the rotations of Hadamard layers."""
        return self._named_arrays() | {name: as_array(values) for name, values in self._settings()}

    def named_parameters(self) -> Iterator[tuple[str, ndarray]]:
        """A tied parameter comes once, under its first name."""
        seen = set()
        for name, parameter in self._named_arrays().items():
            if id(parameter) not in seen:
                seen.add(id(parameter))
                yield name, parameter

    def parameters(self) -> Iterator[ndarray]:
        """All parameters, a tied one only once."""
        return (parameter for _, parameter in self.named_parameters())

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Take these arrays as the parameters, with their own dtypes and layouts. Granum arrays are not copied.

        Tied parameters stay tied, and one of their names is enough. After an error, nothing has changed.
        """
        current, settings = self._named_arrays(), dict(self._settings())
        sources = {id(parameter): name for name, parameter in current.items() if name in state_dict}
        missing = [name for name, parameter in current.items() if id(parameter) not in sources]
        unexpected = [name for name in state_dict if name not in current and name not in settings]
        problems = [
            f"{name} has the shape {shape(state_dict[name])}, but the module needs {parameter.shape}"
            for name, parameter in current.items()
            if name in state_dict and shape(state_dict[name]) != parameter.shape
        ]
        problems += [
            f"{name} is {stored}, but the module was made with {values.tolist()}"
            for name, values in settings.items()
            if name in state_dict and (stored := _named_array(name, state_dict[name]).tolist()) != values.tolist()
        ]
        if strict:
            problems += [f"{name} is missing" for name in missing] + [f"{name} is unexpected" for name in unexpected]
        if problems:
            raise RuntimeError("\n  ".join([f"cannot load the state of {type(self).__name__}:", *problems]))
        loaded = {identity: _named_array(name, state_dict[name]) for identity, name in sources.items()}
        for name, module, attribute in list(self._places()):
            setattr(module, attribute, loaded.get(id(current[name]), current[name]))
        return IncompatibleKeys(missing, unexpected)


def _named_array(name: str, value: Any) -> ndarray:
    try:
        return as_array(value)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None


class ModuleList(Module):
    """Modules that are named by their positions."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self._modules: list[Module] = []
        self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end, and return the list."""
        if not isinstance(module, Module):
            raise TypeError(f"a ModuleList holds modules, not {type(module).__name__}")
        self._modules.append(module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end, and return the list."""
        for module in list(modules):
            self.append(module)
        return self

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules, named "0", "1" and so on, and then those among the attributes."""
        yield from ((str(position), module) for position, module in enumerate(self._modules))
        yield from super().named_children()

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules)

    def __getitem__(self, index: int | slice) -> Module:
        return ModuleList(self._modules[index]) if isinstance(index, slice) else self._modules[index]
