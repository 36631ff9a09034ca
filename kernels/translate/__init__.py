"""Translates workunits, which are Python, into Kokkos C++. Every kernel comes through here."""

from .entry import Translation, result_type, translate
from .lifting import Frozen, lifted, surroundings
from .patterns import POLICY, Pattern, translate_launch
from .source import Source

__all__ = [
    "POLICY",
    "Frozen",
    "Pattern",
    "Source",
    "Translation",
    "lifted",
    "result_type",
    "surroundings",
    "translate",
    "translate_launch",
]
