"""Gradients in reverse mode, from a tape of the recorded operations.

transforms.py   `grad` and its kin, on the trees of `trees.py`; `custom.py` has `custom_vjp` and `stop_gradient`
tape.py         listens while the function runs, and makes the `entries.py`; `keeping.py` decides which values stay
checkpoints.py  goes back through the tape in stretches that fit, each of which `recompute.py` fills with its values
backward.py     applies the rule of each entry, and `cotangents.py` sums up what those give, as ordinary operations
slopes.py       finds an elementwise rule: in the table of `partials.py`, or by `tangents.py` for a user's function
moves.py        the rules of indexing and reshaping; `aliases.py` has arrays that read the memory of others
implicit.py     the rule of iterative solvers
teams.py        teams of ranks, each of which runs a program of its own
"""
