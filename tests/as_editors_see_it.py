"""Checked by mypy, never run: the types that a user's editor shows. An `ignore` that is not needed is an error too."""

from typing import assert_type

import granum as np

x = np.zeros(9)
assert_type(np.sin(x), np.ndarray)
assert_type(np.abs(np.maximum(x, 0) * 2), np.ndarray)
assert_type(np.divmod(x, 2), tuple[np.ndarray, np.ndarray])
assert_type(np.add.nin, int)
assert_type(np.std(x), np.ndarray)
assert_type(np.special.gamma(x), np.ndarray)
assert_type(np.linalg.solve(x, x), np.ndarray)
assert_type(np.random.default_rng(0), np.random.Generator)
assert_type(np.comm.rank, int)
np.sine(x)  # type: ignore[attr-defined]
np.random.normal(sigma=1)  # type: ignore[call-arg]
