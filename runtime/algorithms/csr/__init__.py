"""Sparse matrices in compressed rows, of which each rank has a stretch. Calls on a sharded one are collective.

pattern     where the entries are, and the halo that they need
vectors     products with a vector
assembly    from triplets, and so the transpose
algebra     sums and products of matrices
multigrid   smoothed aggregation, over all of these
"""
