"""Translates workunits, which are Python, into Kokkos C++. Every kernel comes through here."""

from .deferred import translate_later
from .entry import Translation, may_spin, result_type, translate
from .lifting import Rules, lifted, surroundings
from .outside import Frozen
from .patterns import FAULT, POLICY, Pattern, translate_launch
from .source import Source
from .views import ExtentNeeded

__all__ = [
    "FAULT",
    "POLICY",
    "ExtentNeeded",
    "Frozen",
    "Pattern",
    "Rules",
    "Source",
    "Translation",
    "lifted",
    "may_spin",
    "result_type",
    "surroundings",
    "translate",
    "translate_later",
    "translate_launch",
]
