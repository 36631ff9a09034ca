"""Wraps a function of another library in place."""

from collections.abc import Callable
from functools import wraps
from typing import Any


def patch(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """`replacement` gets the original function before its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *arguments, **options: replacement(original, *arguments, **options)))
