"""Choices that must be made before the runtime starts."""

from ..kernels.errors import SetupError
from ..kernels.settings import BACKENDS, settings
from ..runtime.context import context, has_started

__all__ = ["set_default_device"]


def set_default_device(device: str) -> None:
    """Run this job on "cpu" or on "gpu", whatever GRANUM_BACKEND says. Call it on every rank, before any array."""
    if not isinstance(device, str) or device.lower() not in BACKENDS:
        raise ValueError(f"the device must be one of {', '.join(BACKENDS)}, not {device!r}")
    if has_started():
        raise SetupError(
            f"Granum has already started on {context().space.device!r}: "
            "call set_default_device before the first array and the first use of granum.comm"
        )
    settings().backend = BACKENDS[device.lower()]
