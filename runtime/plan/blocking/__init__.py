"""Temporal blocking: several sweeps over a grid in one pass over memory, with one exchange of deep halos.

wait       nothing is searched until the savings missed would have paid for it      prospects.py
find       groups that differ by bounded shifts become the stages of a chain        chains.py, grid.py
cut        a cost model cuts each chain into blocks, or leaves it alone             costs.py, block.py
share      each rank finds its part of a block, and the halos on which that depends shares.py, binding.py
tile       each tile copies its inputs in, runs all stages, and copies results out  cores.py, warps.py
run        the first step of a block runs it, and the others have nothing to do     plan.py, step.py

All but the tiles follows from the operations, their views and their layouts, so that the ranks agree on it.
"""
