"""Ordinary NumPy for which Granum has no kernel: other dtypes, other names and keywords, other ufuncs, subclasses."""
