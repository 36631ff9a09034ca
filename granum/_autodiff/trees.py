"""Tuples, lists and dicts of arrays and numbers, to any depth. None is a tree without leaves."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | tuple | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    elif tree is not None:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        branches = tree.copy()
        for key, branch in tree.items():
            branches[key] = mapped(function, branch)
        return branches
    if isinstance(tree, tuple | list):
        return getattr(type(tree), "_make", type(tree))([mapped(function, branch) for branch in tree])
    return None if tree is None else function(tree)


def rebuilt(tree: Any, new_leaves: Iterable[Any]) -> Any:
    remaining = iter(new_leaves)
    return mapped(lambda _: next(remaining), tree)


def matching(tree: Any, other: Any, what: str) -> Iterator[Any]:
    """The leaf of `other` for each one of `tree`. None in it stands for a whole branch."""
    if other is None or tree is None:
        yield from (None for _ in leaves(tree))
    elif isinstance(tree, dict):
        if not isinstance(other, dict) or other.keys() != tree.keys():
            raise TypeError(f"{what} must be a dict with the keys {list(tree)}")
        for key, branch in tree.items():
            yield from matching(branch, other[key], what)
    elif isinstance(tree, tuple | list):
        if not isinstance(other, tuple | list) or len(other) != len(tree):
            raise TypeError(f"{what} must be a tuple or a list of {len(tree)}")
        for branch, its_own in zip(tree, other):
            yield from matching(branch, its_own, what)
    else:
        yield other
